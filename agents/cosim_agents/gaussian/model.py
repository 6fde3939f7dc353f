"""The Gaussian posterior of each edge's mean.

The prior has the weight of k = (noise / prior_spread)² observations. After n observations y, the posterior is
N((k * prior + Σ y) / (k + n), v / (k + n)). Either v = noise², or v is estimated as in the normal-inverse-gamma model,
with noise² as one pseudo-observation.
"""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from cosim_agents.composed import ComposedAgent, define_defaults
from cosim_agents.edge_statistics import EdgeStatistics
from cosim_agents.features import EdgeFeatures
from cosim_agents.policies import Decision, Prediction


class GaussianPosteriorModel(EdgeStatistics):
    """An independent conjugate posterior for each edge."""

    def __init__(
        self, features: EdgeFeatures, *, prior: float, prior_spread: float, noise: float, learn_noise: bool
    ) -> None:
        """Create the model.

        Args:
            features: The source of the targets.
            prior: The mean of the prior, in seconds.
            prior_spread: The standard deviation of the prior, in seconds.
            noise: The standard deviation of one observation, in seconds.
            learn_noise: Whether to estimate each edge's noise, starting from `noise`.
        """
        super().__init__(features)
        self.prior = prior
        self.prior_weight = (noise / prior_spread) ** 2
        self.noise = noise
        self.learn_noise = learn_noise

    def predict(self, decision: Decision) -> Prediction:
        """Compute the posterior.

        Args:
            decision: Unused.

        Returns:
            The posterior mean and standard deviation of each edge.
        """
        weights = self.prior_weight + self.counts
        means = (self.prior_weight * self.prior + self.sums) / weights
        noise_variances = np.array(self.noise**2)
        if self.learn_noise:
            squared_errors = self.prior_weight * self.prior**2 + self.square_sums - weights * means**2
            noise_variances = (noise_variances + np.maximum(squared_errors, 0)) / (1 + self.counts)
        return Prediction(means, np.sqrt(noise_variances / weights))


class GaussianPosteriorAgent(ComposedAgent[GaussianPosteriorModel]):
    """The options of the agents that use `GaussianPosteriorModel`."""

    nu: NonNegativeFloat = 1.0  # multiplies the standard deviation; 0 is greedy
    prior: float = define_defaults(9.0, informed=2.0)  # the mean of the prior, in seconds
    prior_spread: PositiveFloat = 2.5  # the standard deviation of the prior, in seconds
    noise: PositiveFloat = 1.5  # the standard deviation of one observation, in seconds
    learn_noise: bool = False  # estimate the noise of each edge

    def create_model(self, features: EdgeFeatures) -> GaussianPosteriorModel:
        """Create the Gaussian posterior model.

        Args:
            features: The source of the targets.

        Returns:
            The untrained model.
        """
        return GaussianPosteriorModel(
            features, prior=self.prior, prior_spread=self.prior_spread, noise=self.noise, learn_noise=self.learn_noise
        )
