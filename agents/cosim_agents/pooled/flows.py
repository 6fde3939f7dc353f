"""An estimate of the traffic on each turn, from the map alone."""

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

import cosim
from cosim_agents.learner import Floats, Ints

ORIGIN_COUNT = 100
COST_NOISE_SIGMA = 0.2  # the standard deviation of the logarithm of an edge's cost, between origins


def estimate_turn_flows(network: cosim.Network, times: Floats) -> Floats:
    """Assign the shortest paths from `ORIGIN_COUNT` random edges to all other edges.

    Args:
        network: The road network.
        times: The travel time of each edge, in seconds.

    Returns:
        The fraction of those paths that use each of `network.turns`.
    """
    rng = np.random.default_rng(0)  # a fixed seed, because a checkpoint's weights refer to the resulting features
    edge_count = len(network)
    from_edges, to_edges = network.turns.T
    graph = sparse.csr_array((np.ones(len(from_edges)), (from_edges, to_edges)), shape=(edge_count, edge_count))
    flows = np.zeros(len(from_edges))
    for origin in np.resize(rng.permutation(edge_count), ORIGIN_COUNT):
        graph.data = (times * rng.lognormal(0, COST_NOISE_SIGMA, edge_count))[graph.indices]
        distances, predecessors = csgraph.dijkstra(graph, indices=origin, return_predecessors=True)
        path_counts = _count_paths(predecessors, np.argsort(-distances))
        flows += path_counts[to_edges] * (predecessors[to_edges] == from_edges)
    return flows / (ORIGIN_COUNT * edge_count)


@numba.njit(cache=True)
def _count_paths(predecessors: NDArray[np.int32], edges_by_descending_distance: Ints) -> Floats:
    """Count the paths of a shortest-path tree that end on each edge or pass through it."""
    path_counts = np.ones(len(predecessors))
    for edge in edges_by_descending_distance:
        if predecessors[edge] >= 0:
            path_counts[predecessors[edge]] += path_counts[edge]
    return path_counts
