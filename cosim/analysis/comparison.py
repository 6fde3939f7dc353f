"""One world's trips, aligned so that agents are compared on the same departures only."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from cosim.analysis.design import ExperimentDesign, SamplingUnit
from cosim.analysis.intervals import MIN_UNIT_COUNT, compute_interval
from cosim.io.arrays import Bools, Floats, Ints

MAX_CURVE_POINTS = 120


class Estimate(NamedTuple):
    """Means with the bounds of their confidence intervals."""

    mean: Floats
    low: Floats
    high: Floats


class RegretCurve(NamedTuple):
    """Cumulative regret after each number of `trips`, with the bounds of its band."""

    trips: Floats
    mean: Floats
    low: Floats
    high: Floats


class Comparison:
    """Trips as arrays with the axes agent, series and trip. A series is one pair with one seed.

    A missing trip is NaN. Sums and means propagate NaN, so an agent that lacks a trip has no total, and never a smaller
    one. Only if the design is incomplete is the comparison restricted to the trips that all agents have driven.

    Attributes:
        agents: The labels along the first axis.
        pairs: The pair of each series.
        seeds: The seed of each series.
        pair_units: For each series, the lowest-numbered pair with the same origin and destination.
        first_trip: The trip number at index 0 of the last axis. It is above 0 if a user has removed the early trips.
        horizon: The length of the last axis.
        is_compared: For each row of `trips`, whether it is in the arrays.
    """

    def __init__(self, trips: pd.DataFrame, design: ExperimentDesign) -> None:
        """Align the trips.

        Args:
            trips: Rows of the trip table, from one world.
            design: How the trips were generated.
        """
        self.trips = trips
        self.design = design
        agent_indices, agents = pd.factorize(trips["agent"])
        self.agents: list[str] = list(agents)
        series = trips.groupby(["pair", "seed"])
        series_indices = series.ngroup().to_numpy()
        series_keys = series.size().index
        self.first_trip = int(trips["trip"].min()) if len(trips) else 0
        trip_indices = trips["trip"].to_numpy() - self.first_trip

        self.horizon = max(int(trip_indices.max(initial=-1)) + 1, design.trip_count or 0)
        is_series_kept = np.ones(len(series_keys), bool)
        if design.is_incomplete and len(trips):
            trip_counts = np.zeros((len(agents), len(series_keys)), np.int64)
            np.add.at(trip_counts, (agent_indices, series_indices), 1)
            common_counts = trip_counts.min(axis=0)
            self.horizon = int(common_counts.max())
            is_series_kept = common_counts >= max(self.horizon, 1)

        self.pairs: Ints = series_keys.get_level_values("pair").to_numpy()[is_series_kept]
        self.seeds: Ints = series_keys.get_level_values("seed").to_numpy()[is_series_kept]
        self.pair_units = _find_pair_units(trips, self.pairs)
        self.is_compared: Bools = is_series_kept[series_indices] & (trip_indices < self.horizon)
        kept_series_indices = np.cumsum(is_series_kept) - 1
        self._array_indices = (
            agent_indices[self.is_compared],
            kept_series_indices[series_indices[self.is_compared]],
            trip_indices[self.is_compared],
        )

    def align_values(self, values: pd.Series[float]) -> Floats:
        """Arrange a column along the three axes.

        Args:
            values: One value for each row of `trips`.

        Returns:
            An array with the axes agent, series and trip.
        """
        aligned = np.full((len(self.agents), len(self.pairs), self.horizon), np.nan)
        aligned[self._array_indices] = values.to_numpy(np.float64, na_value=np.nan)[self.is_compared]
        return aligned

    @cached_property
    def regret(self) -> Floats:
        """Each trip's regret, along the three axes."""
        return self.align_values(self.trips["regret"])

    @cached_property
    def penalized_times(self) -> Floats:
        """Observed times from the scheduled departure, including the insertion delay, along the three axes.

        A failed trip counts as the longest time of any probe in its series, so failing is never better than arriving.
        A departure from which no probe arrived is NaN for all agents.
        """
        trips = self.trips
        insertion_delay = trips["depart"] - trips["scheduled"]
        elapsed = insertion_delay + trips["time_on_road"]
        longest = elapsed.groupby([trips["pair"], trips["seed"]]).transform("max")
        has_arrival = trips.groupby(["pair", "seed", "trip"])["travel_time"].transform("count") > 0
        return self.align_values((insertion_delay + trips["travel_time"]).fillna(longest).where(has_arrival))

    @property
    def unit_count(self) -> int:
        """The number of independent pairs or seeds, or 0 if the design does not say which are independent."""
        if self.design.resample is None:
            return 0
        return len(set(self._get_unit_labels(self.design.resample)))

    @property
    def band_description(self) -> str | None:
        """What the band of a regret curve shows, or None if there is no band."""
        if self.unit_count >= MIN_UNIT_COUNT:
            return f"95% interval from resampling the {self.unit_count:,} {self.design.resample}s"
        seed_count = len(set(self.seeds))
        if seed_count > 1:
            return f"range over the {seed_count:,} seeds"
        return None

    def average_by_unit(self, unit: SamplingUnit, values: Floats) -> Floats:
        """Average the series of each pair or seed.

        Args:
            unit: What to group the series by.
            values: One row for each series.

        Returns:
            One row for each unit.
        """
        _, unit_indices, sizes = np.unique(self._get_unit_labels(unit), return_inverse=True, return_counts=True)
        sums = np.zeros((len(sizes), values.shape[1]))
        np.add.at(sums, unit_indices, values)
        return sums / sizes[:, None]

    def estimate_mean(self, values: Floats) -> Estimate:
        """Estimate each column's mean over the independent units.

        Args:
            values: One row for each series.

        Returns:
            The means, with their confidence intervals.
        """
        if not len(values):
            return Estimate(np.full(values.shape[1], np.nan), *compute_interval(values))
        unit_means = self.average_by_unit(self.design.resample or "pair", values)
        return Estimate(unit_means.mean(axis=0), *compute_interval(unit_means[: self.unit_count]))

    def compute_curves(self) -> dict[str, RegretCurve]:
        """Compute cumulative regret against the number of trips, with the band of `band_description`.

        Returns:
            The curves by agent. An agent that lacks a trip, or a trip's regret, has none.
        """
        if not self.regret.size:
            return {}
        sample_indices = _select_curve_indices(self.horizon)
        trip_counts = self.first_trip + np.append(0.0, sample_indices + 1)
        curves = {}
        for agent, regret in zip(self.agents, self.regret, strict=True):
            totals = regret.cumsum(axis=1)[:, sample_indices]
            if np.isnan(totals).any():
                continue
            mean, low, high = self.estimate_mean(totals)
            if self.band_description and self.unit_count < MIN_UNIT_COUNT:
                seed_means = self.average_by_unit("seed", totals)
                low = seed_means.min(axis=0)
                high = seed_means.max(axis=0)
            low = np.maximum(low, 0)
            curves[agent] = RegretCurve(trip_counts, np.append(0, mean), np.append(0, low), np.append(0, high))
        return curves

    def _get_unit_labels(self, unit: SamplingUnit) -> Ints:
        return self.pair_units if unit == "pair" else self.seeds


def _find_pair_units(trips: pd.DataFrame, pairs: Ints) -> Ints:
    """Map each pair to the first with the same origin and destination. Such pairs are not independent."""
    if "origin" not in trips or "destination" not in trips:
        return pairs
    pair_rows = trips.drop_duplicates("pair")
    first_pairs = pair_rows.groupby(["origin", "destination"])["pair"].transform("min").set_axis(pair_rows["pair"])
    return first_pairs.reindex(pairs).to_numpy()


def _select_curve_indices(horizon: int) -> Ints:
    """Select the trips at which a curve is sampled: more densely at the start, where its curvature is highest."""
    if horizon <= MAX_CURVE_POINTS:
        return np.arange(horizon)
    positions = np.linspace(0, 1, MAX_CURVE_POINTS) ** 1.5 * (horizon - 1)
    return np.unique(np.rint(positions).astype(np.int64))
