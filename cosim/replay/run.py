"""`cosim replay`: from settings to a prepared run."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from cosim.errors import UserError
from cosim.hosting.spec import parse_specs
from cosim.io import files
from cosim.io.progress import NULL_PROGRESS, Progress
from cosim.network.pairs import resolve_edge_index
from cosim.replay.runner import ReplayJobRunner
from cosim.run.job import PreparedRun
from cosim.run.plan import Plan
from cosim.run.runner import execute_run
from cosim.run.settings import ReplaySettings
from cosim.scenario.resolve import open_scenario
from cosim.sumo.scenario import Scenario
from cosim.traffic.schedule import TrafficSchedule, TrafficSpec, report_recordings, select_works_edges
lazy from cosim.sumo.demand import get_probe_type, read_demand
lazy from cosim.sumo.recorder import get_cached_recording
lazy from cosim.traffic import testbed


def execute_replay(settings: ReplaySettings, progress: Progress = NULL_PROGRESS) -> Path:
    """Run a replay.

    Args:
        settings: The options of `cosim replay`.
        progress: Receives stages and notes.

    Returns:
        The output directory.
    """
    return execute_run(settings, lambda: nullcontext(prepare_replay(settings, progress)), progress)


def prepare_replay(settings: ReplaySettings, progress: Progress = NULL_PROGRESS) -> PreparedRun:
    """Check everything that the settings name, then record and fit what is not yet in the cache.

    Args:
        settings: The options of `cosim replay`.
        progress: Receives stages and notes.

    Returns:
        The run, ready to execute.
    """
    return ReplayPlanner(settings).prepare_run(progress)


class ReplayPlanner:
    """Checks a replay's inputs on construction, without recording or fitting anything.

    Args:
        settings: The options of `cosim replay`.

    Attributes:
        plan: The replay's plan.
        kind: The kind of its traffic model.
        needs_recording: Whether `prepare_run` uses the scenario's own recording, made on first use.
    """

    def __init__(self, settings: ReplaySettings) -> None:
        agents = parse_specs(settings.agents)
        for spec in agents:
            if not spec.remote and spec.agent_class.delegated:
                raise UserError(f"Agent {spec.label!r} needs a running SUMO. Use it with `cosim live`.")
        scenario = open_scenario(settings.scenario)
        if not scenario.net:
            settings = _apply_testbed_pair(settings)
        self.kind = settings.world or scenario.default_world
        self.needs_recording = self.kind == "kde" and not settings.recording
        self._settings = settings
        self._scenario = scenario
        self._check_scenario(scenario)
        checksums = scenario.checksums if self.needs_recording else scenario.map_references.checksums
        if self.needs_recording:
            read_demand(scenario)  # raises for route files that could not be recorded
        vclass = get_probe_type(scenario, settings.vtype).vclass if settings.vtype else "passenger"
        self.plan = Plan.create(settings, agents, scenario.read_network(vclass), checksums)
        for location in settings.works_edges:
            resolve_edge_index(self.plan.network, location)

    def prepare_run(self, progress: Progress) -> PreparedRun:
        """Record and fit what is not yet in the cache, and place the default road works.

        Args:
            progress: Receives stages and notes.

        Returns:
            The run, ready to execute.
        """
        settings = self._settings
        plan = self.plan
        recording = settings.recording
        if self.needs_recording:
            recording = get_cached_recording(self._scenario, progress, settings.vtype)
            plan = replace(plan, inputs={**plan.inputs, recording: files.compute_checksum(recording)})
        shared = {name: getattr(settings, name) for name in TrafficSpec.model_fields.keys() - {"kind", "recording"}}
        spec = TrafficSpec(kind=self.kind, recording=recording, **shared)
        progress.start_stage(f"Fitting the KDE to {recording.name}" if recording else f"Building the {self.kind} world")
        schedule = TrafficSchedule(spec, plan.network)
        if settings.works and not settings.works_edges and spec.kind != "testbed":
            model = schedule.get_model(settings.seed, settings.works[0])
            spec = spec.model_copy(update={"works_edges": select_works_edges(model, plan.network, plan.pairs)})
        measured = report_recordings(spec, plan.network, progress)
        return PreparedRun(plan, ReplayJobRunner(plan, spec), plan.split_jobs(settings.trips), spec, measured=measured)

    def _check_scenario(self, scenario: Scenario) -> None:
        settings = self._settings
        if settings.vtype and not scenario.config:
            raise UserError(f"`vtype` needs a scenario that defines vehicle types, and {scenario.name} has none.")
        if self.kind == "testbed" and scenario.net:
            raise UserError("The testbed world has roads of its own. Run `cosim replay testbed`.")
        if self.kind == "testbed" and (settings.recording or settings.switch_to):
            raise UserError("The testbed uses no recording. Leave it out.")
        if self.needs_recording and not scenario.config:
            raise UserError(
                f"{scenario.name} has no traffic. Give a `recording`, or set `world` to linear or piecewise."
            )


def _apply_testbed_pair(settings: ReplaySettings) -> ReplaySettings:
    if settings.pairs not in (None, 1):
        raise UserError(f"The testbed has one pair, but `pairs` is {settings.pairs}. For more tasks, raise `seeds`.")
    if settings.origin is not None and (settings.origin, settings.destination) != (testbed.ENTRY, testbed.EXIT):
        raise UserError(
            f"The testbed has one pair, {testbed.ENTRY} to {testbed.EXIT}. Leave out `origin` and `destination`."
        )
    return settings.copy_with(origin=testbed.ENTRY, destination=testbed.EXIT, pairs=None)
