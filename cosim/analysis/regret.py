"""Regret (thesis eq. 3.6) under a traffic model's true means."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from cosim.analysis.trip_records import TripRecord
from cosim.io.arrays import Floats, Ints
from cosim.network.graph import Network
from cosim.traffic.model import TrafficModel

SEARCH_BATCH_SIZE = 64  # trips whose best routes are searched in one pruned graph
PRUNING_TOLERANCE = 1  # seconds, for rounding errors


class Score(NamedTuple):
    """A trip's expected time and the optimum. Regret is their difference.

    Attributes:
        expected_time: Of the scored route, in seconds.
        best_time: Of the best route, in seconds.
        best_route: Edge indices.
        unrecorded_share: The share of `best_time` on edges without records, or None if there is no recording.
    """

    expected_time: float
    best_time: float
    best_route: Ints
    unrecorded_share: float | None


def score_trips(
    records: Sequence[TripRecord], network: Network, get_traffic: Callable[[TripRecord], TrafficModel | None]
) -> list[Score | None]:
    """Score each trip under the true means at its departure.

    Args:
        records: The trips.
        network: The road network.
        get_traffic: Returns the traffic model for a trip, or None if it has none.

    Returns:
        A score for each record, or None where there is no traffic model.
    """
    groups: defaultdict[tuple[TrafficModel, int, int], list[tuple[float, int]]] = defaultdict(list)
    for index, record in enumerate(records):
        traffic = get_traffic(record)
        if traffic:
            depart = record.trip.depart if record.depart is None else record.depart
            groups[traffic, record.trip.origin, record.trip.destination].append((depart, index))
    scores: list[Score | None] = [None] * len(records)
    for (traffic, origin, destination), departures in groups.items():
        for batch in batched(sorted(departures), SEARCH_BATCH_SIZE, strict=False):
            batch_means = [traffic.means(depart) for depart, _ in batch]
            best_routes = _find_best_routes(network, batch_means, origin, destination)
            for (_, index), means, best_route in zip(batch, batch_means, best_routes, strict=True):
                scores[index] = _score_route(records[index].scored_route, best_route, means, traffic)
    return scores


def _score_route(route: Ints, best_route: Ints, means: Floats, traffic: TrafficModel) -> Score:
    expected_time = float(means[route].sum())
    best_time = float(means[best_route].sum())
    if expected_time < best_time:  # a tie, broken by rounding or by the search's clipping of costs at zero
        best_route = route
        best_time = expected_time
    if traffic.unrecorded is None:
        return Score(expected_time, best_time, best_route, None)
    unrecorded_time = float(means[best_route] @ traffic.unrecorded[best_route])
    return Score(expected_time, best_time, best_route, unrecorded_time / (best_time or 1))


def _find_best_routes(network: Network, batch_means: list[Floats], origin: int, destination: int) -> list[Ints]:
    """Find the shortest path under each array of means.

    An edge is pruned if every route through it costs more, even under the batch's lowest means, than a known route
    does under any of them. No shortest path uses such an edge, so the result is exact.
    """
    lowest_means = batch_means[0].copy()
    for means in batch_means:
        np.minimum(lowest_means, means, out=lowest_means)
    known_route = network.shortest_path(batch_means[len(batch_means) // 2], origin, destination)
    upper_bound = max(means[known_route].sum() for means in batch_means) + PRUNING_TOLERANCE
    pruning_costs = np.where(network.cost_via(lowest_means, origin, destination) <= upper_bound, 0, np.inf)
    return [network.shortest_path(means + pruning_costs, origin, destination) for means in batch_means]
