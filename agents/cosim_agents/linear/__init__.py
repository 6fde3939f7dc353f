"""Agents with a ridge regression on the edge features."""

from cosim_agents.linear.lin_ts import LinTs
from cosim_agents.linear.lin_ucb import LinUcb

__all__ = ["LinTs", "LinUcb"]
