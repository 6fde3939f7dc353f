"""Parsing of SUMO's `.net.xml` into the fields of a `Network`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from cosim.errors import UserError
from cosim.io import xml
from cosim.network import signals
from cosim.network.limits import MAX_EDGES
from cosim.network.vclasses import normalize_vclass

MIN_SPEED = 0.001  # m/s, so that a class speed of 0 gives a finite time
STOP_STATES = "sw"  # SUMO's link states for a stop sign and an all-way stop
YIELD_STATES = "m=swZ"  # those, and the minor, equal and zipper states
NETWORK_TAGS = ("location", "type", "edge", "junction", "connection", *signals.TAGS)


@dataclass
class _EdgeData:
    from_junction: str
    to_junction: str
    lane_indices: set[str]  # of the lanes that the class may use
    speed: float  # of its fastest lane, without class restrictions
    edge_type: str
    length: float
    priority: float
    shape: str
    link_states: list[str] = field(default_factory=list)  # of the unsignalized links that leave it
    signal_links: list[tuple[str, int]] = field(default_factory=list)  # signal id and link index


def parse_network(path: Path, additional: Sequence[Path], vclass: str, signals_off: bool) -> dict[str, Any]:
    """Parse a network for one vehicle class.

    Args:
        path: The network file.
        additional: SUMO's additional files, in the order in which it loads them.
        vclass: The vehicle class whose permissions and speed limits apply.
        signals_off: Whether to ignore all signal programs.

    Returns:
        The arguments of `Network`, and `unrestricted_free_flow`: the free-flow times without class speeds.
    """
    _check_edge_count(path)
    try:
        return _parse_files(path, additional, normalize_vclass(vclass), signals_off)
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise UserError(
            f"{path} is not a complete SUMO network ({type(error).__name__}: {error}). Build it with netconvert."
        ) from error


def _check_edge_count(path: Path) -> None:
    """Count the edges in the raw bytes, since parsing too many would take a minute. They precede the junctions."""
    edge_count = 0
    with xml.open_file(path) as file, suppress(*xml.GZIP_ERRORS):  # the parser reports those
        for chunk in iter(lambda: file.read(1 << 20), b""):
            edge_section, junction_start, _ = chunk.partition(b"<junction ")
            edge_count += edge_section.count(b' from="')  # internal edges have no `from`
            if edge_count > MAX_EDGES:
                raise UserError(f"{path} has more than {MAX_EDGES:,} edges. Extract a part with netconvert.")
            if junction_start:
                return


def _parse_files(path: Path, additional: Sequence[Path], vclass: str, signals_off: bool) -> dict[str, Any]:
    edges: dict[str, _EdgeData] = {}
    junctions: dict[str, tuple[float, float]] = {}
    programs = signals.SignalPrograms()
    class_speeds: dict[str, float] = {}  # by edge type
    closed_ids: list[str] = []
    closed_internal_lanes: set[str] = set()
    turns: set[tuple[str, str]] = set()
    location: dict[str, str] = {}
    for element in xml.iterate_elements(path, *NETWORK_TAGS, includes=True):
        attributes = element.attrib
        match element.tag:
            case "location":
                location = dict(attributes)
            case "type":
                class_speeds |= _read_class_speed(element, vclass)
            case "edge" if attributes.get("function") == "connector":  # a traffic zone's access, not a road
                closed_ids.append(attributes["id"])
            case "edge" if attributes.get("function", "normal") != "normal":
                lanes = element.iterchildren("lane")
                closed_internal_lanes |= {lane.get("id") for lane in lanes if not _is_allowed(lane, vclass)}
            case "edge":
                edge = _read_edge(element, vclass)
                if edge is None:
                    closed_ids.append(attributes["id"])
                else:
                    edges[attributes["id"]] = edge
            case tag if tag in signals.TAGS:
                programs.add_element(element)
            case "junction":
                junctions[attributes["id"]] = (float(attributes["x"]), float(attributes["y"]))
            case "connection" if _is_connection_open(element, edges, closed_internal_lanes, vclass):
                turns.add((attributes["from"], attributes["to"]))
                _add_link(edges[attributes["from"]], element)
    if not edges:
        raise UserError(f"{path} has no edge that the vehicle class {vclass!r} may drive. Is it a SUMO network?")
    for additional_path in additional:
        for element in xml.iterate_elements(additional_path, "type", *signals.TAGS, includes=True):
            if element.tag == "type":
                class_speeds |= _read_class_speed(element, vclass)
            else:
                programs.add_element(element)
    if signals_off:
        programs = signals.SignalPrograms()

    index = {edge_id: number for number, edge_id in enumerate(edges)}
    shapes = [[point.split(",")[:2] for point in edge.shape.split()] for edge in edges.values()]
    projection = location.get("projParameter", "!")
    return {
        "edge_ids": tuple(edges),
        "turns": np.array(sorted((index[start], index[end]) for start, end in turns), np.int64).reshape(-1, 2),
        "attributes": np.array([_compute_features(edge, junctions, programs, class_speeds) for edge in edges.values()]),
        "unrestricted_free_flow": np.array([edge.length / edge.speed for edge in edges.values()]),
        "shape_points": np.array([point for shape in shapes for point in shape], np.float64),
        "shape_starts": np.cumsum([0, *map(len, shapes)]),
        "closed_ids": tuple(closed_ids),
        "vclass": vclass,
        "projection": projection if len(projection) > 1 else "",  # "!", "-" and "." are not PROJ strings
        "offset": tuple(map(float, location.get("netOffset", "0,0").split(",")[:2])),
    }


def _is_connection_open(
    connection: xml.Element, edges: dict[str, _EdgeData], closed_internal_lanes: set[str], vclass: str
) -> bool:
    attributes = connection.attrib
    from_edge = edges.get(attributes["from"])
    if from_edge is None:
        return False
    to_edge = edges.get(attributes["to"])
    return (
        to_edge is not None
        and attributes["fromLane"] in from_edge.lane_indices
        and attributes["toLane"] in to_edge.lane_indices
        and _is_allowed(connection, vclass)
        and attributes.get("via") not in closed_internal_lanes
    )


def _add_link(edge: _EdgeData, connection: xml.Element) -> None:
    attributes = connection.attrib
    if "tl" in attributes and int(attributes["linkIndex"]) >= 0:
        edge.signal_links.append((attributes["tl"], int(attributes["linkIndex"])))
    elif attributes["dir"] not in "tT":  # a U-turn always yields, even on a main road
        edge.link_states.append(attributes["state"])


def _is_allowed(element: xml.Element, vclass: str) -> bool:
    if vclass == "ignoring":
        return True
    allowed_classes = element.get("allow")
    if allowed_classes:
        return _contains_vclass(allowed_classes, vclass)
    return not _contains_vclass(element.get("disallow", ""), vclass)


@cache
def _contains_vclass(classes: str, vclass: str) -> bool:
    return not {vclass, "all"}.isdisjoint(map(normalize_vclass, classes.split()))


def _read_class_speed(edge_type: xml.Element, vclass: str) -> dict[str, float]:
    """A `<restriction>` replaces the speed limit of every lane of that edge type, even by a higher one."""
    return {
        edge_type.get("id"): float(restriction.get("speed"))
        for restriction in edge_type.iterchildren("restriction")
        if normalize_vclass(restriction.get("vClass")) == vclass
    }


def _read_edge(edge: xml.Element, vclass: str) -> _EdgeData | None:
    lanes = [
        lane.attrib for lane in edge.iterchildren("lane") if _is_allowed(lane, vclass) and float(lane.get("speed")) > 0
    ]
    if not lanes:
        return None
    return _EdgeData(
        from_junction=edge.attrib["from"],
        to_junction=edge.attrib["to"],
        lane_indices={lane["index"] for lane in lanes},
        speed=max(float(lane["speed"]) for lane in lanes),
        edge_type=edge.get("type", ""),
        length=float(lanes[0]["length"]),
        priority=float(edge.get("priority", -1)),
        shape=lanes[len(lanes) // 2]["shape"],
    )


def _compute_features(
    edge: _EdgeData,
    junctions: dict[str, tuple[float, float]],
    programs: signals.SignalPrograms,
    class_speeds: dict[str, float],
) -> list[float]:
    """Compute an edge's row, in the order of `Network.feature_names`."""
    link_waits = (programs.get_wait(signal, link) for signal, link in edge.signal_links)
    waits = [wait for wait in link_waits if wait is not None]
    speed = max(class_speeds.get(edge.edge_type, edge.speed), MIN_SPEED)
    has_stop = bool(waits) or any(state in STOP_STATES for state in edge.link_states)
    must_yield = bool(edge.link_states) and not waits and all(state in YIELD_STATES for state in edge.link_states)
    return [
        *junctions[edge.from_junction],
        *junctions[edge.to_junction],
        speed,
        edge.length,
        has_stop,
        0.0,  # time_of_day
        edge.length / speed,
        len(edge.lane_indices),
        edge.priority,
        must_yield,
        fmean(waits or [0.0]),
    ]
