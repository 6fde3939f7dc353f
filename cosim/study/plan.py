"""A study's worlds, checked and resolved, and the tasks that they consist of."""

import json
from collections.abc import Callable, Mapping
from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from cosim.core.job import Job
from cosim.hosting.fingerprint import compute_agent_fingerprint
from cosim.io import files
from cosim.io.progress import Progress
from cosim.io.snapshot import create_changed_input_error
from cosim.replay.run import ReplayPlanner
from cosim.run.job import PreparedRun
from cosim.run.plan import Plan
from cosim.run.settings import LiveSettings, ReplaySettings
from cosim.run.tasks import Task
from cosim.study.file import ErrorCollector, StudyFile
lazy from cosim.live.run import prepare_live
lazy from cosim.sumo import config

WORLD_KEY_LENGTH = 8


@dataclass(frozen=True)
class StudyWorldPlan:
    """One world of a study.

    Attributes:
        plan: Its plan.
        jobs: Its jobs.
        result_inputs: All that a trip depends on beside agent, pair and seed, as JSON values.
        prepare_run: Makes the world ready to execute. It may have to record the scenario.
    """

    plan: Plan
    jobs: list[Job]
    result_inputs: dict[str, Any]
    prepare_run: Callable[[Progress], PreparedRun]


@dataclass(frozen=True)
class StudyPlan:
    """A study whose inputs have been checked. `checksum` is that of the study file at `path`."""

    path: Path
    checksum: str
    mode: str
    worlds: dict[str, StudyWorldPlan]

    @classmethod
    def create(cls, path: Path, overrides: Mapping[str, Any], progress: Progress) -> Self:
        """Check everything that a study file names. Nothing is recorded, and no trip is driven.

        Args:
            path: The study file.
            overrides: Values that replace the file's keys.
            progress: Receives stages and notes.

        Returns:
            The plan. All errors are raised together in one `UserError`.
        """
        errors = ErrorCollector()
        checksum = files.compute_checksum(path)
        file = StudyFile.read(path, overrides, errors)
        progress.start_stage("Checking the study")
        worlds = {}
        for name, settings in file.worlds.items():
            if errors and settings.scenario.startswith("lust"):  # it would be downloaded first
                continue
            with errors.collect_errors():
                if isinstance(settings, LiveSettings):
                    worlds[name] = _plan_live_world(settings, path.parent, progress)
                else:
                    worlds[name] = _plan_replay_world(settings, progress)
        errors.raise_errors(path)
        checksums: dict[Path, str] = {path: checksum}
        for world in worlds.values():
            for input_path, value in world.plan.inputs.items():
                if checksums.setdefault(input_path, value) != value:
                    raise create_changed_input_error(input_path)
        return cls(path, checksum, file.mode, worlds)

    @property
    def shared_plan(self) -> Plan:
        """A plan with what all worlds share: the network, the agents, the pairs and the seeds."""
        return next(iter(self.worlds.values())).plan

    @cached_property
    def agent_fingerprints(self) -> dict[str, str]:
        """A digest of each agent's code and options, by label."""
        return {spec.label: compute_agent_fingerprint(spec) for spec in self.shared_plan.agents}

    def compute_world_key(self, name: str) -> str:
        """Compute the prefix of a world's task keys.

        Args:
            name: The world's name.

        Returns:
            A digest of the name and the world's `result_inputs`.
        """
        return _digest_json([name, self.worlds[name].result_inputs])[:WORLD_KEY_LENGTH]

    def list_tasks(self) -> list[Task]:
        """Return the tasks seed by seed, so that a study that is stopped early has compared all agents and worlds.

        A task's key is a digest of all that decides its trips, so a stored part is never stale.
        """
        tasks = []
        for name, world in self.worlds.items():
            world_key = self.compute_world_key(name)
            tasks += [Task(name, job, f"{world_key}-{self._compute_job_key(world.plan, job)}") for job in world.jobs]
        return sorted(tasks, key=lambda task: task.job.seed)

    def _compute_job_key(self, plan: Plan, job: Job) -> str:
        """The names here are stored: changing one reruns every study."""
        pair_numbers = [None] if job.fleet else [pair.number for pair in job.pairs]
        checkpoints = [
            plan.inputs[spec.checkpoint_paths[job.seed, number]]
            for spec in plan.agents
            if spec.load and spec.label in job.agents
            for number in pair_numbers
        ]
        return _digest_json(
            {
                "agents": [[label, self.agent_fingerprints[label]] for label in job.agents],
                "pairs": [[pair.number, pair.origin, pair.destination] for pair in job.pairs],
                "seed": job.seed,
                "trips": job.trips,
                "checkpoints": checkpoints,
            }
        )


def _digest_json(value: object) -> str:
    return files.compute_digest(json.dumps(value, sort_keys=True))


def _plan_replay_world(settings: ReplaySettings, progress: Progress) -> StudyWorldPlan:
    planner = ReplayPlanner(settings)
    plan = planner.plan
    result_inputs = _collect_result_inputs(plan, planner.kind)
    if settings.works and not settings.works_edges:
        result_inputs["the pairs that place the road works"] = [[pair.origin, pair.destination] for pair in plan.pairs]
    if planner.needs_recording:
        return StudyWorldPlan(plan, plan.split_jobs(settings.trips), result_inputs, planner.prepare_run)
    prepared = planner.prepare_run(progress)  # validates the recordings
    return StudyWorldPlan(plan, prepared.jobs, result_inputs, lambda _: prepared)


def _plan_live_world(settings: LiveSettings, base: Path, progress: Progress) -> StudyWorldPlan:
    with chdir(base):  # SUMO knows which of its options are paths
        options = config.resolve_options(settings.sumo_options) if settings.sumo_options else {}
    prepared = prepare_live(settings.copy_with(sumo_options=config.build_arguments(options)), progress)
    result_inputs = _collect_result_inputs(prepared.plan, "live")
    # Inputs count by their checksums, and outputs by their names, so that a project may move.
    result_inputs["sumo-options"] = {
        name: "file" if name in config.INPUTS else Path(value).name if config.is_output(name) else value
        for name, value in options.items()
    }
    return StudyWorldPlan(prepared.plan, prepared.jobs, result_inputs, lambda _: prepared)


def _collect_result_inputs(plan: Plan, kind: str) -> dict[str, Any]:
    settings = plan.settings
    paths: dict[str, Path | None] = {
        f"scenario file {number} ({path.name})": path for number, path in enumerate(plan.scenario_files, 1)
    }
    paths |= {"recording": settings.recording, "switch-to": getattr(settings, "switch_to", None)}
    checksums = {name: f"sha256:{plan.inputs[path]}" for name, path in paths.items() if path}
    return settings.get_result_settings() | {"world": kind} | checksums
