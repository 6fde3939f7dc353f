"""Exploration policies, which turn a model's prediction into edge costs.

The agents minimize time, so the optimistic bound of the UCB algorithms is the lower confidence bound.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

import cosim
from cosim_agents.learner import Floats, Learner


@dataclass(slots=True)
class Decision:
    """What a model and a policy may know about the current decision."""

    clock: float  # the time of day of the departure, in seconds
    number: int  # counts from 1
    step: int  # the t of the papers' bounds and schedules: `number`, capped at the window as in sliding-window UCB
    horizon: int  # the learner's total number of decisions


def describe_decision(learner: Learner, trip: cosim.Trip) -> Decision:
    """Describe the decision that a learner is making.

    Args:
        learner: The learner.
        trip: The route request.

    Returns:
        The decision.
    """
    number = learner.decision_count
    return Decision(trip.depart % cosim.DAY, number, min(number, learner.window or number), trip.horizon)


@dataclass(slots=True)
class Prediction:
    """The estimated mean of each edge, and the standard deviation of that estimate, in seconds."""

    mean: Floats
    standard_deviation: Floats | float = 0.0
    covariance_root: Floats | None = None  # R; replaces `standard_deviation` if the errors have the covariance R Rᵀ

    def compute_marginal_deviations(self) -> Floats | float:
        """Return the standard deviation of each edge, whether or not the edges are correlated."""
        root = self.covariance_root
        return self.standard_deviation if root is None else np.sqrt(np.einsum("ni,ni->n", root, root))


class Policy(Protocol):
    """An exploration policy."""

    def compute_costs(self, prediction: Prediction, decision: Decision, rng: np.random.Generator) -> Floats:
        """Compute the edge costs for one decision.

        Args:
            prediction: The predicted travel times.
            decision: The current decision.
            rng: The learner's random number generator.

        Returns:
            A cost for each edge, in seconds.
        """


@dataclass(frozen=True)
class GreedyPolicy:
    """The policy without exploration."""

    def compute_costs(self, prediction: Prediction, decision: Decision, rng: np.random.Generator) -> Floats:
        """Use the predicted means as costs.

        Args:
            prediction: The predicted travel times.
            decision: Unused.
            rng: Unused.

        Returns:
            The mean of each edge.
        """
        return prediction.mean


@dataclass(frozen=True)
class UcbPolicy:
    """Optimism in the face of uncertainty: cost = mean - nu * width * standard deviation."""

    nu: float
    compute_width: Callable[[Decision], float] = lambda decision: 1.0

    def compute_costs(self, prediction: Prediction, decision: Decision, rng: np.random.Generator) -> Floats:
        """Compute confidence bounds.

        Args:
            prediction: The predicted travel times.
            decision: The argument of `compute_width`.
            rng: Unused.

        Returns:
            The lower confidence bound of each edge.
        """
        return prediction.mean - self.nu * self.compute_width(decision) * prediction.compute_marginal_deviations()


@dataclass(frozen=True)
class ThompsonPolicy:
    """Thompson sampling: cost ~ N(mean, nu² covariance).

    Thompson (1933), "On the likelihood that one unknown probability exceeds another in view of the evidence of two
    samples".
    """

    nu: float

    def compute_costs(self, prediction: Prediction, decision: Decision, rng: np.random.Generator) -> Floats:
        """Draw one sample from the predicted distribution.

        Args:
            prediction: The predicted travel times. Without a `covariance_root`, the edges are independent.
            decision: Unused.
            rng: The source of the sample.

        Returns:
            The sampled time of each edge.
        """
        root = prediction.covariance_root
        if root is None:
            return prediction.mean + self.nu * prediction.standard_deviation * rng.standard_normal(len(prediction.mean))
        # The summation order of BLAS depends on its thread count, and that of `einsum` does not.
        return prediction.mean + self.nu * np.einsum("ni,i->n", root, rng.standard_normal(root.shape[1]))
