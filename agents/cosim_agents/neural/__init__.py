"""Agents with one neural network for all edges. They require torch."""

from cosim_agents.neural.neural_ts import NeuralTs
from cosim_agents.neural.neural_ucb import NeuralUcb

__all__ = ["NeuralTs", "NeuralUcb"]
