"""Lower bounds on edge times, for the agents of vehicles that are stuck."""

from collections import defaultdict

import numpy as np

from cosim.core.events import Feedback
from cosim.live.vehicle import TrackedVehicle
from cosim.network.graph import Network

LONG_DELAY = 60.0  # seconds, beyond twice an edge's nominal time


class LowerBounds:
    """Reports only bounds above an edge's mean travel time, so an agent may treat them as ordinary times.

    Args:
        network: The simulation's network.
    """

    def __init__(self, network: Network) -> None:
        self._free_flow = network.free_flow
        self._nominal_times = network.free_flow + network.feature("signal_wait")
        self._totals: defaultdict[tuple[str, int], float] = defaultdict(float)  # by learner and edge
        self._counts: defaultdict[tuple[str, int], int] = defaultdict(int)

    def add_feedback(self, feedback: Feedback) -> None:
        """Record complete edge times.

        Args:
            feedback: The edge times that a learner is about to observe.
        """
        for edge, travel_time in zip(feedback.edges.tolist(), feedback.travel_times.tolist(), strict=True):
            self._totals[feedback.learner, edge] += travel_time
            self._counts[feedback.learner, edge] += 1

    def create_feedback(self, vehicle: TrackedVehicle, time: float, *, is_teleported: bool = False) -> Feedback | None:
        """Bound the travel time of the edge that a vehicle is on.

        Args:
            vehicle: A vehicle on the road.
            time: The simulation time, in seconds.
            is_teleported: Whether a teleport ends the wait. Otherwise, only a long delay indicates congestion.

        Returns:
            Censored feedback, or None if the edge gives no feedback, or the bound could lower an estimate.
        """
        index = vehicle.exited_edge_count
        if vehicle.is_teleporting or not vehicle.first_feedback_index <= index < len(vehicle.route) - 1:
            return None
        edge = vehicle.route[index]
        key = (vehicle.trip.learner, edge)
        bound = max(time - vehicle.times[-1], float(self._free_flow[edge]) + vehicle.waiting_time)
        threshold = self._nominal_times[edge] if is_teleported else 2 * self._nominal_times[edge] + LONG_DELAY
        if bound <= max(threshold, self._totals[key] / max(self._counts[key], 1)):
            return None
        return Feedback(
            learner=vehicle.trip.learner,
            trip=vehicle.trip,
            edges=np.array([edge]),
            entered=np.array([vehicle.times[-1]]),
            travel_times=np.array([round(bound, 3)]),
            censored=np.array([True]),
        )
