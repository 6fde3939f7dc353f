"""The content of the maps: the edges driven in early and late trips, and the best route at each time of day."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cosim.io.arrays import Floats, Ints
from cosim.io.clock import DAY
from cosim.network.graph import Network
from cosim.report.provenance import list_traffic_changes
from cosim.report.world_results import WorldResults
from cosim.storage.reader import KEY_COLUMNS, iterate_trip_batches

type TripKey = tuple[object, ...]

MAX_MAP_COUNT = 600  # agents times pairs times worlds, which bounds the page's size
MAX_PAIR_COUNT = 16
MIN_PHASE_TRIPS = 5
MAX_PHASE_TRIPS = 100
MAX_BEST_ROUTE_INTERVAL = 3600  # seconds between the departures whose best routes are shown


class EdgeUsage(NamedTuple):
    """The edges driven in a phase, each with the share of the phase's trips that used it."""

    edges: Ints
    shares: Floats


class BestRoute(NamedTuple):
    """The best route for a departure at a time of day. Times are in seconds."""

    depart: float
    expected_time: float
    route: Ints


class PairMap(NamedTuple):
    """The maps of one pair with one seed.

    Attributes:
        pair: The pair's number.
        seed: The seed.
        endpoints: The edge indices of the origin and the destination.
        phases: The trip numbers of the early and the late phase.
        usages: Each agent's edge usage in each phase.
        best_routes: In order of the time of day.
    """

    pair: int
    seed: int
    endpoints: tuple[int, int]
    phases: tuple[range, range]
    usages: dict[str, list[EdgeUsage]]
    best_routes: list[BestRoute]


class _TripSelection(NamedTuple):
    """The trips that one map shows: those of its phases, and those that provide its best routes."""

    phases: tuple[range, range]
    phase_trips: pd.DataFrame
    best_route_trips: pd.DataFrame


class _TripRoutes(NamedTuple):
    driven: Ints
    best: Ints


