"""The interface of a traffic model: each edge's expected travel time, and samples with that mean."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import override

import numpy as np

from cosim.io.arrays import Bools, Floats, Ints
from cosim.io.clock import DAY

COVERAGE_MARGIN = 300.0  # seconds; a period's first record comes after the first departure


class TrafficModel(ABC):
    """The distribution of each edge's travel time, given the time."""

    periods: Floats = np.array([[0.0, DAY]])  # the parts of the day that it covers, a row (begin, end) each
    unrecorded: Bools | None = None  # the edges without records

    @abstractmethod
    def means(self, time: float) -> Floats:
        """Compute every edge's expected travel time.

        Args:
            time: When the edge is entered, in seconds since the first midnight.

        Returns:
            Seconds, by edge index.
        """

    @abstractmethod
    def sample(self, edges: Ints, time: float, key: int) -> Floats:
        """Draw travel times. Each depends only on its edge, `time` and `key`.

        Args:
            edges: The edge indices.
            time: When the edges are entered, in seconds since the first midnight.
            key: The seed of the draws, less than 2**63.

        Returns:
            Seconds, for each of `edges`.
        """

    def covers_time(self, time: float, margin: float = COVERAGE_MARGIN) -> bool:
        """Tell whether a time of day lies within the covered periods.

        Args:
            time: Seconds since any midnight.
            margin: Seconds by which each period is extended at both ends.

        Returns:
            False if the means at `time` are extrapolated from other hours.
        """
        begins, ends = self.periods.T
        return bool(((time - begins + margin) % DAY <= ends - begins + 2 * margin).any())

    def compute_departures(self, fractions: Floats) -> Floats:
        """Map numbers linearly onto the covered periods.

        Args:
            fractions: Numbers in [0, 1).

        Returns:
            A time of day for each.
        """
        lengths = self.periods[:, 1] - self.periods[:, 0]
        ends = np.cumsum(lengths)
        period = np.searchsorted(ends, fractions * ends[-1])
        return (self.periods[period, 0] + (fractions * ends[-1] - (ends - lengths)[period])) % DAY


@dataclass(eq=False)
class ScaledTrafficModel(TrafficModel):
    """Another model, with each edge's times multiplied by its factor."""

    base_model: TrafficModel
    factors: Floats

    def __post_init__(self) -> None:
        self.periods = self.base_model.periods
        self.unrecorded = self.base_model.unrecorded

    @override
    def means(self, time: float) -> Floats:
        return self.base_model.means(time) * self.factors

    @override
    def sample(self, edges: Ints, time: float, key: int) -> Floats:
        return self.base_model.sample(edges, time, key) * self.factors[edges]
