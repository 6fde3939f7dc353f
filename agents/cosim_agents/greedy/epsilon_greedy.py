"""Epsilon-greedy: with probability epsilon / t^decay, take the shortest path through a uniformly random edge.

Sutton and Barto (2018), "Reinforcement Learning: An Introduction", section 2.2; algorithm 2 of the thesis.
"""

from typing import Annotated

from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat

import cosim
from cosim_agents.composed import define_defaults
from cosim_agents.greedy.greedy import Greedy
from cosim_agents.greedy.via_routes import find_route_via, find_via_edges
from cosim_agents.policies import describe_decision


class EpsilonGreedy(Greedy):
    """Greedy, but with probability epsilon / t^decay the shortest path through a random edge."""

    prior: float = define_defaults(5.0, informed=0.0)
    epsilon: Annotated[float, Field(ge=0, le=1)] = 0.1  # the probability of exploring on the first trip
    decay: NonNegativeFloat = 0.33  # 0 keeps that probability constant

    def choose_route(self, trip: cosim.Trip) -> ArrayLike:
        """Explore at random, or else choose the greedy route.

        Args:
            trip: The route request.

        Returns:
            The edges of the route.
        """
        step = describe_decision(self, trip).step
        if self.rng.random() < self.epsilon * step**-self.decay:
            costs = self.costs(trip)
            edges, _ = find_via_edges(self.network, costs, trip)
            if len(edges):
                return find_route_via(self.network, costs, trip, int(self.rng.choice(edges)))
        return super().choose_route(trip)
