"""Penalties for edges on which a probe is stuck. The delay model would discount such a wait as an outlier."""

import numpy as np

import cosim
from cosim_agents.learner import Floats

HALF_LIFE = 2.0  # decisions, for each consecutive lower bound on the edge


class Blockages:
    """A penalty for each blocked edge. It decays, so that the edge is retried, and a complete time clears it."""

    def __init__(self) -> None:
        """Start without blockages."""
        self.rows = np.zeros((0, 4))  # edge, lower bound in seconds, decision number, consecutive bounds

    def add_feedback(self, feedback: cosim.Feedback, decision: int) -> None:
        """Start, extend or clear the blockages on the feedback's edges.

        Args:
            feedback: Edge times, of which some may be lower bounds.
            decision: The number of routes chosen so far.
        """
        if not len(self.rows) and not feedback.censored.any():
            return
        for edge, time, censored in zip(feedback.edges, feedback.travel_times, feedback.censored, strict=True):
            matches = self.rows[:, 0] == edge
            bound_count = self.rows[matches, 3].sum() + 1
            self.rows = self.rows[~matches]
            if censored:
                self.rows = np.vstack([self.rows, [edge, time, decision, bound_count]])

    def add_penalties(self, times: Floats, decision: int) -> Floats:
        """Add the current penalties to expected times.

        Args:
            times: Expected seconds for each edge. The array is not modified.
            decision: The number of the decision being made.

        Returns:
            The penalized times.
        """
        if not len(self.rows):
            return times
        edges, bounds, decisions, bound_counts = self.rows.T
        penalized = times.copy()
        penalized[edges.astype(np.int64)] += bounds * 0.5 ** ((decision - decisions) / (HALF_LIFE * bound_counts))
        return penalized