def build_pair_maps(directory: Path, all_results: Sequence[WorldResults], network: Network) -> list[list[PairMap]]:
    """Build the maps of each world's first pairs, with its first seed.

    Args:
        directory: The output directory, from which the routes are read.
        all_results: The results of each world. At least one must have a trip.
        network: The road network.

    Returns:
        The maps of each world.
    """
    maps_per_pair = len(all_results) * len(all_results[0].manifest.agents)
    pair_count = min(MAX_PAIR_COUNT, max(MAX_MAP_COUNT // maps_per_pair, 1))
    all_selections = [
        [_select_trips(results, series) for series in _list_first_series(results, pair_count)]
        for results in all_results
    ]
    selected_trips = []
    for selections in all_selections:
        for selection in selections:
            selected_trips += [selection.phase_trips, selection.best_route_trips]
    routes = _read_routes(directory, pd.concat(selected_trips), network)
    return [[_build_map(selection, routes, network) for selection in selections] for selections in all_selections]


def _list_first_series(results: WorldResults, pair_count: int) -> list[pd.DataFrame]:
    trips = results.comparison.trips
    trips = trips.loc[trips["seed"] == trips["seed"].min()]
    return [trips[trips["pair"] == pair] for pair in np.unique(trips["pair"])[:pair_count]]


def _select_trips(results: WorldResults, series: pd.DataFrame) -> _TripSelection:
    """Select the first and last tenth of a series, and the scored trip nearest to each of evenly spaced times."""
    trip_numbers = series["trip"].to_numpy()
    trip_count = int(trip_numbers.max()) + 1
    phase_size = min(max(trip_count // 10, MIN_PHASE_TRIPS), MAX_PHASE_TRIPS, max(trip_count // 2, 1))
    late_start = trip_count - phase_size
    phase_trips = series[(trip_numbers < phase_size) | (trip_numbers >= late_start)]

    # If the traffic model changes, the best routes are those after the last change.
    last_change = max((trip for trip, _ in list_traffic_changes(results.manifest) if trip < trip_count), default=0)
    scored_trips = series[series["best_time"].notna().to_numpy() & (trip_numbers >= last_change)]
    interval = MAX_BEST_ROUTE_INTERVAL
    if results.time_of_day:
        interval = min(results.time_of_day.bin_width, interval)
    positions = scored_trips["scheduled"].to_numpy() % DAY / interval
    bin_indices = np.rint(positions)
    order = np.lexsort((abs(positions - bin_indices), bin_indices))
    _, first_in_bin = np.unique(bin_indices[order], return_index=True)
    phases = (range(phase_size), range(late_start, trip_count))
    return _TripSelection(phases, phase_trips, scored_trips.iloc[order[first_in_bin]])


def _read_routes(directory: Path, trips: pd.DataFrame, network: Network) -> dict[TripKey, _TripRoutes]:
    """Read the routes of `trips`, with only one batch of the trip table in memory."""
    key_columns = _get_key_columns(trips)
    edge_ids = pa.array(network.edge_ids, pa.string())
    requested_keys = set(_list_trip_keys(trips))
    requested_values = {name: trips[name].unique() for name in ("pair", "seed", "trip")}
    routes = {}
    for batch in iterate_trip_batches(directory, [*key_columns, "route", "best_route"], encode_routes=True):
        # A vectorized filter removes most rows before the keys are compared one by one.
        is_candidate = np.all([np.isin(batch[name], values) for name, values in requested_values.items()], axis=0)
        candidates = batch.filter(is_candidate)
        candidate_keys = list(zip(*(candidates[name].to_pylist() for name in key_columns), strict=True))
        matches = candidates.filter(pa.array([key in requested_keys for key in candidate_keys], pa.bool_()))
        keys = [key for key in candidate_keys if key in requested_keys]
        driven_routes = _decode_routes(matches["route"], edge_ids)
        best_routes = _decode_routes(matches["best_route"], edge_ids)
        for key, driven_route, best_route in zip(keys, driven_routes, best_routes, strict=True):
            routes[key] = _TripRoutes(driven_route, best_route)
    return routes


def _decode_routes(column: pa.ListArray, edge_ids: pa.Array) -> list[Ints]:
    """Convert lists of edge ids to arrays of edge indices. A null becomes an empty array."""
    end_offsets = np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy())
    encoded = column.flatten().dictionary_encode()
    edges = pc.index_in(encoded.dictionary, edge_ids).take(encoded.indices).to_numpy()
    return np.split(edges, end_offsets)[:-1]


def _build_map(selection: _TripSelection, routes: dict[TripKey, _TripRoutes], network: Network) -> PairMap:
    trips = selection.phase_trips
    routes_by_agent: dict[str, tuple[list[Ints], list[Ints]]] = {}
    for key, agent, number in zip(_list_trip_keys(trips), trips["agent"].tolist(), trips["trip"].tolist(), strict=True):
        routes_by_phase = routes_by_agent.setdefault(agent, ([], []))
        for phase, phase_routes in zip(selection.phases, routes_by_phase, strict=True):
            if number in phase:
                phase_routes.append(np.unique(routes[key].driven))
    scored = selection.best_route_trips
    best_routes = [
        BestRoute(depart % DAY, best_time, routes[key].best)
        for key, depart, best_time in zip(
            _list_trip_keys(scored), scored["scheduled"], scored["best_time"], strict=True
        )
    ]
    first_trip = trips.iloc[0]
    return PairMap(
        pair=int(first_trip["pair"]),
        seed=int(first_trip["seed"]),
        endpoints=(network.edge_ids.index(first_trip["origin"]), network.edge_ids.index(first_trip["destination"])),
        phases=selection.phases,
        usages={agent: list(map(_compute_edge_usage, by_phase)) for agent, by_phase in routes_by_agent.items()},
        best_routes=best_routes,
    )


def _compute_edge_usage(routes: list[Ints]) -> EdgeUsage:
    edges, counts = np.unique(np.concatenate([np.empty(0, np.int64), *routes]), return_counts=True)
    return EdgeUsage(edges, counts / max(len(routes), 1))


def _get_key_columns(trips: pd.DataFrame) -> list[str]:
    return [name for name in KEY_COLUMNS if name in trips]


def _list_trip_keys(trips: pd.DataFrame) -> list[TripKey]:
    return list(zip(*(trips[name].tolist() for name in _get_key_columns(trips)), strict=True))
