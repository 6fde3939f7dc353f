"""Linear Thompson sampling: cost = prior + xᵀ θ, with θ ~ N(Γ⁻¹ b, nu² Γ⁻¹) for each regression.

Agrawal and Goyal (2013), "Thompson Sampling for Contextual Bandits with Linear Payoffs"; algorithm 10 of the thesis.
"""

from pydantic import NonNegativeFloat

from cosim_agents.composed import define_defaults
from cosim_agents.linear.model import RidgeAgent
from cosim_agents.policies import Policy, ThompsonPolicy


class LinTs(RidgeAgent):
    """A ridge regression for each edge, with coefficients sampled from N(Γ⁻¹ b, nu² Γ⁻¹)."""

    nu: NonNegativeFloat = 0.7
    prior: float = define_defaults(5.0, informed=4.0)

    def create_policy(self) -> Policy:
        """Create a Thompson sampling policy."""
        return ThompsonPolicy(self.nu)
