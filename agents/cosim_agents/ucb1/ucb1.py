"""UCB1: cost = mean - nu * scale * √(2 ln t / n), for an edge with n observations.

Auer, Cesa-Bianchi and Fischer (2002), "Finite-time Analysis of the Multiarmed Bandit Problem", figure 1.
"""

import math

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from cosim_agents.composed import ComposedAgent, define_defaults
from cosim_agents.edge_statistics import EdgeStatistics
from cosim_agents.features import EdgeFeatures
from cosim_agents.learner import Floats
from cosim_agents.policies import Decision, Policy, Prediction, UcbPolicy


class Ucb1Model(EdgeStatistics):
    """Sample means, with a standard deviation that follows from the range of the observations."""

    def __init__(self, features: EdgeFeatures, scale: float) -> None:
        """Create the model.

        Args:
            features: The source of the targets.
            scale: The range of an edge's time, in seconds.
        """
        super().__init__(features)
        self.scale = scale

    def predict(self, decision: Decision) -> Prediction:
        """Predict the sample means.

        Args:
            decision: The current decision.

        Returns:
            The prediction. An edge without observations has a target of 0, so it is tried first; with `informed`,
            its free-flow time replaces that first try.
        """
        counts = np.maximum(self.counts, 1)
        return Prediction(self.compute_means(0.0), np.sqrt(self._compute_variance(counts, decision.step) / counts))

    def _compute_variance(self, counts: Floats, step: int) -> Floats | float:
        """Compute the factor of ln t / n under the square root."""
        return 2 * self.scale**2


class Ucb1(ComposedAgent[Ucb1Model]):
    """Each edge's mean minus scale √(2 ln t / n)."""

    nu: NonNegativeFloat = 1.0  # multiplies the standard deviation; 0 is greedy
    scale: PositiveFloat = define_defaults(1.0, informed=0.03)  # the range of an edge's time in seconds; 1 in the paper

    def create_model(self, features: EdgeFeatures) -> Ucb1Model:
        """Create the UCB1 model.

        Args:
            features: The source of the targets.

        Returns:
            The untrained model.
        """
        return Ucb1Model(features, self.scale)

    def create_policy(self) -> Policy:
        """Create a UCB policy with the width √(ln t)."""
        return UcbPolicy(self.nu, _compute_width)


def _compute_width(decision: Decision) -> float:
    return math.sqrt(math.log(decision.step))
