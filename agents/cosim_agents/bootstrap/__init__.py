"""Agents with a tree model for each edge, fitted to a bootstrap sample of that edge's observations."""

from cosim_agents.bootstrap.tree_bootstrap import TreeBootstrapDt, TreeBootstrapRf, TreeBootstrapXgb

__all__ = ["TreeBootstrapDt", "TreeBootstrapRf", "TreeBootstrapXgb"]
