"""Bayes-UCB: cost = the posterior's quantile of order 1 / (t (ln T)^c), for a horizon of T decisions.

Kaufmann, Cappé and Garivier (2012), "On Bayesian Upper Confidence Bounds for Bandit Problems"; algorithm 5 of the
thesis.
"""

import math
from statistics import NormalDist

from pydantic import NonNegativeFloat

from cosim_agents.composed import define_defaults
from cosim_agents.gaussian.model import GaussianPosteriorAgent
from cosim_agents.policies import Decision, Policy, UcbPolicy


class BayesUcb(GaussianPosteriorAgent):
    """The quantile 1 / (t (ln T)^c) of a Gaussian posterior for each edge."""

    prior: float = define_defaults(13.0, informed=6.0)
    c: NonNegativeFloat = 0.0  # the exponent of ln T in the quantile's order

    def create_policy(self) -> Policy:
        """Create a UCB policy whose width is the standard normal quantile."""
        return UcbPolicy(self.nu, self._compute_width)

    def _compute_width(self, decision: Decision) -> float:
        order = max(math.log(decision.horizon), 1) ** -self.c / decision.step
        # At t = 1 the order is 1, whose quantile is infinite. An order above 0.5 would be pessimistic.
        return -NormalDist().inv_cdf(min(max(order, math.ulp(0)), 0.5))
