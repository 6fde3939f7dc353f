"""TreeBootstrap: cost = the prediction of a tree model that is fitted to a bootstrap sample of the edge's observations.

The resampling approximates Thompson sampling, so the policy is greedy. Elmachtoub, McNellis, Oh and Petrik (2017),
"A Practical Method for Solving Contextual Bandit Problems Using Decision Trees"; algorithm 11 of the thesis.
"""

from typing import Annotated

from pydantic import Field, PositiveInt

from cosim_agents.composed import ComposedAgent, Model, define_defaults
from cosim_agents.features import EdgeFeatures
from cosim_agents.policies import GreedyPolicy, Policy
lazy from cosim_agents.bootstrap.model import BoostedBootstrapModel, ForestBootstrapModel


class TreeBootstrapAgent(ComposedAgent[Model]):
    """An agent that uses a `BootstrapModel`."""

    prior: float = define_defaults(9.0, informed=6.0)  # the estimate for an edge without observations, in seconds

    def create_policy(self) -> Policy:
        """Create the greedy policy."""
        return GreedyPolicy()


class TreeBootstrapDt(TreeBootstrapAgent):
    """A decision tree for each edge, fitted to a bootstrap sample of its observations."""

    def create_model(self, features: EdgeFeatures) -> Model:
        """Create a model with one tree for each edge.

        Args:
            features: The source of the targets.

        Returns:
            The untrained model.
        """
        return ForestBootstrapModel(features, self.prior, self.rng, tree_count=0)


class TreeBootstrapRf(TreeBootstrapAgent):
    """A random forest for each edge, fitted to a bootstrap sample of its observations."""

    prior: float = define_defaults(6.0, informed=2.0)
    trees: PositiveInt = 100  # the size of each forest

    def create_model(self, features: EdgeFeatures) -> Model:
        """Create a model with a forest for each edge.

        Args:
            features: The source of the targets.

        Returns:
            The untrained model.
        """
        return ForestBootstrapModel(features, self.prior, self.rng, tree_count=self.trees)


class TreeBootstrapXgb(TreeBootstrapAgent):
    """Boosted trees for each edge, fitted to a bootstrap sample of its observations."""

    prior: float = 6.0
    stale: Annotated[float, Field(ge=0, le=1)] = 0.2  # a fit to n observations is used for ceil(stale * n) trips

    def create_model(self, features: EdgeFeatures) -> Model:
        """Create a model with boosted trees for each edge.

        Args:
            features: The source of the targets.

        Returns:
            The untrained model.
        """
        return BoostedBootstrapModel(features, self.prior, self.rng, reuse_fraction=self.stale)
