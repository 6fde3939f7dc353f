"""Moving drawn origins out of standing queues, which a short pilot simulation finds."""

import json
import math
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cosim.core.seeds import derive_sumo_seed
from cosim.io import cache, files
from cosim.io.interrupts import allow_interrupts, defer_interrupts
from cosim.io.snapshot import InputSnapshot
from cosim.network.graph import Network
from cosim.network.pairs import MIN_END_LENGTH, Pair
from cosim.run.plan import Plan
from cosim.sumo import launch
from cosim.sumo.interval import SimulationInterval
from cosim.sumo.scenario import Scenario

CACHE_VERSION = 1
SHARES_FILE = "shares.json"
SAMPLE_INTERVAL = 10.0  # seconds
MAX_DURATION = 3600.0  # seconds after the first departure
MAX_VEHICLE_SECONDS = 1_000_000  # limits the pilot to a few seconds of CPU time
MAX_BLOCKED_SHARE = 0.1  # of the samples
ENTRY_LENGTH = 20.0  # meters at the start of an edge that an insertion needs
QUEUE_SPEED = 2.0  # m/s


def relocate_queued_origins(plan: Plan, scenario: Scenario, interval: SimulationInterval) -> Plan:
    """Move each drawn origin that lies in a queue to the first free edge in the first half of its fastest route.

    Args:
        plan: The run's plan. Pairs that the user named are not changed.
        scenario: The scenario that the run simulates.
        interval: The simulated interval.

    Returns:
        The plan with the new origins. They do not depend on the run's seeds or agents.
    """
    settings = plan.settings
    if settings.origin is not None or isinstance(settings.pairs, Path):
        return plan
    network = plan.network
    candidates = [_list_candidate_origins(network, pair) for pair in plan.pairs]
    edge_ids = sorted({network.edge_ids[edge] for edges in candidates for edge in edges})
    blocked_shares = _get_blocked_shares(scenario, interval, edge_ids)
    used_pairs = {(pair.origin, pair.destination) for pair in plan.pairs}
    pairs = []
    for pair, edges in zip(plan.pairs, candidates, strict=True):
        unused_edges = [edge for edge in edges if edge == pair.origin or (edge, pair.destination) not in used_pairs]
        origin = min(unused_edges, key=lambda edge: max(blocked_shares[network.edge_ids[edge]], MAX_BLOCKED_SHARE))
        used_pairs.add((origin, pair.destination))
        pairs.append(pair._replace(origin=origin, drawn_origin=pair.origin))
    return replace(plan, pairs=tuple(pairs))


def _list_candidate_origins(network: Network, pair: Pair) -> list[int]:
    route = network.shortest_path(network.free_flow, pair.origin, pair.destination).tolist()
    lengths = network.feature("length")
    return [pair.origin, *(edge for edge in route[1 : len(route) // 2] if lengths[edge] >= MIN_END_LENGTH)]


def _get_blocked_shares(scenario: Scenario, interval: SimulationInterval, edge_ids: list[str]) -> dict[str, float]:
    """Read the pilot's result from the cache, running it on first use."""

    def build_shares(directory: Path) -> None:
        with TemporaryDirectory(prefix="cosim-") as temporary_name:
            snapshot = InputSnapshot.create(Path(temporary_name, "snapshot"), scenario.checksums)
            relocated = scenario.relocate(snapshot.locate, Path(temporary_name, "scenario"))
            shares = _measure_blocked_shares(relocated, interval, edge_ids, Path(temporary_name, "outputs"))
        (directory / SHARES_FILE).write_text(json.dumps(shares), "utf-8")

    def load_shares(directory: Path) -> dict[str, float]:
        return dict(json.loads((directory / SHARES_FILE).read_bytes()))

    key = files.compute_digest(
        "queues", CACHE_VERSION, scenario.fingerprint, interval.start, interval.begin, interval.end, edge_ids
    )
    return cache.load_entry("queues", key, build_shares, load_shares)


def _measure_blocked_shares(
    scenario: Scenario, interval: SimulationInterval, edge_ids: list[str], output_directory: Path
) -> dict[str, float]:
    """For each edge, the share of samples in the pilot's second half in which a vehicle could not have entered."""
    end_time = min(
        interval.begin + MAX_DURATION,
        interval.end or math.inf,
        max(interval.last_background_departure or 0.0, interval.begin),
    )
    samples: list[set[str]] = []
    vehicle_seconds = 0.0
    seed = derive_sumo_seed(0, 0, scenario.options.get("seed"))
    options = launch.build_sumo_options(scenario, output_directory, interval.start, seed, vehroutes=False)
    # An interrupt while SUMO starts or closes would leave it loaded, and the standard streams redirected.
    with defer_interrupts(), launch.launch_sumo(options, output_directory) as sumo, allow_interrupts():
        while not samples or (sumo.simulation.getTime() < end_time and vehicle_seconds < MAX_VEHICLE_SECONDS):
            sumo.simulationStep(sumo.simulation.getTime() + SAMPLE_INTERVAL)
            vehicle_seconds += sumo.vehicle.getIDCount() * SAMPLE_INTERVAL
            samples.append({edge_id for edge_id in edge_ids if _is_entry_blocked(sumo, edge_id)})
    samples = samples[len(samples) // 2 :]
    return {edge_id: sum(edge_id in blocked for blocked in samples) / len(samples) for edge_id in edge_ids}


def _is_entry_blocked(sumo: launch.Sumo, edge_id: str) -> bool:
    return bool(sumo.edge.getPendingVehicles(edge_id)) or any(
        sumo.vehicle.getSpeed(vehicle_id) < QUEUE_SPEED and sumo.vehicle.getLanePosition(vehicle_id) < ENTRY_LENGTH
        for vehicle_id in sumo.edge.getLastStepVehicleIDs(edge_id)
    )
