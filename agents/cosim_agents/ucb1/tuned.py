"""UCB1-Tuned: cost = mean - nu * scale * √(min(1/4, V) ln t / n), where V = variance / scale² + √(2 ln t / n).

Auer, Cesa-Bianchi and Fischer (2002), "Finite-time Analysis of the Multiarmed Bandit Problem", section 4.
"""

import math

import numpy as np
from pydantic import PositiveFloat

from cosim_agents.composed import define_defaults
from cosim_agents.features import EdgeFeatures
from cosim_agents.learner import Floats
from cosim_agents.ucb1.ucb1 import Ucb1, Ucb1Model


class Ucb1TunedModel(Ucb1Model):
    """Sample means, with a standard deviation from an upper confidence bound on each edge's variance."""

    def _compute_variance(self, counts: Floats, step: int) -> Floats:
        bound = self.compute_squared_deviations() / counts + self.scale**2 * np.sqrt(2 * math.log(step) / counts)
        return np.minimum(self.scale**2 / 4, bound)


class Ucb1Tuned(Ucb1):
    """UCB1 with min(1/4, V) in place of 2, where V is an upper bound on the edge's variance."""

    scale: PositiveFloat = define_defaults(1.5, informed=3.0)

    def create_model(self, features: EdgeFeatures) -> Ucb1Model:
        """Create the UCB1-Tuned model.

        Args:
            features: The source of the targets.

        Returns:
            The untrained model.
        """
        return Ucb1TunedModel(features, self.scale)
