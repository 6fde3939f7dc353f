"""The greedy algorithm: cost = sample mean.

Sutton and Barto (2018), "Reinforcement Learning: An Introduction", section 2.2.
"""

from cosim_agents.composed import ComposedAgent, define_defaults
from cosim_agents.features import EdgeFeatures
from cosim_agents.greedy.model import SampleMeanModel
from cosim_agents.policies import GreedyPolicy, Policy


class Greedy(ComposedAgent[SampleMeanModel]):
    """The shortest path under each edge's sample mean."""

    prior: float = define_defaults(9.0, informed=0.0)  # the estimate for an edge without observations, in seconds

    def create_model(self, features: EdgeFeatures) -> SampleMeanModel:
        """Create the model of sample means.

        Args:
            features: The source of the targets.

        Returns:
            The untrained model.
        """
        return SampleMeanModel(features, self.prior)

    def create_policy(self) -> Policy:
        """Create the greedy policy."""
        return GreedyPolicy()
