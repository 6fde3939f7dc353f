"""`cosim study`: from a study file to a finished output directory, running only the jobs that it lacks."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy import pandas as pd

from cosim.errors import RunError
from cosim.io import csv_tables
from cosim.io.interrupts import allow_interrupts, handle_interrupts
from cosim.io.progress import NULL_PROGRESS, Progress
from cosim.run.execution import Execution
from cosim.run.job import PreparedRun
from cosim.run.settings import ExecutionSettings
from cosim.run.tasks import Task
from cosim.storage import manifest
from cosim.storage.directory import CHECKPOINT_DIRECTORY, DERIVED_FILE_NAMES, JOBS_FILE, OutputDirectory
from cosim.study import resume
from cosim.study.file import find_study
from cosim.study.plan import StudyPlan
lazy from cosim.report.writer import get_paper_paths

SAVED_DIRECTORY = "saved"
EXECUTION_KEYS = ("out", "jobs")  # stored settings that a study does not take from its file


def open_study(
    study: str | Path, overrides: Mapping[str, Any], execution: ExecutionSettings, progress: Progress = NULL_PROGRESS
) -> Study:
    """Check a study. Nothing is written to its output directory.

    Args:
        study: A study file, or the name of one that comes with cosim.
        overrides: Values that replace the file's keys.
        execution: Where the study runs and is stored.
        progress: Receives stages and notes.

    Returns:
        The study, ready to execute.
    """
    with handle_interrupts(), allow_interrupts():
        return Study(StudyPlan.create(find_study(study), overrides, progress), execution, progress)


class Study:
    """A checked study and its output directory.

    Args:
        plan: The study's worlds.
        execution: Where it runs and is stored.
        progress: Receives stages and notes.

    Attributes:
        directory: The path of the output directory.
        tasks: All of its tasks, done or not.
        failures: A line for each task that failed in `execute`.
    """

    def __init__(self, plan: StudyPlan, execution: ExecutionSettings, progress: Progress) -> None:
        self.plan = plan
        self.directory = execution.out or Path("runs", plan.path.stem).absolute()
        self.tasks = plan.list_tasks()
        self.failures: list[str] = []
        self._settings = execution
        self._progress = progress
        self._output = OutputDirectory(self.directory)

    def is_done(self, task: Task) -> bool:
        """Tell whether a task's trips are stored.

        Args:
            task: One of `tasks`.

        Returns:
            True if `execute` would not run it.
        """
        return resume.has_part(self._output, task.key)

    def check_resumable(self) -> dict[str, list[str]]:
        """Raise `UserError` if the directory holds results from other conditions, and show what will be run again.

        Returns:
            The earlier versions of each library that stored jobs were run with.
        """
        previous = resume.read_resumable_manifest(self._output, self.plan)
        if previous is None:
            return {}
        versions = manifest.get_versions()
        earlier_versions: dict[str, list[str]] = previous.measured.get("earlier_versions", {})
        for name, version in previous.versions.items():
            if versions.get(name, version) != version:
                earlier_versions.setdefault(name, []).append(version)
                self._progress.show_note(f"{name} was {version} for the earlier jobs, and is now {versions[name]}.")
        for label, fingerprint in self.plan.agent_fingerprints.items():
            if previous.sources.get(label, fingerprint) != fingerprint:
                self._progress.show_note(f"The code of agent {label!r} has changed, so its jobs are run again.")
        return earlier_versions

    def execute(self) -> None:
        """Run the tasks that are not done, and write the tables and the report. A failed task stops no other."""
        with handle_interrupts(), self._output.lock():
            earlier_versions = self.check_resumable()
            with allow_interrupts():
                worlds = {name: world.prepare_run(self._progress) for name, world in self.plan.worlds.items()}
            new_manifest = self._create_manifest(worlds, earlier_versions)
            done_keys = {task.key for task in self.tasks if self.is_done(task)}
            pending = [task for task in self.tasks if task.key not in done_keys]
            # In this order, a kill at any moment leaves no part that the manifest does not describe.
            self._remove_outdated_files(done_keys)
            execution = Execution(self._output, dict(worlds.items()), new_manifest, self._progress)
            with execution.open():
                resume.restore_parts(self._output, done_keys)
                self._write_job_table()
                self._progress.show_note(f"Jobs: {len(done_keys):,} done, {len(pending):,} to do.")
                try:
                    if pending:
                        list(execution.execute_tasks(pending, self._settings.jobs, self._settings.scheduler))
                finally:
                    self.failures = execution.describe_failures()
                    self._collect_checkpoints()

    def raise_failures(self) -> None:
        """Raise `RunError` if a task failed in `execute`."""
        if self.failures:
            raise RunError(
                f"{len(self.failures):,} of {len(self.tasks):,} jobs failed; {self.directory / manifest.MANIFEST_FILE} "
                f"lists them, and the same command retries them. The first: {self.failures[0]}"
            )

    def _remove_outdated_files(self, done_keys: set[str]) -> None:
        self._output.remove_files(DERIVED_FILE_NAMES)
        if self._output.has_manifest:
            for world in manifest.read_manifest(self.directory).worlds:
                checkpoints = (self.directory / SAVED_DIRECTORY / world / CHECKPOINT_DIRECTORY).glob("*.npz")
                for path in (*get_paper_paths(self.directory, world).values(), *checkpoints):
                    path.unlink(missing_ok=True)
        moved_count = resume.set_aside_parts(self._output, {task.key for task in self.tasks}, done_keys)
        if moved_count:
            self._progress.show_note(
                f"Moved {moved_count:,} of the earlier jobs to {resume.SET_ASIDE_DIRECTORY}/, "
                "because the study no longer has them."
            )

    def _create_manifest(
        self, prepared_runs: Mapping[str, PreparedRun], earlier_versions: dict[str, list[str]]
    ) -> manifest.Manifest:
        plan = self.plan
        worlds = {}
        inputs = {plan.path: plan.checksum}
        for name, prepared in prepared_runs.items():
            stored_settings = prepared.plan.settings.to_stored()
            worlds[name] = manifest.StudyWorld(
                settings={key: value for key, value in stored_settings.items() if key not in EXECUTION_KEYS},
                world=prepared.traffic.model_dump(mode="json") if prepared.traffic else None,
                facts=plan.worlds[name].result_inputs,
                key=plan.compute_world_key(name),
                measured=dict(prepared.measured),
            )
            inputs |= prepared.plan.inputs
        first, *others = (world.settings for world in worlds.values())
        shared_settings = {key: value for key, value in first.items() if all(other[key] == value for other in others)}
        shared_plan = plan.shared_plan
        edge_ids = shared_plan.network.edge_ids
        created = manifest.Manifest(
            kind="study",
            status="running",
            settings=shared_settings
            | {"study": str(plan.path), "mode": plan.mode, "agents": [*plan.agent_fingerprints]},
            agents={spec.label: spec.resolve_options() for spec in shared_plan.agents},
            network=shared_plan.network.fingerprint,
            inputs={str(path): checksum for path, checksum in inputs.items()},
            versions=manifest.get_versions(),
            measured={
                "pairs": [[edge_ids[pair.origin], edge_ids[pair.destination]] for pair in shared_plan.pairs],
                "earlier_versions": earlier_versions,
            },
            worlds=worlds,
            sources=plan.agent_fingerprints,
        )
        if self._output.has_manifest:
            return created.model_copy(update={"started": manifest.read_manifest(self.directory).started})
        return created

    def _write_job_table(self) -> None:
        rows = [
            (task.world, agent, pair.number, task.job.seed, task.key)
            for task in self.tasks
            for agent in task.job.agents
            for pair in task.job.pairs
        ]
        table = pd.DataFrame(rows, columns=["world", "agent", "pair", "seed", "part"])
        csv_tables.write_csv(table, self.directory / JOBS_FILE)

    def _collect_checkpoints(self) -> None:
        """Copy the finished jobs' checkpoints to `saved/WORLD/`, where `load=` finds them."""
        for task in self.tasks:
            source = task.get_directory(self.directory) / CHECKPOINT_DIRECTORY
            if source.is_dir():
                target = self.directory / SAVED_DIRECTORY / str(task.world) / CHECKPOINT_DIRECTORY
                shutil.copytree(source, target, dirs_exist_ok=True)
