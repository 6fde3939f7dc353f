"""The life cycle that runs and studies share: start the directory, execute and store the tasks, and close it."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from cosim.core.events import RunStatus
from cosim.errors import CosimError, UserError, get_run_status
from cosim.hosting.spec import describe_failure
from cosim.io import files
from cosim.io.interrupts import allow_interrupts, request_interrupt
from cosim.io.progress import NULL_PROGRESS, Progress
from cosim.io.snapshot import get_copy_path
from cosim.run.executor import JobFunction, execute_jobs
from cosim.run.job import JobContext, JobResult, PreparedRun
from cosim.run.settings import LiveSettings, RunSettings
from cosim.run.tasks import RemoteTaskFunction, Task, TaskFunction, TaskResult
from cosim.storage.directory import INPUT_DIRECTORY, OutputDirectory
from cosim.storage.manifest import Manifest
from cosim.storage.measurements import merge_measurements
from cosim.storage.reader import PARTIAL_SUFFIX, PARTS_DIRECTORY
lazy from cosim.report.writer import write_report
lazy from cosim.storage.scoring import complete_scoring

MIN_PARALLEL_TRIPS = 2_000  # fewer replayed trips take about as long as a worker process needs to start
MAX_SHOWN_FAILURES = 10
BUILT_IN_AGENT_PACKAGE = "cosim_agents"


def needs_own_process(settings: RunSettings) -> bool:
    """Tell whether a run's jobs use a connection or a window that belongs to the calling process.

    Args:
        settings: The run's settings.

    Returns:
        True with `broker`, `connect` or `gui`.
    """
    return bool(settings.broker or (isinstance(settings, LiveSettings) and (settings.connect or settings.gui)))


class Execution:
    """Executes the tasks of a run or study, and keeps its locked output directory consistent.

    Args:
        directory: The output directory.
        worlds: The prepared runs by world name. A plain run has one, named None.
        manifest: The manifest, with the status `running`.
        progress: Receives stages and notes.
    """

    def __init__(
        self,
        directory: OutputDirectory,
        worlds: Mapping[str | None, PreparedRun],
        manifest: Manifest,
        progress: Progress,
    ) -> None:
        self.directory = directory
        self.worlds = worlds
        self.manifest = manifest
        self.progress = progress
        self.plan = next(iter(worlds.values())).plan  # all worlds have the same network, agents and pairs
        self.is_study = None not in worlds
        self.measured: dict[str, Any] = dict(manifest.measured)
        self.failures: list[tuple[Task, BaseException]] = []
        self.context: JobContext

    @contextmanager
    def open(self) -> Iterator[None]:
        """Initialize the directory. However the block ends, it is left with the trips so far, a status and a report.

        A plain run that a `UserError` or a signal ends before its first trip leaves nothing that would block a retry.
        """
        try:
            self.directory.initialize(self.manifest, self.plan.network, self.plan.pairs)
            checksums = {path: value for world in self.worlds.values() for path, value in world.job_inputs.items()}
            self.context = JobContext(self.directory.path, self.directory.store_inputs(checksums), self.progress)
            yield
        except BaseException as error:
            is_retryable = isinstance(error, UserError | KeyboardInterrupt) and not self.is_study
            if is_retryable and not self.directory.has_ended_trips():
                self.directory.remove_files()
                raise
            with suppress(OSError):  # on a full disk the parts and the journal stay, and `load` reads those
                self._close_directory(get_run_status(error), str(error) or type(error).__name__)
            resume_hint = " The same command resumes the study." if self.is_study else ""
            error.add_note(f"The finished trips are in {self.directory.path}.{resume_hint}")
            raise
        self._close_directory("failed" if self.failures else "finished", None)

    def execute_tasks(
        self, tasks: Sequence[Task], jobs: int | None, scheduler: str | None = None
    ) -> Generator[BaseException]:
        """Run tasks, and store each one's trips as it ends. An interrupt is raised once all of them are stored.

        Args:
            tasks: The tasks.
            jobs: The most local processes to use; None chooses by the amount of work.
            scheduler: The address of a Dask scheduler to use instead.

        Yields:
            The error of each task that failed, so that the caller can stop the others.
        """
        runners = {name: world.runner for name, world in self.worlds.items()}
        function: JobFunction[Task, TaskResult] = TaskFunction(runners, replace(self.context, progress=NULL_PROGRESS))
        description = "Driving trips"
        if scheduler:
            function = RemoteTaskFunction.create(runners, self.context.inputs)
            description += f" on the workers of {scheduler}, once it has some"
        self.progress.start_stage(description, sum(task.job.trip_count for task in tasks))
        results = execute_jobs(
            function,
            tasks,
            worker_count=self._choose_worker_count(tasks) if jobs is None else jobs,
            isolate=self._needs_isolation(),
            scheduler=scheduler,
            attempt_count=2 if self.is_study else 1,  # the jobs of a run share files that a retry would append to
            progress=self.progress,
        )
        is_interrupted = False
        with closing(results):
            for task, outcome in results:
                error = self._store_result(task, outcome)
                self.progress.advance(task.job.trip_count)
                if isinstance(error, KeyboardInterrupt):
                    request_interrupt()  # it may have reached only one worker
                    is_interrupted = True
                elif error:
                    self._report_failure(task, error, len(tasks))
                    yield error
        if is_interrupted:
            raise KeyboardInterrupt

    def describe_failures(self) -> list[str]:
        """Return a line for each task that failed."""
        return [_describe_failure(task, error) for task, error in self.failures]

    def _choose_worker_count(self, tasks: Sequence[Task]) -> int:
        is_short = not self.manifest.is_live and sum(task.job.trip_count for task in tasks) < MIN_PARALLEL_TRIPS
        return 1 if is_short or needs_own_process(self.plan.settings) else os.process_cpu_count() or 1

    def _needs_isolation(self) -> bool:
        """Agents from files and other packages could end the process. A class from the caller stays in its process."""
        agents = self.plan.agents
        if needs_own_process(self.plan.settings) or any(spec.given for spec in agents):
            return False
        return any(spec.agent_class.__module__.partition(".")[0] != BUILT_IN_AGENT_PACKAGE for spec in agents)

    def _store_result(self, task: Task, outcome: TaskResult | BaseException) -> BaseException | None:
        """The part is written last. A failed job's trips are kept under a name that does not count as done."""
        result, contents = TaskResult(JobResult(error=outcome)) if isinstance(outcome, BaseException) else outcome
        job_directory = task.get_directory(self.directory.path)
        for relative_path, content in contents.items():
            with files.write_atomically(job_directory / relative_path) as temporary_path:
                temporary_path.write_bytes(content)
        name = task.key + PARTIAL_SUFFIX if result.error else task.key
        trips = result.trips
        if self.is_study:
            trips = trips.append_column("world", pa.repeat(task.world, len(trips)))
            if result.error and job_directory.is_dir():
                job_directory.rename(job_directory.with_name(name))
        self.directory.write_part(name, trips, result.measurements if self.manifest.is_live else None)
        return result.error

    def _report_failure(self, task: Task, error: BaseException, task_count: int) -> None:
        self.failures.append((task, error))
        if task_count > 1 and len(self.failures) <= MAX_SHOWN_FAILURES:
            self.progress.show_note(f"Failed: {_describe_failure(task, error)}")

    def _close_directory(self, status: RunStatus, error: str | None) -> None:
        """The table precedes the status, so `finished` implies that it exists."""
        update = {"status": status, "error": error} | self._collect_measurements()
        try:
            self.directory.join_parts(is_complete=status == "finished")
        except OSError as join_error:
            self.manifest.model_copy(update=update | {"status": "failed", "error": error or str(join_error)}).write(
                self.directory.path
            )
            raise
        self.manifest.model_copy(update=update).write(self.directory.path)
        if not self.is_study:
            self.directory.remove_files([PARTS_DIRECTORY])
        self.directory.prune_inputs(
            get_copy_path(self.directory.path / INPUT_DIRECTORY, path, world.plan.inputs[path])
            for world in self.worlds.values()
            for path in world.recordings
        )
        if status != "finished":
            # The trips are stored, so a further signal may end this. `cosim report` completes it.
            with allow_interrupts(ignore_pending=True):
                complete_scoring(self.directory.path, self.progress)
        if self.is_study:
            self.progress.start_stage("Writing the report")
        write_report(self.directory.path, paper=self.is_study and status != "interrupted")

    def _collect_measurements(self) -> dict[str, Any]:
        """The manifest's fields `measured` and `worlds`, with what the jobs measured."""
        measured = dict(self.measured)
        if self.failures or self.is_study:
            measured["failures"] = self.describe_failures()
        worlds = dict(self.manifest.worlds)
        if self.manifest.is_live and not self.is_study:
            measured |= merge_measurements(self.directory.read_measurements())
        elif self.manifest.is_live:
            for name, world in worlds.items():
                merged = merge_measurements(self.directory.read_measurements(f"{world.key}-"))
                worlds[name] = world.model_copy(update={"measured": world.measured | merged})
        return {"measured": measured, "worlds": worlds}


def _describe_failure(task: Task, error: BaseException) -> str:
    return f"{task}: {error if isinstance(error, CosimError) else describe_failure(error)}"
