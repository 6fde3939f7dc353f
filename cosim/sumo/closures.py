"""The road closures that a scenario's rerouters declare."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cosim.io import xml
from cosim.io.clock import parse_sumo_time
from cosim.network.graph import Network

type Closures = dict[int, list[tuple[float, float]]]  # by edge index, the sorted intervals (begin, end)


def read_closures(additional_files: Iterable[Path], network: Network) -> Closures:
    """Read when each edge is closed to the network's vehicle class, as a whole or on all of its lanes.

    Args:
        additional_files: The scenario's additional files. Their includes are followed.
        network: The network of the probes' vehicle class.

    Returns:
        The intervals of each edge that is ever closed.
    """
    closures: Closures = defaultdict(list)
    lane_counts = network.feature("lanes")
    for path in additional_files:
        for interval in xml.iterate_elements(path, "interval", includes=True):
            edge_ids = set(_list_closed_ids(interval, "closingReroute", network.vclass))
            lane_ids = set(_list_closed_ids(interval, "closingLaneReroute", network.vclass))
            lane_edges = [lane_id.rpartition("_")[0] for lane_id in lane_ids]
            for edge_id in network.index.keys() & {*edge_ids, *lane_edges}:
                edge = network.index[edge_id]
                if edge_id in edge_ids or lane_edges.count(edge_id) >= lane_counts[edge]:
                    end = parse_sumo_time(interval.get("end")) if "end" in interval.attrib else math.inf
                    closures[edge].append((parse_sumo_time(interval.get("begin", "0")), end))
    return {edge: sorted(intervals) for edge, intervals in closures.items()}


def get_opening_time(closures: Closures, edge: int, time: float) -> float:
    """Get the first time at which an edge is open.

    Args:
        closures: The result of `read_closures`.
        edge: The edge's index.
        time: The earliest time to consider.

    Returns:
        `time`, or the end of the consecutive closures that contain it.
    """
    for begin, end in closures.get(edge, ()):
        if begin <= time < end:
            time = end
    return time


def _list_closed_ids(interval: xml.Element, tag: str, vclass: str) -> list[str]:
    return [closing.get("id") for closing in interval.iterfind(tag) if _is_closed_to(closing, vclass)]


def _is_closed_to(closing: xml.Element, vclass: str) -> bool:
    if closing.get("allow"):
        return {vclass, "all"}.isdisjoint(closing.get("allow").split())
    return not {vclass, "all"}.isdisjoint((closing.get("disallow") or "all").split())
