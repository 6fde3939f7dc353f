"""Softmax (Boltzmann) exploration by the Gumbel-max trick: cost = sample mean - temperature * Gumbel noise.

On parallel roads, each road is then chosen with a probability proportional to exp(-mean / temperature).
Sutton and Barto (2018), "Reinforcement Learning: An Introduction", section 2.8, defines that distribution.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat

from cosim_agents.composed import define_defaults
from cosim_agents.greedy.greedy import Greedy
from cosim_agents.learner import Floats
from cosim_agents.policies import Decision, Policy, Prediction


@dataclass(frozen=True)
class GumbelPolicy:
    """Independent Gumbel noise on each edge's mean, with the scale `temperature`."""

    temperature: float

    def compute_costs(self, prediction: Prediction, decision: Decision, rng: np.random.Generator) -> Floats:
        """Perturb the means.

        Args:
            prediction: The predicted travel times.
            decision: Unused.
            rng: The source of the noise.

        Returns:
            The perturbed mean of each edge.
        """
        # The noise has a mean of 0, because a positive mean would favor routes with many edges.
        noise = rng.gumbel(-np.euler_gamma, size=len(prediction.mean))
        return prediction.mean - self.temperature * noise


class Softmax(Greedy):
    """Gumbel noise on each edge's sample mean, which is softmax exploration on parallel roads."""

    prior: float = define_defaults(9.0, informed=4.0)
    temperature: NonNegativeFloat = define_defaults(0.3, informed=1.0)  # seconds

    def create_policy(self) -> Policy:
        """Create the Gumbel policy."""
        return GumbelPolicy(self.temperature)
