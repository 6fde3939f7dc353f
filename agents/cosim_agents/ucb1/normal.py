"""UCB1-Normal: cost = mean - nu * √(16 s² ln(t - 1) / n). An edge with n < ceil(forced * ln t) is tried first.

Auer, Cesa-Bianchi and Fischer (2002), "Finite-time Analysis of the Multiarmed Bandit Problem", figure 4; equation 2.27
of the thesis.
"""

import math

import numpy as np
from pydantic import NonNegativeFloat

from cosim_agents.composed import ComposedAgent, define_defaults
from cosim_agents.edge_statistics import EdgeStatistics
from cosim_agents.features import EdgeFeatures
from cosim_agents.policies import Decision, Policy, Prediction, UcbPolicy


class Ucb1NormalModel(EdgeStatistics):
    """Sample means with their standard errors, and forced exploration."""

    def __init__(self, features: EdgeFeatures, forced: float) -> None:
        """Create the model.

        Args:
            features: The source of the targets.
            forced: An edge with fewer than ceil(forced * ln t) observations has a predicted travel time of 0.
        """
        super().__init__(features)
        self.forced = forced

    def predict(self, decision: Decision) -> Prediction:
        """Predict the sample means.

        Args:
            decision: The current decision.

        Returns:
            The prediction. A variance needs two observations, so an edge with fewer has a target of at most 0.
        """
        variances = self.compute_squared_deviations() / np.maximum(self.counts - 1, 1) / np.maximum(self.counts, 1)
        means = self.compute_means(0.0)
        means = np.where(self.counts < 2, np.minimum(means, 0), means)
        is_forced = self.counts < math.ceil(self.forced * math.log(decision.step))
        return Prediction(np.where(is_forced, -self.features.offsets, means), np.sqrt(variances))


class Ucb1Normal(ComposedAgent[Ucb1NormalModel]):
    """Each edge's mean minus √(16 s² ln(t - 1) / n). Edges with too few observations are tried first."""

    nu: NonNegativeFloat = define_defaults(0.03, informed=0.06)  # 1 in the paper
    forced: NonNegativeFloat = define_defaults(8.0, informed=0.0)  # each edge is tried ceil(forced * ln t) times

    def create_model(self, features: EdgeFeatures) -> Ucb1NormalModel:
        """Create the UCB1-Normal model.

        Args:
            features: The source of the targets.

        Returns:
            The untrained model.
        """
        return Ucb1NormalModel(features, self.forced)

    def create_policy(self) -> Policy:
        """Create a UCB policy with the width √(16 ln(t - 1))."""
        return UcbPolicy(self.nu, _compute_width)


def _compute_width(decision: Decision) -> float:
    return math.sqrt(16 * math.log(max(decision.step - 1, 1)))
