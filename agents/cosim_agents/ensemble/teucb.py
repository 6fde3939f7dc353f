"""TEUCB: cost = mean - nu * √(variance * ln(t - 1) / count), where each statistic is summed over the edge's leaves.

Nilsson, Johansson, Åkerblom and Haghir Chehreghani (2024), "Tree Ensembles for Contextual Bandits"; algorithm 14 of the
thesis.
"""

import math
from typing import ClassVar

from pydantic import NonNegativeFloat

from cosim_agents.composed import define_defaults
from cosim_agents.ensemble.base import Fraction, TreeEnsembleAgent
from cosim_agents.ensemble.model import TreeTrainer
from cosim_agents.policies import Decision, Policy, UcbPolicy


class TeucbXgb(TreeEnsembleAgent):
    """Confidence bounds from the leaves of boosted trees (XGBoost)."""

    nu: NonNegativeFloat = define_defaults(10.0, informed=30.0)
    rate: Fraction = 0.1  # the learning rate

    divides_variance_by_count: ClassVar[bool] = True

    def create_trainer(self) -> TreeTrainer:
        """Create a gradient boosting trainer."""
        return self._create_boosting_trainer(self.rate)

    def create_policy(self) -> Policy:
        """Create a UCB policy with the width √(ln(t - 1))."""
        return UcbPolicy(self.nu, _compute_width)


class TeucbRf(TreeEnsembleAgent):
    """Confidence bounds from the leaves of a random forest (scikit-learn)."""

    nu: NonNegativeFloat = define_defaults(300.0, informed=30.0)
    features: Fraction = define_defaults(0.6, informed=0.3)  # the fraction of the features that a split considers

    divides_variance_by_count: ClassVar[bool] = True

    def create_trainer(self) -> TreeTrainer:
        """Create a random forest trainer."""
        return self._create_forest_trainer(self.features)

    def create_policy(self) -> Policy:
        """Create a UCB policy with the width √(ln(t - 1))."""
        return UcbPolicy(self.nu, _compute_width)


def _compute_width(decision: Decision) -> float:
    return math.sqrt(math.log(max(decision.step - 1, 1)))
