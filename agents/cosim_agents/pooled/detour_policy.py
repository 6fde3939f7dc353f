"""The exploration policy of `pooled`: the fastest expected route, with each detour that has a better confidence bound.

A bound covers a whole detour, not one edge. Its width is optimism * √ln(1 + remaining trips * variance of the estimate
/ variance of one trip) standard errors, which decreases to 0 at the horizon.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import cosim
from cosim_agents.learner import Ints
from cosim_agents.pooled.model import Forecast

TANGENT_SLOPE_RANGE = (0.05, 0.56)  # in 1/seconds; suits detours with a standard error of 1 to 10 s
MAX_EDGE_BONUS = 1.5  # in standard errors
UNVISITED_CORRELATION = 0.35  # the fraction of the unvisited edges' variance that is added as a common error of the map


@dataclass(frozen=True)
class DetourPolicy:
    """Chooses routes on `network`. `optimism` scales the confidence bounds, and 0 disables detours."""

    network: cosim.Network
    optimism: float

    def choose_route(
        self, trip: cosim.Trip, forecast: Forecast, is_unvisited: NDArray[np.bool_], rng: np.random.Generator
    ) -> Ints:
        """Find the greedy route and an optimistic route, and accept or reject each detour of the latter.

        Args:
            trip: The route request.
            forecast: The forecast for all edges.
            is_unvisited: Whether each edge has no observations.
            rng: The source of the tangent's slope.

        Returns:
            The edges of the route.
        """
        greedy_route = self.network.shortest_path(forecast.times, trip.origin, trip.destination)
        remaining_trips = trip.horizon - trip.number - 1
        if not self.optimism or remaining_trips <= 0:
            return greedy_route

        # A route's bonus is the square root of a sum, which no shortest-path search can minimize. Each trip therefore
        # uses a random tangent of the square root.
        slope = np.exp(rng.uniform(*np.log(TANGENT_SLOPE_RANGE)))
        bonuses = np.minimum(slope * forecast.mean_variance, MAX_EDGE_BONUS * np.sqrt(forecast.mean_variance))
        costs = forecast.times - bonuses
        costs[greedy_route] = forecast.times[greedy_route]
        optimistic_route = self.network.shortest_path(costs, trip.origin, trip.destination)

        segments = []
        next_index = 0
        for (branch, start), (rejoin, end) in pairwise(_find_common_edges(greedy_route, optimistic_route)):
            if end == start + 1:
                continue
            detour = optimistic_route[start + 1 : end]
            replaced = greedy_route[branch + 1 : rejoin]
            if self._has_better_bound(detour, replaced, forecast, is_unvisited, remaining_trips):
                segments += [greedy_route[next_index : branch + 1], detour]
                next_index = rejoin
        return np.concatenate([*segments, greedy_route[next_index:]])

    def _has_better_bound(
        self, detour: Ints, replaced: Ints, forecast: Forecast, is_unvisited: NDArray[np.bool_], remaining_trips: int
    ) -> bool:
        """Return whether the lower confidence bound of `detour` is less than that of the edges `replaced`."""
        times, mean_variance, observation_variance = forecast
        unvisited = detour[is_unvisited[detour]]
        variance = mean_variance[detour].sum() + UNVISITED_CORRELATION * np.sqrt(mean_variance[unvisited]).sum() ** 2
        width = self.optimism * np.sqrt(np.log1p(remaining_trips * variance / observation_variance[detour].sum()))
        bonus = width * (np.sqrt(variance) - np.sqrt(mean_variance[replaced].sum()))
        return bool(times[detour].sum() - times[replaced].sum() < bonus)


def _find_common_edges(first_route: Ints, second_route: Ints) -> list[tuple[int, int]]:
    """Return the index in each route of the edges that both pass in the same order, starting with the origin."""
    first_indices = {edge: index for index, edge in enumerate(first_route.tolist())}
    common = [(0, 0)]
    for second_index, edge in enumerate(second_route.tolist()):
        if first_indices.get(edge, 0) > common[-1][0]:
            common.append((first_indices[edge], second_index))
    return common
