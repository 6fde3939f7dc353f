"""Origin-destination pairs: named by the user, read from a table, or drawn at random."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pyproj
lazy from scipy.sparse import coo_array, csgraph

from cosim.errors import UserError, suggest_names
from cosim.io import csv_tables, files
from cosim.network.graph import Network
from cosim.network.limits import MAX_PAIRS

MAX_SNAP_DISTANCE = 1000.0  # meters from a lon,lat location to its edge
MIN_END_LENGTH = 15.0  # meters: the ends of a drawn pair are long enough for a car


class Pair(NamedTuple):
    """An origin and a destination, as edge indices."""

    number: int
    origin: int
    destination: int
    drawn_origin: int | None = None  # set if a live run moved `origin` out of a queue


def resolve_edge_index(network: Network, location: str) -> int:
    """Find the edge at a location, or raise `UserError`.

    Args:
        network: The network.
        location: An edge id, or `lon,lat`.

    Returns:
        The index of the edge with that id, or of the nearest edge.
    """
    if location in network.index:
        return network.index[location]
    if location in network.closed_ids:
        raise UserError(f"Edge {location!r} is closed to the vehicle class {network.vclass!r}. Choose another.")
    match = re.fullmatch(r"\s*(-?\d+(?:\.\d*)?)\s*,\s*(-?\d+(?:\.\d*)?)\s*", location)
    if not match:
        hint = suggest_names(location, network.edge_ids)
        raise UserError(f"The network has no edge {location!r}. {hint if len(hint) < 200 else 'Check the id.'}")
    if not network.projection:
        raise UserError(f"The network has no projection, so {location!r} cannot be located in it. Give an edge id.")
    point = np.add(pyproj.Proj(network.projection)(float(match[1]), float(match[2])), network.offset)
    segment_starts = network.shape_points[:-1]
    segments = np.diff(network.shape_points, axis=0)
    with np.errstate(invalid="ignore"):  # PROJ returns infinity for invalid coordinates
        fractions = ((point - segment_starts) * segments).sum(axis=1) / np.maximum((segments**2).sum(axis=1), 1e-9)
        distances = np.hypot(*(segment_starts + fractions.clip(0, 1)[:, None] * segments - point).T)
    distances[network.shape_starts[1:-1] - 1] = np.inf  # the segments from one edge's end to the next one's start
    if not distances.min() <= MAX_SNAP_DISTANCE:
        raise UserError(f"No edge is within {MAX_SNAP_DISTANCE:.0f} m of {location!r}. The order is lon,lat.")
    return int(np.searchsorted(network.shape_starts, distances.argmin(), side="right")) - 1


def create_pair(network: Network, number: int, origin: str, destination: str) -> Pair:
    """Create a pair of two different, connected edges, or raise `UserError`.

    Args:
        network: The network.
        number: The pair's number in the run.
        origin: An edge id, or `lon,lat`.
        destination: An edge id, or `lon,lat`.

    Returns:
        The pair.
    """
    pair = Pair(number, resolve_edge_index(network, origin), resolve_edge_index(network, destination))
    if pair.origin == pair.destination:
        raise UserError(f"{origin!r} and {destination!r} are the same edge. Choose two different ones.")
    if not network.reachable(pair.origin)[pair.destination]:
        raise UserError(
            f"No route for the vehicle class {network.vclass!r} leads from {origin!r} to {destination!r}. "
            "Choose edges that are connected."
        )
    return pair


def read_pairs(network: Network, path: Path) -> list[Pair]:
    """Read a pairs file.

    Args:
        network: The network.
        path: A CSV file with the columns `origin` and `destination`.

    Returns:
        The pairs, numbered in the order of the rows.
    """
    table = csv_tables.read_csv(files.require_file(path, "pairs file"), ("origin", "destination"))
    if "depart" in table.attrs["header"]:
        raise UserError(
            f"{path} has a column depart, but a pair has no departure time of its own. "
            "Remove the column; in a live run, `begin` and `every` set the departures."
        )
    if len(table) > MAX_PAIRS:
        raise UserError(f"{path} lists {len(table):,} pairs; the limit is {MAX_PAIRS:,}. Keep a sample of them.")
    pairs: list[Pair] = []
    for line, origin, destination in table.itertuples():
        try:
            pairs.append(
                create_pair(network, len(pairs), _unescape_cell(network, origin), _unescape_cell(network, destination))
            )
        except UserError as error:
            raise UserError(f"{path}, line {line}: {error}") from None
    if not pairs:
        raise UserError(f"{path} lists no pair. Add a row below the header.")
    return pairs


def draw_pairs(network: Network, count: int, seed: int) -> list[Pair]:
    """Draw distinct, connected pairs. Each destination is among the farthest third of the edges from its origin.

    Args:
        network: The network.
        count: The number of pairs. A larger count extends the same list.
        seed: The random seed.

    Returns:
        The pairs.
    """
    adjacency = coo_array((np.ones(len(network.turns)), tuple(network.turns.T)), shape=(len(network), len(network)))
    component_labels = csgraph.connected_components(adjacency, connection="strong")[1]
    in_main_component = component_labels == np.bincount(component_labels).argmax()
    if in_main_component.mean() < 0.25:  # mostly one-way corridors, with no dominant component
        in_main_component[:] = True
    is_long = network.feature("length") >= MIN_END_LENGTH
    is_preferred = in_main_component & is_long
    if is_preferred.sum() <= 1:
        is_preferred = in_main_component
    # Each stage has its candidate ends, and the fraction of them that an origin must reach. Later stages serve
    # networks without a large strongly connected component, such as those without U-turns.
    stages = [(is_preferred, 0.5), (is_long, 0.25), (is_long, 0.0), (np.ones_like(is_long), 0.0)]
    drawn: dict[tuple[int, int], None] = {}  # an ordered set
    for is_candidate, min_fraction in stages:
        candidates = np.flatnonzero(is_candidate)
        rng = np.random.default_rng(seed)
        for _ in range(50 * count + 200 if len(candidates) else 0):
            origin = int(rng.choice(candidates))
            destinations = candidates[network.reachable(origin)[candidates] & (candidates != origin)]
            if len(destinations) >= max(min_fraction * len(candidates), 1):
                distances = np.hypot(*(network.middles[destinations] - network.middles[origin]).T)
                destination = int(rng.choice(destinations[distances >= np.quantile(distances, 2 / 3)]))
                drawn[origin, destination] = None
            if len(drawn) == count:
                return [Pair(number, *ends) for number, ends in enumerate(drawn)]
    raise UserError(
        f"Only {len(drawn)} long, connected pairs could be drawn on this network, not {count}. "
        "Lower `pairs`, set it to a pairs file, or give `origin` and `destination`."
    )


def _unescape_cell(network: Network, cell: str) -> str:
    """Remove the apostrophe with which spreadsheets, and cosim's own tables, mark an id such as -12 as text."""
    return cell if cell in network.index else cell.removeprefix("'")
