"""Gaussian Thompson sampling: cost ~ N(posterior mean, nu² * posterior variance), independently for each edge.

Thompson (1933), "On the likelihood that one unknown probability exceeds another in view of the evidence of two
samples"; algorithm 4 of the thesis.
"""

from cosim_agents.gaussian.model import GaussianPosteriorAgent
from cosim_agents.policies import Policy, ThompsonPolicy


class Ts(GaussianPosteriorAgent):
    """Thompson sampling from a Gaussian posterior for each edge."""

    def create_policy(self) -> Policy:
        """Create a Thompson sampling policy."""
        return ThompsonPolicy(self.nu)
