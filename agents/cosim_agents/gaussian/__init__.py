"""Agents with a Gaussian posterior for each edge's mean."""

from cosim_agents.gaussian.bayes_ucb import BayesUcb
from cosim_agents.gaussian.ts import Ts

__all__ = ["BayesUcb", "Ts"]
