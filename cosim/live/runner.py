"""Running one live job: a simulation for each day, with the same learners."""

import colorsys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import pyarrow as pa

from cosim.analysis.trip_records import TripCollector, TripRecord
from cosim.core.bus import Listener
from cosim.core.controller import Controller
from cosim.core.events import Event
from cosim.core.job import Job
from cosim.core.seeds import derive_sumo_seed
from cosim.core.timetable import Timetable
from cosim.errors import CosimError
from cosim.io.clock import format_time
from cosim.io.interrupts import allow_interrupts, defer_interrupts, raise_if_interrupted
from cosim.io.progress import Progress
from cosim.io.snapshot import InputSnapshot
from cosim.live.probe import ProbeInserter, ProbeSource
from cosim.live.schedule import DepartureSchedule
from cosim.live.world import LiveWorld
from cosim.run.connect import open_job_bus
from cosim.run.job import JobContext, JobResult
from cosim.run.plan import Plan
from cosim.storage.evidence import ScoringInputs, score_simulation, store_recording
from cosim.storage.journal import open_journal
from cosim.storage.measurements import JobMeasurements
from cosim.storage.traffic import open_traffic_schedule
from cosim.storage.trip_table import build_trip_table
from cosim.sumo import launch, outputs
from cosim.sumo.closures import Closures
from cosim.sumo.scenario import Scenario
from cosim.sumo.simulation import Simulation
from cosim.sumo.vehroutes import VehrouteReader
from cosim.sumo.vtypes import ProbeType
from cosim.traffic.model import TrafficModel
from cosim.traffic.schedule import TrafficSpec

ID_PREFIX = "cosim."  # of the ids of everything that cosim adds to a simulation
NOMINAL_TRIP_SECONDS = 600.0  # added to the last departure, to give the progress bar a total


@dataclass(frozen=True)
class LaunchedSimulator:
    """Starts a SUMO for each simulation. `start_time` is the time of its first step."""

    scenario: Scenario
    probe_type: ProbeType
    start_time: float
    gui: bool

    @property
    def id_prefix(self) -> str:
        """The prefix of the probes' ids."""
        return ID_PREFIX

    @property
    def type_id(self) -> str:
        """The probes' vehicle type."""
        return self.probe_type.id

    def relocate_inputs(self, inputs: InputSnapshot, directory: Path) -> Self:
        """Switch to the copies of the scenario's files.

        Args:
            inputs: The copies.
            directory: Receives those that must be rewritten.

        Returns:
            A simulator that opens no original file.
        """
        return replace(self, scenario=self.scenario.relocate(inputs.locate, directory))

    @contextmanager
    def open_simulation(
        self, directory: Path, seed: int, day: int, record_traffic: bool, progress: Progress
    ) -> Iterator[Simulation]:
        """Start SUMO, and close it after the block.

        Args:
            directory: Receives SUMO's outputs.
            seed: The job's seed.
            day: The day's index.
            record_traffic: Whether SUMO writes the vehroute output that `VehrouteReader.from_simulation` reads.
            progress: Receives the simulated seconds.

        Yields:
            The simulation, before its first step.
        """
        sumo_seed = derive_sumo_seed(seed, day, self.scenario.options.get("seed"))
        options = launch.build_sumo_options(
            self.scenario, directory, self.start_time, sumo_seed, vehroutes=record_traffic, probe_type=self.probe_type
        )
        with launch.launch_sumo(options, directory, self.gui) as sumo:
            yield Simulation(sumo, progress, track_vehicles=record_traffic)


@dataclass(frozen=True)
class JoinedSimulator:
    """Provides the one simulation of a SUMO that cosim has joined as client number `order`. It cannot be pickled."""

    sumo: launch.Sumo
    type_id: str
    order: int

    @property
    def id_prefix(self) -> str:
        """The prefix of the probes' ids, which differs between the clients of one simulation."""
        return f"{ID_PREFIX}{self.order}."

    @contextmanager
    def open_simulation(self, progress: Progress) -> Iterator[Simulation]:
        """Provide the running simulation. It stays connected after the block.

        Args:
            progress: Receives the simulated seconds.

        Yields:
            The simulation.
        """
        with launch.translate_sumo_errors(self.sumo):
            yield Simulation(self.sumo, progress)


