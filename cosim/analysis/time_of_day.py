"""Regret and travel time by the time of day."""

from typing import NamedTuple

import numpy as np

from cosim.analysis.comparison import Comparison
from cosim.io.arrays import Floats, Ints
from cosim.io.clock import DAY

BIN_WIDTHS = (60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600)  # seconds
MIN_BIN_COUNT = 4
MAX_BIN_COUNT = 24
MIN_TRIPS_PER_BIN = 25  # for each agent, on average; MIN_BIN_COUNT takes precedence


class TimeOfDayProfile(NamedTuple):
    """Means in bins of the departure time. A mean is NaN if the agent lacks one of the bin's trips.

    Attributes:
        bin_centers: In seconds.
        bin_width: In seconds.
        regret: One row for each agent.
        travel_time: One row for each agent. Failed trips are penalized as in the ranking.
        best_time: The best route's expected time, which is the same for all agents.
    """

    bin_centers: Floats
    bin_width: int
    regret: Floats
    travel_time: Floats
    best_time: Floats


def compute_time_of_day_profile(comparison: Comparison) -> TimeOfDayProfile | None:
    """Average the trips in bins of their scheduled departure.

    Args:
        comparison: One world's trips.

    Returns:
        The means, or None if no trip is compared.
    """
    if not comparison.regret.size:
        return None
    trips = comparison.trips
    departures = np.fmax.reduce(comparison.align_values(trips["scheduled"])).ravel()
    is_driven = ~np.isnan(departures)
    departures = departures[is_driven]
    if comparison.design.is_live:
        travel_times = comparison.penalized_times
    else:
        travel_times = comparison.align_values(trips["travel_time"])
        departures = departures % DAY
    best_times = np.fmin.reduce(comparison.align_values(trips["best_time"]), keepdims=True)

    bin_width = _select_bin_width(departures)
    first_bin = int(departures.min() // bin_width)
    bin_indices = (departures // bin_width).astype(np.int64) - first_bin

    def average_driven_trips(values: Floats) -> Floats:
        return _average_in_bins(values.reshape(len(values), -1)[:, is_driven], bin_indices)

    return TimeOfDayProfile(
        bin_centers=(first_bin + np.arange(bin_indices.max() + 1) + 0.5) * bin_width,
        bin_width=bin_width,
        regret=average_driven_trips(comparison.regret),
        travel_time=average_driven_trips(travel_times),
        best_time=average_driven_trips(best_times)[0],
    )


def _select_bin_width(departures: Floats) -> int:
    bin_count = max(len(departures) // MIN_TRIPS_PER_BIN, MIN_BIN_COUNT)
    bin_count = min(bin_count, MAX_BIN_COUNT, len(np.unique(departures)))
    duration = np.ptp(departures)
    return next((width for width in BIN_WIDTHS if duration <= bin_count * width), BIN_WIDTHS[-1])


def _average_in_bins(rows: Floats, bin_indices: Ints) -> Floats:
    """Average each row in bins, omitting the departures that are NaN in all rows."""
    has_value = ~np.isnan(rows).all(axis=0)
    sums = [np.bincount(bin_indices, np.where(has_value, row, 0)) for row in rows]
    with np.errstate(invalid="ignore"):
        return np.array(sums) / np.bincount(bin_indices, has_value)
