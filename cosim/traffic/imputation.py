"""Estimates for what a recording lacks: the full time of a censored record, and the time of an edge without records."""

import numba
import numpy as np
lazy from scipy.spatial import KDTree

from cosim.io.arrays import Bools, Floats, Ints
from cosim.io.clock import DAY
from cosim.network.graph import Network

DONOR_COUNT = 8  # longer records from which a censored one is imputed
DONOR_SCALE = 300.0  # seconds of time of day at which a donor's weight is halved
NEIGHBOR_COUNT = 20  # recorded edges from which an unrecorded one is estimated
JAM_DELAY = 60.0  # seconds; an edge whose mean exceeds twice its base time by this much is no analogue


@numba.njit(cache=True)
def impute_censored(times_of_day: Floats, times: Floats, censored: Bools, base_time: float) -> None:
    """Replace each lower bound by the weighted mean of the nearest records that took longer.

    The longest bound goes first, so that imputed records are donors too. With equal weights and all longer records as
    donors, the result has the Kaplan-Meier mean (Efron's redistribution to the right).

    Args:
        times_of_day: One edge's times of day, sorted.
        times: Their travel times, changed in place.
        censored: Which of `times` are lower bounds.
        base_time: The least value for a bound that no record exceeds.
    """
    count = len(times_of_day)
    observed = times.copy()
    records = np.flatnonzero(censored)
    for record in records[np.argsort(-observed[records], kind="mergesort")]:
        before = 1
        after = 1
        donor_count = 0
        total = 0.0
        weights = 0.0
        while before + after <= count and donor_count < DONOR_COUNT:
            gap_before = (times_of_day[record] - times_of_day[record - before]) % DAY
            gap_after = (times_of_day[(record + after) % count] - times_of_day[record]) % DAY
            if gap_before <= gap_after:
                donor = record - before
                before += 1
            else:
                donor = (record + after) % count
                after += 1
            if observed[donor] > observed[record]:
                weight = 1 / (1 + (min(gap_before, gap_after) / DONOR_SCALE) ** 2)
                total += weight * times[donor]
                weights += weight
                donor_count += 1
        times[record] = total / weights if donor_count else max(observed[record], base_time)


def compute_base_times(network: Network) -> Floats:
    """Compute each edge's time on an empty road.

    Args:
        network: The road network.

    Returns:
        Free-flow time plus the mean wait at the edge's signal.
    """
    return network.free_flow + network.feature("signal_wait")


def estimate_unrecorded(network: Network, counts: Ints, means: Floats) -> Floats:
    """Estimate the edges without records: base time, plus the delay of the most similar, least used recorded edges.

    Args:
        network: The road network.
        counts: Each edge's number of records.
        means: Each edge's mean travel time; ignored where `counts` is 0.

    Returns:
        A time for every edge, at least its free-flow time. Recorded edges get their base time.
    """
    estimates = compute_base_times(network)
    delays = means - estimates
    analogues = np.flatnonzero((counts > 0) & (delays <= estimates + JAM_DELAY))
    unrecorded = np.flatnonzero(counts == 0)
    if not len(analogues) or not len(unrecorded):
        return estimates
    # A distance of 1 is a factor of e in free-flow time. The kind of junction outweighs all else.
    features = np.column_stack(
        [
            4 * network.feature("stop"),
            2 * network.feature("yields"),
            np.log1p(network.feature("signal_wait")),
            np.log1p(network.free_flow),
            np.log1p(network.feature("speed_limit")),
            0.5 * network.feature("lanes"),
            0.5 * np.log1p(counts),
        ]
    )
    ranks = np.arange(min(NEIGHBOR_COUNT, len(analogues))) + 1
    neighbors = analogues[KDTree(features[analogues]).query(features[unrecorded], ranks)[1]]
    # Winsorized, so that one congested neighbor does not slow all unrecorded edges of a small network.
    median = np.median(delays[neighbors], axis=1, keepdims=True)
    limit = 2 + 5 * np.median(np.abs(delays[neighbors] - median), axis=1, keepdims=True)
    estimates[unrecorded] += np.clip(delays[neighbors], median - limit, median + limit).mean(axis=1)
    return np.maximum(estimates, network.free_flow)
