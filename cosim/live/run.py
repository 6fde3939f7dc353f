"""`cosim live`: from settings to a prepared run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from cosim.errors import UserError
from cosim.hosting.spec import parse_specs
from cosim.io.clock import format_time
from cosim.io.progress import NULL_PROGRESS, Progress
from cosim.live.origins import relocate_queued_origins
from cosim.live.runner import JoinedSimulator, LaunchedSimulator, LiveJobRunner, Simulator
from cosim.live.schedule import DepartureSchedule, create_departure_schedule
from cosim.network.graph import Network
from cosim.run.broker import check_broker
from cosim.run.job import PreparedRun
from cosim.run.plan import Plan
from cosim.run.runner import execute_run
from cosim.run.settings import LiveSettings
from cosim.scenario.resolve import open_simulation
from cosim.sumo import references
from cosim.sumo.closures import Closures, read_closures
from cosim.sumo.demand import get_probe_type, read_demand
from cosim.sumo.interval import SimulationInterval
from cosim.sumo.join import create_live_probe_type, get_default_order, join_sumo, read_live_network
from cosim.sumo.scenario import Scenario
from cosim.traffic.schedule import TrafficSchedule, TrafficSpec, report_recordings


def execute_live(settings: LiveSettings, progress: Progress = NULL_PROGRESS) -> Path:
    """Drive probes through SUMO.

    Args:
        settings: The options of `cosim live`.
        progress: Receives stages and notes.

    Returns:
        The output directory.
    """
    address = settings.connect
    if address:
        return execute_run(settings, lambda: _prepare_joined_run(settings, address, progress), progress)
    return execute_run(settings, lambda: nullcontext(prepare_live(settings, progress)), progress)


def prepare_live(settings: LiveSettings, progress: Progress = NULL_PROGRESS) -> PreparedRun:
    """Check everything that the settings name, for simulations that cosim starts.

    Args:
        settings: The options of `cosim live`, without `connect`.
        progress: Receives stages and notes.

    Returns:
        The run, ready to execute.
    """
    progress.start_stage("Reading the scenario")
    agents = parse_specs(settings.agents)
    scenario = open_simulation(settings.scenario, settings.sumo_options)
    checksums = scenario.checksums
    demand = read_demand(scenario)
    probe_type = get_probe_type(scenario, settings.vtype)
    plan = Plan.create(settings, agents, scenario.read_network(probe_type.vclass), checksums, defer_checkpoints=True)
    interval = SimulationInterval.from_scenario(scenario, demand, settings.begin, settings.end, settings.warmup)
    schedule = _create_schedule(scenario, interval, plan, settings)
    plan = relocate_queued_origins(plan, scenario, schedule.interval).resolve_checkpoints()
    if settings.gui:
        progress.show_note("sumo-gui accepts TraCI connections on every network interface, without a password.")
    if scenario.is_enabled("mesosim"):
        progress.show_note("Under the mesoscopic model, the edge times that agents see can lag SUMO's own by seconds.")
    if schedule.interval.note:
        progress.show_note(schedule.interval.note)
    closures = read_closures(scenario.get_paths("additional-files"), plan.network)
    simulator = LaunchedSimulator(scenario, probe_type, schedule.interval.start, settings.gui)
    return _assemble_run(settings, plan, schedule, simulator, closures, progress)


@contextmanager
def _prepare_joined_run(settings: LiveSettings, address: str, progress: Progress) -> Iterator[PreparedRun]:
    agents = parse_specs(settings.agents)
    # Disconnecting ends a simulation that has no other client, so check as much as possible before connecting.
    if settings.net and not settings.vtype:
        Plan.create(settings, agents, Network.read(settings.net), {})
    else:
        check_broker(settings, agents)
    progress.start_stage(f"Waiting for SUMO at {address}")
    with join_sumo(address, settings.order) as sumo:
        type_id = create_live_probe_type(sumo, settings.vtype)
        network, paths = read_live_network(sumo, settings.net, type_id)
        plan = Plan.create(settings, agents, network, references.scan_files(paths).checksums)
        now = sumo.simulation.getTime()
        begin = now if settings.begin is None else settings.begin
        if begin < now:
            raise UserError(f"The simulation is already at {format_time(now)}. Give a later `begin`.")
        sumo_end = sumo.simulation.getEndTime()
        interval = SimulationInterval(now, begin, settings.end or (sumo_end if sumo_end > 0 else None))
        schedule = create_departure_schedule(interval, plan, settings)
        simulator = JoinedSimulator(sumo, type_id, get_default_order() if settings.order is None else settings.order)
        yield _assemble_run(settings, plan, schedule, simulator, {}, progress)


def _create_schedule(
    scenario: Scenario, interval: SimulationInterval, plan: Plan, settings: LiveSettings
) -> DepartureSchedule:
    """Without `settings.begin`, departures start after a warm-up if they still fit."""
    if settings.begin is None and not scenario.get_paths("load-state"):
        with suppress(UserError):  # the requested trips may need the whole interval
            return create_departure_schedule(interval.delay_for_warmup(settings.warmup), plan, settings)
    return create_departure_schedule(interval, plan, settings)


def _assemble_run(
    settings: LiveSettings,
    plan: Plan,
    schedule: DepartureSchedule,
    simulator: Simulator,
    closures: Closures,
    progress: Progress,
) -> PreparedRun:
    traffic = None
    if settings.recording:
        traffic = TrafficSpec(
            kind="kde", recording=settings.recording, bandwidth=settings.bandwidth, unrecorded=settings.unrecorded
        )
        progress.start_stage(f"Fitting the KDE to {settings.recording.name}")
        TrafficSchedule(traffic, plan.network)  # validates the recording, and caches its fit for the jobs
    measured: dict[str, Any] = {"begin": schedule.interval.begin, "every": schedule.every, "trips": schedule.trips}
    measured |= report_recordings(traffic, plan.network, progress)
    runner = LiveJobRunner(plan, schedule, simulator, traffic, closures, settings.isolate)
    scenario_inputs = () if settings.connect else plan.scenario_files
    return PreparedRun(plan, runner, plan.split_jobs(schedule.trips), traffic, scenario_inputs, measured)
