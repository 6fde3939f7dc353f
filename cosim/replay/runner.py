"""The job runner of replays."""

from collections.abc import Sequence

import pyarrow as pa

from cosim.analysis.regret import score_trips
from cosim.analysis.trip_records import TripCollector, TripRecord
from cosim.core.bus import EventBus
from cosim.core.controller import Controller
from cosim.core.job import Job
from cosim.core.timetable import Timetable
from cosim.io.interrupts import allow_interrupts
from cosim.io.snapshot import InputSnapshot
from cosim.replay.world import ReplayWorld
from cosim.run.connect import open_job_bus
from cosim.run.job import JobContext, JobResult
from cosim.run.plan import Plan
from cosim.storage.trip_table import build_trip_table
from cosim.traffic.schedule import TrafficSchedule, TrafficSpec


class ReplayJobRunner:
    """Runs the jobs of one replay. Each process opens the traffic models once.

    Args:
        plan: The run's network, agents and pairs.
        traffic_spec: The traffic, with the original paths of its recordings.
    """

    def __init__(self, plan: Plan, traffic_spec: TrafficSpec) -> None:
        self.plan = plan
        self.traffic_spec = traffic_spec
        self._traffic_schedule: TrafficSchedule | None = None

    def __reduce__(self) -> tuple[type[ReplayJobRunner], tuple[Plan, TrafficSpec]]:
        return ReplayJobRunner, (self.plan, self.traffic_spec)

    def run_job(self, job: Job, context: JobContext) -> JobResult:
        """Run a job, and score its trips.

        Args:
            job: The agents, pairs and seed.
            context: Where to read and write.

        Returns:
            The finished trips, with the first exception. After an interrupt, they have no scores.
        """
        collector = TripCollector()
        first_error = None
        try:
            with open_job_bus(self.plan, context, [collector]) as bus, allow_interrupts():
                drive_job(bus, self._get_traffic_schedule(context.inputs), job)
        except BaseException as error:
            first_error = error
        records = [record for record in collector.records if record.ended]
        if not records:
            return JobResult(error=first_error)
        try:
            with allow_interrupts():
                return JobResult(score_job(records, self._get_traffic_schedule(context.inputs), job), first_error)
        except BaseException as error:
            return JobResult(build_trip_table(records, [None] * len(records), self.plan.network), first_error or error)

    def _get_traffic_schedule(self, inputs: InputSnapshot) -> TrafficSchedule:
        if self._traffic_schedule is None:
            spec = self.traffic_spec
            paths = {"recording": spec.recording, "switch_to": spec.switch_to}
            copies = {name: inputs.locate(path) for name, path in paths.items() if path}
            self._traffic_schedule = TrafficSchedule(spec.model_copy(update=copies), self.plan.network)
        return self._traffic_schedule


def drive_job(bus: EventBus, traffic_schedule: TrafficSchedule, job: Job) -> None:
    """Start a job's learners, drive all of its trips, and end the learners.

    Args:
        bus: The bus with the agents' endpoints. Its listeners receive the trips.
        traffic_schedule: The traffic model of each round.
        job: The agents, pairs and seed.
    """
    timetable = Timetable(job, list(bus.endpoints))
    controller = Controller(bus)
    controller.start_learners(timetable.learners)
    controller.run_world(ReplayWorld(traffic_schedule, timetable))
    controller.end_learners()


def score_job(records: Sequence[TripRecord], traffic_schedule: TrafficSchedule, job: Job) -> pa.Table:
    """Score a job's trips against the true means.

    Args:
        records: The finished trips.
        traffic_schedule: The traffic model of each round.
        job: The job that drove them.

    Returns:
        The trip table.
    """
    network = traffic_schedule.network
    scores = score_trips(records, network, lambda record: traffic_schedule.get_model(job.seed, record.trip.round))
    return build_trip_table(records, scores, network)
