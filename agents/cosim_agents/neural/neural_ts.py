"""Neural Thompson sampling: cost ~ N(f(x), nu² * ridge * gᵀ Z⁻¹ g), where g is the gradient of the network f.

Zhang, Zhou, Li and Gu (2021), "Neural Thompson Sampling"; algorithm 13 of the thesis.
"""

import math

from cosim_agents.neural.base import NeuralAgent
from cosim_agents.policies import Policy, ThompsonPolicy


class NeuralTs(NeuralAgent):
    """One neural network for all edges, with a sample from N(f, nu² ridge gᵀ Z⁻¹ g). Needs torch."""

    def create_policy(self) -> Policy:
        """Create a Thompson sampling policy whose variance is multiplied by `ridge`."""
        return ThompsonPolicy(self.nu * math.sqrt(self.ridge))
