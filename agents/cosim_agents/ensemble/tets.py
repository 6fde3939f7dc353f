"""TETS: cost ~ N(mean, nu² * variance), where each statistic is summed over the edge's leaves.

Nilsson, Johansson, Åkerblom and Haghir Chehreghani (2024), "Tree Ensembles for Contextual Bandits"; algorithm 15 of the
thesis.
"""

from pydantic import NonNegativeFloat

from cosim_agents.composed import define_defaults
from cosim_agents.ensemble.base import Fraction, TreeEnsembleAgent
from cosim_agents.ensemble.model import TreeTrainer
from cosim_agents.policies import Policy, ThompsonPolicy


class TetsXgb(TreeEnsembleAgent):
    """Thompson sampling from the leaves of boosted trees (XGBoost)."""

    nu: NonNegativeFloat = 0.1
    rate: Fraction = 0.1  # the learning rate

    def create_trainer(self) -> TreeTrainer:
        """Create a gradient boosting trainer."""
        return self._create_boosting_trainer(self.rate)

    def create_policy(self) -> Policy:
        """Create a Thompson sampling policy."""
        return ThompsonPolicy(self.nu)


class TetsRf(TreeEnsembleAgent):
    """Thompson sampling from the leaves of a random forest (scikit-learn)."""

    nu: NonNegativeFloat = define_defaults(9.0, informed=0.56)
    features: Fraction = 0.6  # the fraction of the features that a split considers

    def create_trainer(self) -> TreeTrainer:
        """Create a random forest trainer."""
        return self._create_forest_trainer(self.features)

    def create_policy(self) -> Policy:
        """Create a Thompson sampling policy."""
        return ThompsonPolicy(self.nu)
