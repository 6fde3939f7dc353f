"""Compiled shortest paths on the graph whose nodes are edges and whose links are turns.

The functions fill arrays that the caller allocates, and return only scalars. To return an array, numba calls back into
Python, where a pending `KeyboardInterrupt` would be lost or become a `SystemError`.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from cosim.io.arrays import Floats, Ints

type Indices = NDArray[np.uint32]  # unsigned, so that the compiled code needs no test for negative indices

# Costs are clipped to this range: the search needs positive ones, and an infinite one must still leave a route.
MIN_COST = 1e-6
MAX_COST = 1e9


@numba.njit(cache=True)
def fill_route(starts: Indices, targets: Indices, costs: Floats, origin: int, destination: int, route: Ints) -> int:
    """Find the cheapest route.

    Args:
        starts: For each edge, the index in `targets` of its first turn; then the number of turns.
        targets: The edge that each turn leads to.
        costs: Each edge's cost.
        origin: The first edge.
        destination: The last edge.
        route: An array as long as `costs`, which receives the route at its end.

    Returns:
        The number of edges in the route, or 0 if there is none.
    """
    predecessors = _run_dijkstra(starts, targets, costs, origin, destination)[0]
    if predecessors[destination] < 0:
        return 0
    edge_count = 1
    edge = destination
    route[-1] = edge
    while edge != origin:
        edge = predecessors[edge]
        edge_count += 1
        route[-edge_count] = edge
    return edge_count


@numba.njit(cache=True)
def fill_distances(starts: Indices, targets: Indices, costs: Floats, origin: int, distances: Floats) -> None:
    """Compute the cost of reaching every edge.

    Args:
        starts: See `fill_route`.
        targets: See `fill_route`.
        costs: Each edge's cost.
        origin: The first edge.
        distances: Receives the cost of the edges strictly between `origin` and each edge. It is infinite for an
            unreachable edge and for `origin` itself.
    """
    result = _run_dijkstra(starts, targets, costs, origin, -1)[1]
    for edge in range(len(result)):
        distances[edge] = result[edge]


@numba.njit(cache=True)
def find_illegal_turn(starts: Indices, targets: Indices, route: Ints) -> int:
    """Find the first turn of a route that is not in the graph.

    Args:
        starts: See `fill_route`.
        targets: See `fill_route`.
        route: Edge indices.

    Returns:
        The index in `route` of the edge before that turn, or -1 if all turns are legal.
    """
    for index in range(len(route) - 1):
        is_legal = False
        for turn in range(starts[route[index]], starts[route[index] + 1]):
            is_legal |= targets[turn] == route[index + 1]
        if not is_legal:
            return index
    return -1


@numba.njit(cache=True)
def _run_dijkstra(
    starts: Indices, targets: Indices, costs: Floats, origin: int, destination: int
) -> tuple[Ints, Floats]:
    """Return each edge's predecessor (or -1) and distance from `origin`. Call it only from compiled code.

    It stops on reaching `destination`. Costs belong to edges, not turns, so the first visit to an edge is already the
    cheapest, and the binary heap never has to decrease a key.
    """
    predecessors = np.full(len(costs), -1, np.int64)
    distances = np.full(len(costs), np.inf)
    heap_keys = np.empty(len(costs) + 1)
    heap_edges = np.empty(len(costs) + 1, np.uint32)
    one = np.uint64(1)
    predecessors[origin] = origin
    heap_keys[1] = 0.0
    heap_edges[1] = origin
    heap_size = one
    while heap_size and origin != destination:
        distance = heap_keys[1]
        edge = heap_edges[1]
        last_key = heap_keys[heap_size]
        last_edge = heap_edges[heap_size]
        heap_keys[heap_size] = np.inf
        heap_size -= one
        slot = one
        while slot + slot <= heap_size:
            child = slot + slot + np.uint64(heap_keys[slot + slot + one] < heap_keys[slot + slot])
            child_key = heap_keys[child]
            if last_key <= child_key:
                break
            heap_edges[slot] = heap_edges[child]
            heap_keys[slot] = child_key
            slot = child
        heap_keys[slot] = last_key
        heap_edges[slot] = last_edge
        for turn in range(starts[edge], starts[edge + one]):
            successor = targets[turn]
            if predecessors[successor] >= 0:
                continue
            predecessors[successor] = edge
            distances[successor] = distance
            if successor == destination:
                return predecessors, distances
            has_unvisited_successor = False  # most edges end at a junction that has been expanded already
            for next_turn in range(starts[successor], starts[successor + one]):
                has_unvisited_successor |= predecessors[targets[next_turn]] < 0
            if has_unvisited_successor:
                key = distance + min(max(costs[successor], MIN_COST), MAX_COST)
                heap_size += one
                slot = heap_size
                while slot > one and key < heap_keys[slot >> one]:
                    heap_keys[slot] = heap_keys[slot >> one]
                    heap_edges[slot] = heap_edges[slot >> one]
                    slot >>= one
                heap_keys[slot] = key
                heap_edges[slot] = successor
    return predecessors, distances
