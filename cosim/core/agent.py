"""The interface between cosim and an agent."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from cosim.core.events import Feedback, Trip
from cosim.io.arrays import Arrays
from cosim.network.graph import Network


class Agent:
    """Base class of agents. Override `costs` or `choose` to select routes, and `observe` to learn.

    A class attribute that is a number, a string or a boolean, or that has an annotation and a default, is an option:
    `factor: float = 1.2` is set by the SPEC `file.py:Class:factor=1.5`. So is a keyword of the class's `__init__`.

    Args:
        network: The road network.
        rng: The learner's own random generator.
        **options: Values for the class's options.
    """

    delegated: ClassVar[bool] = False  # whether SUMO's rerouting device routes the probe

    def __init__(self, network: Network, rng: np.random.Generator, **options: Any) -> None:
        self.network = network
        self.rng = rng
        for name, value in options.items():
            if not hasattr(type(self), name):
                raise TypeError(f"{type(self).__name__} has no option {name!r}")
            setattr(self, name, value)
        self.setup()

    @classmethod
    def check_requirements(cls) -> None:
        """Raise `cosim.UserError` if a dependency is not installed. Called before a run starts."""

    def setup(self) -> None:
        """Initialize the learner's state. `self.network`, `self.rng` and the options are already set."""

    def costs(self, trip: Trip) -> ArrayLike:
        """Compute the edge costs for a trip. The default `choose` takes the shortest path under them.

        Args:
            trip: The route request.

        Returns:
            One expected travel time for each edge.
        """
        raise NotImplementedError("an agent needs a method `costs(trip)` or `choose(trip)`")

    def choose(self, trip: Trip) -> ArrayLike:
        """Choose a route.

        Args:
            trip: The route request.

        Returns:
            The route's edge indices, from `trip.origin` to `trip.destination`.
        """
        return self.network.shortest_path(self.costs(trip), trip.origin, trip.destination)

    def observe(self, feedback: Feedback) -> None:
        """Learn from edge times.

        Args:
            feedback: Edge times. Those of one trip may arrive late, in parts, and between those of other trips.
        """

    def state(self) -> Arrays:
        """Return the learned state as named arrays. A checkpoint also stores the state of `self.rng`."""
        raise NotImplementedError("to be saved, an agent needs the methods `state()` and `restore(state)`")

    def restore(self, state: Arrays) -> None:
        """Restore the learned state.

        Args:
            state: The arrays that `state` returned.
        """
        raise NotImplementedError("to be loaded, an agent needs the methods `state()` and `restore(state)`")
