"""Routes through a given edge. They generalize the pull of one arm, to which they reduce on parallel roads."""

import numpy as np

import cosim
from cosim_agents.learner import Floats, Ints


def find_via_edges(network: cosim.Network, costs: Floats, trip: cosim.Trip) -> tuple[Ints, Floats]:
    """Find the edges that a route can pass between a trip's origin and destination.

    Args:
        network: The road network.
        costs: A cost for each edge.
        trip: The route request.

    Returns:
        The edges, and the cost of the shortest path through each.
    """
    route_costs = network.cost_via(costs, trip.origin, trip.destination)
    route_costs[[trip.origin, trip.destination]] = np.inf
    edges = np.flatnonzero(np.isfinite(route_costs))
    return edges, route_costs[edges]


def find_route_via(network: cosim.Network, costs: Floats, trip: cosim.Trip, edge: int) -> Ints:
    """Find the shortest path through an edge.

    Args:
        network: The road network.
        costs: A cost for each edge.
        trip: The route request.
        edge: One of the edges from `find_via_edges`.

    Returns:
        The edges of the route.
    """
    first_part = network.shortest_path(costs, trip.origin, edge)
    second_part = network.shortest_path(costs, edge, trip.destination)
    return np.concatenate([first_part, second_part[1:]])