type Simulator = LaunchedSimulator | JoinedSimulator


@dataclass(frozen=True)
class LiveJobRunner:
    """Runs the jobs of a live run.

    Attributes:
        plan: The run's plan.
        schedule: The probes' departure times.
        simulator: Provides SUMO.
        traffic: The recording that trips are scored against; None to use each simulation's own traffic.
        closures: The closures that the scenario declares.
        isolate: Whether each agent has simulations of its own.
    """

    plan: Plan
    schedule: DepartureSchedule
    simulator: Simulator
    traffic: TrafficSpec | None
    closures: Closures
    isolate: bool

    def run_job(self, job: Job, context: JobContext) -> JobResult:
        """Simulate a job's days, and score each day's trips.

        Args:
            job: The agents, pairs and seed.
            context: Where to read and write.

        Returns:
            The trips, with any exception that ended the job. A trip that had not ended by then is `unfinished`.
        """
        live_job = _LiveJob(self, job, context)
        try:
            live_job.simulate_days()
        except BaseException as error:
            return live_job.build_result(error)
        return live_job.build_result(None)


@dataclass
class _LiveJob:
    """The state of one job. Interrupts are allowed only while its inputs are opened and its probes are driven."""

    runner: LiveJobRunner
    job: Job
    context: JobContext
    recorded_traffic: TrafficModel | None = None
    collector: TripCollector = field(default_factory=TripCollector)  # holds the trips that are not yet in `tables`
    tables: list[pa.Table] = field(default_factory=list)
    probe_count: int = 0
    vehicle_count: int = 0
    sumo_warnings: list[str] = field(default_factory=list)

    def simulate_days(self) -> None:
        runner = self.runner
        simulator = runner.simulator
        with (
            TemporaryDirectory(prefix="cosim-") as temporary_name,
            open_journal(self.context.directory) as journal,
            open_job_bus(runner.plan, self.context, [self._create_listener(journal)]) as bus,
        ):
            with allow_interrupts():
                if isinstance(simulator, LaunchedSimulator):
                    simulator = simulator.relocate_inputs(self.context.inputs, Path(temporary_name))
                if runner.traffic:
                    traffic = open_traffic_schedule(runner.traffic, runner.plan.network, self.context.inputs.locate)
                    self.recorded_traffic = traffic.get_model(self.job.seed, 0)
                timetable = Timetable(self.job, list(bus.endpoints))
                controller = Controller(bus, share_feedback=self.job.share)
                controller.start_learners(timetable.learners)
            for day in range(runner.schedule.days):
                raise_if_interrupted()
                self._simulate_day(simulator, controller, timetable, day)
            with allow_interrupts():
                controller.end_learners()

    def build_result(self, error: BaseException | None) -> JobResult:
        records = self.collector.records
        unscored = build_trip_table(records, [None] * len(records), self.runner.plan.network)
        measurements = JobMeasurements(
            probe_count=self.probe_count,
            vehicle_count=self.vehicle_count,
            sumo_warnings=tuple(dict.fromkeys(self.sumo_warnings)),
        )
        return JobResult(pa.concat_tables([*self.tables, unscored]), error, measurements)

    def _create_listener(self, journal: Listener) -> Listener:
        def store_event(event: Event) -> None:
            with defer_interrupts():  # the table and the journal must agree
                self.collector(event)
                journal(event)

        return store_event

    def _simulate_day(self, simulator: Simulator, controller: Controller, timetable: Timetable, day: int) -> None:
        runner = self.runner
        progress = self.context.progress
        directory = self._get_simulation_directory(day)
        rounds = runner.schedule.list_rounds(day)
        scoring_inputs = ScoringInputs(
            seed=self.job.seed,
            agents=self.job.agents,
            first_trip=rounds[0][0],
            last_trip=rounds[-1][0],
            begin=runner.schedule.interval.begin,
            stop=runner.schedule.stop,
            closures=runner.closures,
        )
        if isinstance(simulator, LaunchedSimulator):
            session = simulator.open_simulation(directory, self.job.seed, day, not runner.traffic, progress)
        else:
            session = simulator.open_simulation(progress)
        if runner.traffic or isinstance(simulator, LaunchedSimulator):
            scoring_inputs.write(directory)
        simulation = None
        try:
            with session as simulation, allow_interrupts():
                self._drive_probes(simulator, simulation, controller, timetable, day)
        except BaseException:
            try:
                self._finish_day(simulator, simulation, directory, scoring_inputs)
            except (CosimError, OSError) as second_error:  # the first error is the one to raise
                progress.show_note(f"Could not complete the results of {directory.name}: {second_error}")
            raise
        self._finish_day(simulator, simulation, directory, scoring_inputs)

    def _drive_probes(
        self, simulator: Simulator, simulation: Simulation, controller: Controller, timetable: Timetable, day: int
    ) -> None:
        plan = self.runner.plan
        schedule = self.runner.schedule
        specs = [spec for spec in plan.agents if spec.label in self.job.agents]
        colors = {
            learner.learner: _get_agent_color(self._get_agent_index(learner.agent)) for learner in timetable.learners
        }
        world = LiveWorld(simulation, plan.network, day=day, stop=schedule.stop)
        inserter = ProbeInserter(
            world,
            prefix=simulator.id_prefix,
            vtype=simulator.type_id,
            colors=colors,
            may_delegate=any(spec.remote or spec.agent_class.delegated for spec in specs),
        )
        rounds = schedule.list_rounds(day)
        world.add_source(ProbeSource(inserter, timetable, rounds))
        self.context.progress.start_stage(
            f"Seed {self.job.seed}, day {day}: {len(rounds)} departures from {format_time(rounds[0][1])}, "
            f"one every {schedule.every:g} s",
            rounds[-1][1] - simulation.now + NOMINAL_TRIP_SECONDS,
        )
        try:
            controller.run_world(world)
        finally:
            self.probe_count += world.tracked_vehicle_count
            self.vehicle_count += world.total_vehicle_count

    def _finish_day(
        self, simulator: Simulator, simulation: Simulation | None, directory: Path, scoring_inputs: ScoringInputs
    ) -> None:
        """Score the day's trips and complete SUMO's outputs. SUMO has closed its files, or could not start."""
        records = self.collector.records
        try:
            if simulation and records:
                self._score_day(records, simulator, simulation, directory, scoring_inputs)
        finally:
            if isinstance(simulator, LaunchedSimulator):
                deliver = self.context.is_only_job and self.runner.schedule.days == 1
                self.sumo_warnings += outputs.finish_outputs(
                    simulator.scenario, directory, self.context.progress, deliver=deliver
                )

    def _score_day(
        self,
        records: list[TripRecord],
        simulator: Simulator,
        simulation: Simulation,
        directory: Path,
        scoring_inputs: ScoringInputs,
    ) -> None:
        network = self.runner.plan.network
        if isinstance(simulator, LaunchedSimulator) and not self.recorded_traffic:
            self.context.progress.start_stage("Estimating regret")
            path = launch.get_vehroute_path(simulator.scenario, directory)
            reader = VehrouteReader.from_simulation(path, simulation, network.vclass, scoring_inputs.begin, ID_PREFIX)
            store_recording(directory, reader, network)
        scores = score_simulation(directory, scoring_inputs, records, network, self.recorded_traffic)
        self.tables.append(build_trip_table(records, scores, network))
        records.clear()

    def _get_simulation_directory(self, day: int) -> Path:
        name = f"seed{self.job.seed}-day{day}"
        if self.runner.isolate:
            name += f"-agent{self._get_agent_index(self.job.agents[0])}"
        return self.context.directory / "sumo" / name

    def _get_agent_index(self, label: str) -> int:
        return [spec.label for spec in self.runner.plan.agents].index(label)


def _get_agent_color(agent_index: int) -> tuple[int, int, int]:
    """Hues are a golden angle apart, and start far from the yellow of SUMO's other vehicles."""
    hue = (0.6 + 0.382 * agent_index) % 1
    red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.9, 1))
    return red, green, blue
