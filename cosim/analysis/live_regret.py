"""Estimated regret of live trips: what each trip cost, less the best route that was open at the time."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cosim.analysis.blockages import add_blockages
from cosim.analysis.regret import Score
from cosim.analysis.trip_records import TripRecord
from cosim.network.graph import Network
from cosim.sumo.closures import Closures, get_opening_time
from cosim.traffic.model import TrafficModel
from cosim.traffic.observed import ObservedTrafficModel

type EdgeTime = Callable[[int, float], float]  # of an edge, for a vehicle that enters it at a time


def score_live_trips(
    records: Sequence[TripRecord], network: Network, traffic: TrafficModel | None, closures: Closures, stop: float
) -> list[Score | None]:
    """Score the trips of one simulation.

    Args:
        records: The trips.
        network: The network of the probes' vehicle class.
        traffic: The simulation's observed traffic, a recording's fit, or None if there is neither.
        closures: The closures that the scenario declares.
        stop: The end of the simulation, which also ends every closure.

    Returns:
        A score for each entry; None without `traffic`, or outside the hours that it covers.
    """
    if traffic is None:
        return [None] * len(records)
    if not isinstance(traffic, ObservedTrafficModel):  # which has the blockages in its edge times
        closures = add_blockages(closures, records, network)
    return _Scorer(network, traffic, closures, stop).score_trips(records)


@dataclass(frozen=True)
class _Scorer:
    network: Network
    traffic: TrafficModel
    closures: Closures
    stop: float

    def score_trips(self, records: Sequence[TripRecord]) -> list[Score | None]:
        """A trip that failed has at least the regret of any that arrived from the same departure."""
        departures: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for index, record in enumerate(records):
            if self.traffic.covers_time(record.trip.depart):
                departures[record.trip.pair, record.trip.round].append(index)
        scores: list[Score | None] = [None] * len(records)
        for indices in departures.values():
            arrived_indices = [index for index in indices if records[index].reached_destination]
            driven_routes = [_get_route(records[index]) for index in arrived_indices]
            unadjusted = {index: self._score_trip(records[index], driven_routes) for index in indices}
            min_failed_regret = max(
                (unadjusted[index].expected_time - unadjusted[index].best_time for index in arrived_indices),
                default=0.0,
            )
            for index, score in unadjusted.items():
                min_time = score.best_time + (0.0 if index in arrived_indices else min_failed_regret)
                scores[index] = score._replace(expected_time=max(score.expected_time, min_time))
        return scores

    def _score_trip(self, record: TripRecord, driven_routes: list[list[int]]) -> Score:
        """`driven_routes` reached the destination from the same departure, so they were open whatever was declared."""
        depart = record.trip.depart if record.depart is None else record.depart
        edge_time = self._build_edge_time(record, depart)
        route = _get_route(record)
        open_route = self._find_open_route(record, depart, edge_time)
        candidates = [*driven_routes, open_route] if open_route else driven_routes
        if record.reached_destination:
            candidates = [route, *candidates]  # first, so that it wins a tie
            expected_time = sum(self._list_times(route, depart, edge_time, {}))
            if record.ended and record.ended.status == "diverted":  # the chosen route could not be driven
                expected_time = max(expected_time, record.time_on_road or 0.0)
        else:
            expected_time = self._estimate_failed_time(record, depart, edge_time)
        timed_routes = [(self._list_times(candidate, depart, edge_time, {}), candidate) for candidate in candidates]
        if not timed_routes:  # every route was closed, so no choice was better
            return Score(expected_time, expected_time, np.array(route), None)
        times, best_route = min(timed_routes, key=lambda item: sum(item[0]))
        unrecorded = self.traffic.unrecorded
        share = None if unrecorded is None else float(times @ unrecorded[best_route]) / (sum(times) or 1)
        return Score(expected_time, sum(times), np.array(best_route), share)

    def _build_edge_time(self, record: TripRecord, depart: float) -> EdgeTime:
        """A recording is read at the departure, as in a replay. Observed traffic is read on entering each edge."""
        traffic = self.traffic
        if not isinstance(traffic, ObservedTrafficModel):
            means = traffic.means(depart).tolist()
            return lambda edge, _: means[edge]
        # The probe's real entry times decide on which side of a change point it drove, whichever route is valued.
        entered = {edge: time for edge, time, _, _ in record.list_traversals()}
        return lambda edge, time: traffic.get_edge_time(edge, entered.get(edge, time))

    def _estimate_failed_time(self, record: TripRecord, depart: float, edge_time: EdgeTime) -> float:
        """The chosen route with its waits for closed edges; at least the time spent plus the rest of that route."""
        route = _get_route(record)
        times = self._list_times(route, depart, edge_time, self.closures)
        traversals = record.list_traversals()
        visited_edges = {edge for edge, _, _, _ in traversals}
        remaining_time = sum(time for edge, time in zip(route, times, strict=True) if edge not in visited_edges)
        spent_time = sum(duration for _, _, duration, _ in traversals)
        return max(sum(times), spent_time + remaining_time, record.time_on_road or 0.0)

    def _list_times(self, route: list[int], depart: float, edge_time: EdgeTime, closures: Closures) -> list[float]:
        times = []
        now = depart
        for edge in route:
            wait = max(min(get_opening_time(closures, edge, now), self.stop) - now, 0.0)
            times.append(wait + edge_time(edge, now + wait))
            now += times[-1]
        return times

    def _find_open_route(self, record: TripRecord, depart: float, edge_time: EdgeTime) -> list[int] | None:
        """Time-dependent Dijkstra search. It avoids edges that are closed at the departure or on reaching them."""
        origin = record.trip.origin
        destination = record.trip.destination
        closed_at_departure = {edge for edge in self.closures if get_opening_time(self.closures, edge, depart) > depart}
        predecessors = {origin: origin}
        heap = [(depart + edge_time(origin, depart), origin)]
        while heap and destination not in predecessors:
            now, edge = heapq.heappop(heap)
            for successor in self._successors[edge]:
                if successor in predecessors or successor in closed_at_departure:
                    continue
                if get_opening_time(self.closures, successor, now) == now:
                    predecessors[successor] = edge
                    heapq.heappush(heap, (now + edge_time(successor, now), successor))
        if destination not in predecessors:
            return None
        route = [destination]
        while route[-1] != origin:
            route.append(predecessors[route[-1]])
        return route[::-1]

    @cached_property
    def _successors(self) -> list[list[int]]:
        successors: list[list[int]] = [[] for _ in range(len(self.network))]
        for source, target in self.network.turns.tolist():
            successors[source].append(target)
        return successors


def _get_route(record: TripRecord) -> list[int]:
    """The route that was driven if it reached the destination, and otherwise the chosen one."""
    route: list[int] = (
        record.ended.route if record.ended and record.reached_destination else record.scored_route
    ).tolist()
    return route
