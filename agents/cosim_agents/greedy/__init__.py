"""Agents that route on each edge's sample mean, and whose exploration ignores its uncertainty."""

from cosim_agents.greedy.epsilon_greedy import EpsilonGreedy
from cosim_agents.greedy.explore_first import ExploreFirst
from cosim_agents.greedy.greedy import Greedy
from cosim_agents.greedy.softmax import Softmax

__all__ = ["EpsilonGreedy", "ExploreFirst", "Greedy", "Softmax"]
