"""Aligning a vehicle's `exitTimes` with its `edges`.

`edges` is the whole route. `exitTimes` starts at the edge where the vehicle appeared, and is padded with -1.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from cosim.io import xml
from cosim.io.clock import parse_sumo_time
lazy from cosim.sumo.traffic_log import Departure

type Span = tuple[float, float]  # start and end time


@dataclass(slots=True)
class Trajectory:
    """One `<vehicle>` element. After `align`, `exit_times[i]` belongs to `edges[i]`."""

    vehicle_id: str
    type_id: str
    depart: float
    arrival: float | None
    edges: list[str]  # up to the arrival edge
    exit_times: list[float]
    depart_index: int  # from `departEdge`
    stops: list[Span]
    has_internal_edges: bool
    route_lengths: list[tuple[float, int]]  # for each route in turn: when it was replaced, and its number of edges
    truncated: bool = False  # the last exit time is when observation ended, with the vehicle still on that edge

    @classmethod
    def parse(cls, vehicle: xml.Element) -> Self:
        """Read a `<vehicle>` element of vehroute output.

        Args:
            vehicle: The element.

        Returns:
            The trajectory before alignment. It has no edges if the element has no exit times.
        """
        route = vehicle.find(".//route[@exitTimes]")  # only the last of a vehicle's routes has them
        edge_text = "" if route is None else route.get("edges")
        time_text = "" if route is None else route.get("exitTimes")
        times = time_text.split()
        if time_text.endswith("-1"):
            del times[times.index("-1") :]
        edges = edge_text.split()
        replaced_routes = () if route is None else route.itersiblings("route", preceding=True)
        route_lengths = [
            (parse_sumo_time(old.get("replacedAtTime", "0")), old.get("edges").count(" ") + 1)
            for old in replaced_routes
        ][::-1]
        route_lengths.append((math.inf, len(edges)))
        has_internal_edges = " :" in edge_text
        indices = [i for i, edge in enumerate(edges) if edge[0] != ":"] if has_internal_edges else range(len(edges))
        if edges and "arrivalEdge" in vehicle.attrib:
            del edges[indices[min(int(vehicle.get("arrivalEdge")), len(indices) - 1)] + 1 :]
        depart = vehicle.get("depart", "0")
        arrival = vehicle.get("arrival")
        return cls(
            vehicle_id=vehicle.get("id", ""),
            type_id=vehicle.get("type", "DEFAULT_VEHTYPE").partition("@")[0],  # TYPE@VEHICLE is a private copy
            depart=0.0 if depart[0].isalpha() else parse_sumo_time(depart),  # such as "triggered"
            arrival=None if arrival is None else parse_sumo_time(arrival),
            edges=edges,
            exit_times=list(map(parse_sumo_time if ":" in time_text else float, times)),
            depart_index=indices[min(int(vehicle.get("departEdge", 0)), len(indices) - 1)] if edges else 0,
            stops=[_parse_stop(stop) for stop in vehicle.iterfind("stop") if stop.get("started") != "-1"],
            has_internal_edges=has_internal_edges,
            route_lengths=route_lengths,
        )

    @property
    def is_complete(self) -> bool:
        """Whether it has an exit time for every edge from `departEdge` on, which leaves only one alignment."""
        return self.depart_index + len(self.exit_times) == len(self.edges)

    def find_first_index(self, departure: Departure) -> int | None:
        """Find the edge of the first exit time. An exit time that is really a junction's is removed.

        Args:
            departure: Where SUMO reported the vehicle when it appeared.

        Returns:
            An index into `edges`, or None if the route contradicts `departure`.
        """
        # Counted from the route's end: SUMO's route index restarts when a rerouter replaces the whole route.
        length = next(length for replaced_at, length in self.route_lengths if replaced_at >= departure.time)
        index = length - departure.remaining_count
        if index < 0 or self.edges[index : index + 1] != [departure.edge]:
            return None
        if not departure.from_state:
            return index
        # A state holds earlier exit times only if the run that saved it wrote them.
        earlier_count = bisect_left(self.exit_times, departure.time)
        if departure.on_junction and not earlier_count:
            del self.exit_times[:1]
        return index + departure.on_junction - earlier_count

    def align(self, first_index: int, end_time: float) -> bool:
        """Drop the edges before the first one driven, and give an edge that was never left its lower bound.

        Args:
            first_index: The index in `edges` of the first exit time.
            end_time: When the simulation ended.

        Returns:
            Whether the alignment is certain. If not, the trajectory must not be used.
        """
        if first_index < 0 or not self.edges or first_index + len(self.exit_times) > len(self.edges):
            return False
        if self.stops and any(a == b for a, b in pairwise(self.edges)):  # a jump within an edge has no exit time
            return False
        del self.edges[:first_index]
        times = self.exit_times
        if self.has_internal_edges:
            if len(times) < len(self.edges):  # a teleport or a lane change alters the number of internal edges
                return False
            self.exit_times = [time for edge, time in zip(self.edges, times, strict=True) if edge[0] != ":"]
            self.edges = [edge for edge in self.edges if edge[0] != ":"]
        elif len(times) < len(self.edges):
            if self.arrival is None or not times:  # otherwise the last exit time is that of its removal
                times.append(max([end_time, *times[-1:]]))
            self.truncated = len(times) < 2 or times[-1] > times[-2]
            if not self.truncated:  # removed as it entered the edge, which says nothing about that edge
                times.pop()
        return True


def _parse_stop(stop: xml.Element) -> Span:
    ended = parse_sumo_time(stop.get("ended", "-1"))
    return parse_sumo_time(stop.get("started")), ended if ended >= 0 else math.inf
