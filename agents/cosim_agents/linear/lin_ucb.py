"""LinUCB: cost = prior + xᵀ Γ⁻¹ b - nu * √(xᵀ Γ⁻¹ x).

Li, Chu, Langford and Schapire (2010), "A Contextual-Bandit Approach to Personalized News Article Recommendation";
algorithm 9 of the thesis.
"""

from pydantic import NonNegativeFloat

from cosim_agents.composed import define_defaults
from cosim_agents.linear.model import RidgeAgent
from cosim_agents.policies import Policy, UcbPolicy


class LinUcb(RidgeAgent):
    """A ridge regression for each edge, minus nu √(xᵀ Γ⁻¹ x)."""

    nu: NonNegativeFloat = define_defaults(0.7, informed=2.5)

    def create_policy(self) -> Policy:
        """Create a UCB policy of constant width."""
        return UcbPolicy(self.nu)
