"""NeuralUCB: cost = f(x) - nu * √(gᵀ Z⁻¹ g), where g is the gradient of the network f, and Z is diagonal.

Zhou, Li and Gu (2020), "Neural Contextual Bandits with UCB-based Exploration"; algorithm 12 of the thesis.
"""

from pydantic import PositiveFloat

from cosim_agents.composed import define_defaults
from cosim_agents.neural.base import NeuralAgent
from cosim_agents.policies import Policy, UcbPolicy


class NeuralUcb(NeuralAgent):
    """One neural network for all edges, minus nu √(gᵀ Z⁻¹ g). Needs torch."""

    rate: PositiveFloat = define_defaults(0.01, informed=0.003)

    def create_policy(self) -> Policy:
        """Create a UCB policy of constant width."""
        return UcbPolicy(self.nu)
