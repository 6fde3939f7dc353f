"""Explore-first: try each edge `pulls` times, then be greedy.

Slivkins (2019), "Introduction to Multi-Armed Bandits"; algorithm 1 of the thesis.
"""

import numpy as np
from numpy.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveInt

import cosim
from cosim_agents.checkpoint import State, export_attributes, restore_attributes
from cosim_agents.composed import define_defaults
from cosim_agents.greedy.greedy import Greedy
from cosim_agents.greedy.via_routes import find_route_via, find_via_edges

CHECKPOINT_KEYS = {"chosen": "selection_counts"}


class ExploreFirst(Greedy):
    """The shortest path through the least tried edge until each has been tried `pulls` times, then greedy."""

    prior: float = define_defaults(5.0, informed=4.0)
    pulls: PositiveInt = 3  # the number of tries for each edge
    limit: NonNegativeInt | None = 30  # the maximum number of exploring trips, since a city has thousands of edges

    def setup(self) -> None:
        """Create the model, and a count of each edge's selections."""
        super().setup()
        # Live feedback arrives late or never, so an edge counts as tried once it is on a chosen route.
        self.selection_counts = np.zeros(len(self.network), np.int64)

    def choose_route(self, trip: cosim.Trip) -> ArrayLike:
        """Choose the cheapest route through a least tried edge, or the greedy route once exploration has ended.

        Args:
            trip: The route request.

        Returns:
            The edges of the route.
        """
        if self.limit is None or self.decision_count <= self.limit:
            costs = self.costs(trip)
            edges, route_costs = find_via_edges(self.network, costs, trip)
            try_counts = np.maximum(self.selection_counts, self.model.counts)[edges]
            if len(edges) and try_counts.min() < self.pulls:
                edge = edges[np.where(try_counts == try_counts.min(), route_costs, np.inf).argmin()]
                route = find_route_via(self.network, costs, trip, edge)
                self.selection_counts[route] += 1
                return route
        return super().choose_route(trip)

    def state(self) -> State:
        """Return copies of the history, the model and the selection counts."""
        return super().state() | export_attributes(self, CHECKPOINT_KEYS)

    def restore(self, state: State) -> None:
        """Restore the history, the model and the selection counts.

        Args:
            state: The arrays that `state` returned.
        """
        super().restore(state)
        restore_attributes(self, CHECKPOINT_KEYS, state)
