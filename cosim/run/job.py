"""The contract between a job runner and the code that executes its jobs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from cosim.core.bus import EventBus
from cosim.core.job import Job
from cosim.io.progress import Progress
from cosim.io.snapshot import InputSnapshot
from cosim.run.plan import Plan
from cosim.storage.measurements import JobMeasurements
from cosim.storage.trip_table import SCHEMA
from cosim.traffic.schedule import TrafficSpec


@dataclass(frozen=True)
class JobContext:
    """A job's environment in the process that runs it.

    Attributes:
        directory: Receives the job's files: `events.jsonl`, `sumo/` and `agents/`. The jobs of a run share it, also
            from several processes at once. In a study, each job has its own. It may not exist yet.
        inputs: The copies of `PreparedRun.job_inputs`.
        progress: Receives stages and notes. From a worker process, only the notes reach the user.
        broker_bus: The bus that all jobs of a run share if it has a broker. Use `run.connect.open_job_bus`.
        is_only_job: Whether this is the only job of a run, and not part of a study.
    """

    directory: Path
    inputs: InputSnapshot
    progress: Progress
    broker_bus: EventBus | None = None
    is_only_job: bool = False


@dataclass(frozen=True)
class JobResult:
    """A job's trips. If `error` ended it early, they are the trips up to then, and may lack their scores."""

    trips: pa.Table = field(default_factory=SCHEMA.empty_table)
    error: BaseException | None = None
    measurements: JobMeasurements = field(default_factory=JobMeasurements)


class JobRunner(Protocol):
    """Runs any job of one world. It is pickled once for each worker process, and may cache what its jobs share."""

    def run_job(self, job: Job, context: JobContext) -> JobResult:
        """Run a job. Interrupts are deferred on entry; the runner allows them where no trip can be lost.

        Args:
            job: The agents, pairs and seed.
            context: Where to read and write.

        Returns:
            The trips, with any exception that ended the job.
        """


@dataclass(frozen=True)
class PreparedRun:
    """A run, or one world of a study, whose inputs have all been checked.

    Attributes:
        plan: The settings, network, agents, pairs and input checksums.
        runner: Runs the jobs.
        jobs: The independent units of work.
        traffic: What the trips are scored against; None if each simulation is scored against its own traffic.
        scenario_inputs: Those of `plan.inputs` that the jobs' simulations read.
        measured: Initial entries of the manifest's `measured`.
    """

    plan: Plan
    runner: JobRunner
    jobs: list[Job]
    traffic: TrafficSpec | None
    scenario_inputs: Iterable[Path] = ()
    measured: Mapping[str, Any] = field(default_factory=dict)

    @property
    def recordings(self) -> list[Path]:
        """The recordings of `traffic`, which the output directory keeps."""
        paths = (self.traffic.recording, self.traffic.switch_to) if self.traffic else ()
        return [path for path in paths if path]

    @property
    def job_inputs(self) -> dict[Path, str]:
        """The checksum of each file that a job reads."""
        checkpoints = [path for spec in self.plan.agents for path in spec.checkpoint_paths.values()]
        return {path: self.plan.inputs[path] for path in (*self.recordings, *self.scenario_inputs, *checkpoints)}
