"""The generated town: a grid whose avenues have the shortest free-flow times, but also the signals and the traffic."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lxml import etree

from cosim.io import cache, files
from cosim.io.clock import DAY
from cosim.network.graph import Network
from cosim.sumo import binaries

CACHE_VERSION = 3

type Elements = list[tuple[str, dict[str, object]]]  # the tag and the attributes of each


class RoadType(NamedTuple):
    """The attributes that the edges of one kind of road share."""

    speed: float  # m/s
    priority: int


AVENUE = RoadType(16.7, 3)
RING_ROAD = RoadType(12.5, 2)
STREET = RoadType(11.1, 1)


@dataclass(frozen=True)
class TownConfig:
    """The parameters of the town. The field names are the keys of `town.toml`."""

    seed: int
    size: int  # junctions on each side
    block: float  # metres between junctions
    avenues: list[int]  # the indices of the rows and columns that are avenues
    cycle: int  # seconds of a signal's cycle
    trips: int  # in a day
    rush_hours: list[float]  # the hour of each peak of demand


def generate_town(town: TownConfig) -> Path:
    """Generate the town's network, routes and configuration, unless they are already in the cache.

    Args:
        town: The parameters.

    Returns:
        The path of the `.sumocfg` file.
    """
    key = files.compute_digest("town", CACHE_VERSION, town)
    return cache.get_or_build("town", key, lambda directory: _write_scenario(town, directory)) / "town.sumocfg"


def _write_scenario(town: TownConfig, directory: Path) -> None:
    rng = np.random.default_rng(town.seed)
    _write_nodes_and_edges(town, directory, rng)
    binaries.run_program(
        "netconvert",
        [
            *("--node-files", directory / "town.nod.xml", "--edge-files", directory / "town.edg.xml"),
            *("--tls.cycle.time", str(town.cycle), "--no-turnarounds", "--output-file", directory / "town.net.xml"),
        ],
    )
    network = Network.read(directory / "town.net.xml")
    _write_xml(directory / "town.rou.xml", "routes", _generate_demand(town, network, rng))
    options = {"net-file": "town.net.xml", "route-files": "town.rou.xml", "end": DAY, "ignore-junction-blocker": 20}
    options |= {"device.rerouting.adaptation-interval": 10, "device.rerouting.adaptation-steps": 30}  # for sumo-router
    elements: Elements = [(name, {"value": value}) for name, value in options.items()]
    _write_xml(directory / "town.sumocfg", "configuration", elements)


def _write_nodes_and_edges(town: TownConfig, directory: Path, rng: np.random.Generator) -> None:
    cells = product(range(town.size), repeat=2)
    positions = {cell: (np.array(cell) + rng.uniform(-0.15, 0.15, 2)) * town.block for cell in cells}
    node_ids = {(x, y): f"{chr(ord('A') + x)}{y}" for x, y in positions}
    nodes: Elements = []
    edges: Elements = []
    for (x, y), position in positions.items():
        node_id = node_ids[x, y]
        is_interior = 0 < x < town.size - 1 and 0 < y < town.size - 1
        node_type = "traffic_light" if is_interior and (x in town.avenues or y in town.avenues) else "priority"
        coordinates = {"x": round(position[0], 1), "y": round(position[1], 1)}
        nodes.append(("node", {"id": node_id, **coordinates, "type": node_type}))
        for neighbor, line_index in (((x + 1, y), y), ((x - 1, y), y), ((x, y + 1), x), ((x, y - 1), x)):
            if neighbor in positions:
                ends = {"from": node_id, "to": node_ids[neighbor]}
                road_type = _get_road_type(town, line_index)._asdict()
                edges.append(("edge", {"id": node_id + node_ids[neighbor], **ends, **road_type}))
    _write_xml(directory / "town.nod.xml", "nodes", nodes)
    _write_xml(directory / "town.edg.xml", "edges", edges)


def _get_road_type(town: TownConfig, line_index: int) -> RoadType:
    if line_index in town.avenues:
        return AVENUE
    return RING_ROAD if line_index in (0, town.size - 1) else STREET


def _generate_demand(town: TownConfig, network: Network, rng: np.random.Generator) -> Elements:
    """Generate trips toward the center before noon and away from it after, routed on perturbed free-flow times."""
    hours = np.arange(DAY) / 3600
    rate = 0.02 + 0.2 * np.exp(-(((hours - 13) / 7.5) ** 6))
    rate += sum(np.exp(-0.5 * ((hours - peak) / 0.6) ** 2) for peak in town.rush_hours)
    departures = np.sort(rng.choice(len(hours), town.trips, p=rate / rate.sum()))
    offsets = (network.middles - network.middles.mean(axis=0)) / (1.5 * town.block)
    attraction = 0.15 + np.exp(-(offsets**2).sum(axis=1))
    home_edges = rng.choice(len(network), town.trips)
    work_edges = rng.choice(len(network), town.trips, p=attraction / attraction.sum())
    elements: Elements = []
    for index, (depart, home_edge, work_edge) in enumerate(zip(departures, home_edges, work_edges, strict=True)):
        costs = network.free_flow * rng.lognormal(0, 0.25, len(network))
        ends = (home_edge, work_edge) if depart < DAY / 2 else (work_edge, home_edge)
        route = network.shortest_path(costs, *ends)
        elements.append(("route", {"id": index, "edges": " ".join(network.edge_ids[edge] for edge in route)}))
        elements.append(("vehicle", {"id": index, "route": index, "depart": depart, "departSpeed": "max"}))
    return elements


def _write_xml(path: Path, root_tag: str, elements: Elements) -> None:
    root = etree.Element(root_tag)
    for tag, attributes in elements:
        etree.SubElement(root, tag, {name: str(value) for name, value in attributes.items()})
    path.write_bytes(etree.tostring(root, pretty_print=True))
