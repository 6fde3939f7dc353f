"""Base classes that apply an exploration policy to the `estimate` method of a user's agent."""

from abc import abstractmethod
from functools import cached_property

from numpy.typing import ArrayLike
from pydantic import NonNegativeFloat

import cosim
from cosim_agents.features import get_offsets
from cosim_agents.learner import Floats, Learner
from cosim_agents.policies import Policy, Prediction, ThompsonPolicy, UcbPolicy, describe_decision


class EstimatingAgent(Learner):
    """An agent that is its own model. A subclass implements `reset`, `learn` and `estimate`."""

    informed: bool = False  # `estimate` gives the delay over the free-flow time, not the travel time
    nu: NonNegativeFloat = 1.0  # multiplies the standard deviation; 0 is greedy

    @abstractmethod
    def estimate(self, clock: float) -> tuple[Floats, Floats]:
        """Estimate the travel time of each edge, less its `offset`.

        Args:
            clock: The time of day, in seconds.

        Returns:
            The mean of each edge, and the standard deviation of that estimate.
        """

    @abstractmethod
    def create_policy(self) -> Policy:
        """Create the exploration policy."""

    @cached_property
    def offset(self) -> Floats:
        """The time that is added to each edge's estimate: its free-flow time if `informed`, or else 0."""
        return get_offsets(self.network, self.informed)

    def costs(self, trip: cosim.Trip) -> ArrayLike:
        """Apply the policy to the estimate for the departure time.

        Args:
            trip: The route request.

        Returns:
            A cost for each edge.
        """
        decision = describe_decision(self, trip)
        mean, standard_deviation = self.estimate(decision.clock)
        prediction = Prediction(self.offset + mean, standard_deviation)
        return self.create_policy().compute_costs(prediction, decision, self.rng)


class Optimistic(EstimatingAgent):
    """Routes on each edge's mean minus `nu` standard deviations."""

    def create_policy(self) -> Policy:
        """Create a UCB policy of constant width."""
        return UcbPolicy(self.nu)


class Sampling(EstimatingAgent):
    """Routes on an independent Gaussian sample for each edge, whose standard deviation is multiplied by `nu`."""

    def create_policy(self) -> Policy:
        """Create a Thompson sampling policy."""
        return ThompsonPolicy(self.nu)
