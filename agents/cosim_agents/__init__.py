"""The bandit library. Its agents are registered through the `cosim.agents` entry points.

A published agent (`composed.ComposedAgent`) combines a model with an exploration policy (`policies`). Each family of
algorithms is a package, with its model in `model.py` and one module for each algorithm.
"""
