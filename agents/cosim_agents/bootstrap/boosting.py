"""XGBoost's exact algorithm for one feature, the time of day, on a bootstrap sample."""

import numba
import numpy as np

from cosim_agents.bootstrap.forest import sample_prediction
from cosim_agents.bootstrap.record_pool import (
    CLOCK,
    FITTED,
    NEXT_FIT,
    SIZE,
    START,
    TARGET,
    find_first_record,
    is_earlier_nearer,
)
from cosim_agents.learner import Floats, Ints

# XGBoost's defaults.
ROUND_COUNT = 100
MAX_DEPTH = 6
LEARNING_RATE = 0.3
L2_PENALTY = 1.0
MIN_GAIN = 1e-6

MAX_INTERPOLATED_RECORDS = 16  # boosting fits this many records exactly, as one tree does


@numba.njit(cache=True)
def fit_boosted_values(weights: Floats, targets: Floats) -> Floats:
    """Fit boosted trees to one feature that has no ties.

    Args:
        weights: The weight of each sample.
        targets: The target of each sample, in ascending order of the feature.

    Returns:
        The fitted value of each sample.
    """
    size = len(targets)
    weight_sums = np.zeros(size + 1)  # prefix sums
    residual_sums = np.zeros(size + 1)
    for index in range(size):
        weight_sums[index + 1] = weight_sums[index] + weights[index]
        residual_sums[index + 1] = residual_sums[index] + weights[index] * targets[index]
    fitted = np.full(size, residual_sums[size] / weight_sums[size])
    # A stack of the unvisited nodes, with the leftmost on top. Each node starts where the previous one ended.
    ends = np.zeros(MAX_DEPTH + 1, np.int64)
    depths = np.zeros(MAX_DEPTH + 1, np.int64)
    for _ in range(ROUND_COUNT):
        for index in range(size):
            residual_sums[index + 1] = residual_sums[index] + weights[index] * (targets[index] - fitted[index])
        ends[0] = size
        depths[0] = 0
        top = 0
        start = 0
        while top >= 0:
            end = ends[top]
            depth = depths[top]
            residual = residual_sums[end] - residual_sums[start]
            weight = weight_sums[end] - weight_sums[start] + L2_PENALTY
            best_score = residual**2 / weight + MIN_GAIN
            best_split = 0
            for split in range(start + 1, end if depth < MAX_DEPTH else 0):
                left_residual = residual_sums[np.uint64(split)] - residual_sums[start]
                left_weight = weight_sums[np.uint64(split)] - weight_sums[start] + L2_PENALTY
                right_weight = weight + L2_PENALTY - left_weight
                # The score is multiplied by both weights, to avoid divisions.
                scaled_score = left_residual**2 * right_weight + (residual - left_residual) ** 2 * left_weight
                if scaled_score > best_score * left_weight * right_weight:
                    best_score = scaled_score / (left_weight * right_weight)
                    best_split = split
            if best_split:
                ends[top + 1] = best_split
                depths[top] = depths[top + 1] = depth + 1
                top += 1
            else:
                for index in range(start, end):
                    fitted[np.uint64(index)] += LEARNING_RATE * residual / weight
                start = end
                top -= 1
    return fitted


@numba.njit(cache=True)
def _fit_bootstrap_sample(records: Floats, rng: np.random.Generator) -> None:
    """Fit boosted trees to a bootstrap sample of `records`, and write the column `FITTED`."""
    size = len(records)
    weights = np.zeros(size)
    targets = np.zeros(size)
    for _ in range(size):
        drawn_index = int(rng.random() * size)
        first_index = find_first_record(records, records[drawn_index, CLOCK])  # it represents all with that time
        weights[first_index] += 1
        targets[first_index] += records[drawn_index, TARGET]
    record_indices = np.zeros(size, np.int64)
    sample_count = 0
    for index in range(size):
        records[index, FITTED] = np.nan
        if weights[index]:
            targets[sample_count] = targets[index] / weights[index]
            weights[sample_count] = weights[index]
            record_indices[sample_count] = index
            sample_count += 1
    for index, value in enumerate(fit_boosted_values(weights[:sample_count], targets[:sample_count])):
        records[record_indices[index], FITTED] = value


@numba.njit(cache=True)
def _get_nearest_fitted_value(records: Floats, clock: float) -> float:
    """Return the boosted trees' prediction. Their splits lie halfway between the sampled records."""
    later = find_first_record(records, clock)
    earlier = later - 1
    while earlier >= 0 and np.isnan(records[earlier, FITTED]):
        earlier -= 1
    while later < len(records) and np.isnan(records[later, FITTED]):
        later += 1
    return records[earlier if is_earlier_nearer(records, earlier, later, clock) else later, FITTED]


@numba.njit(cache=True)
def predict_edges(
    pool: Floats, index: Ints, clock: float, decision_number: int, reuse_fraction: float, rng: np.random.Generator
) -> Floats:
    """Predict each edge with its boosted trees, after refitting those that are due.

    Args:
        pool: The records of all edges. A fit updates the column `FITTED`.
        index: The block of each edge. A fit updates the column `NEXT_FIT`.
        clock: The time of day, in seconds.
        decision_number: The number of the current decision.
        reuse_fraction: A fit to n records is used for ceil(reuse_fraction * n) decisions.
        rng: The source of the bootstrap samples.

    Returns:
        Each edge's predicted target, or NaN if it has no records.
    """
    predictions = np.full(len(index), np.nan)
    for edge in np.flatnonzero(index[:, SIZE]):
        records = pool[index[edge, START] : index[edge, START] + index[edge, SIZE]]
        if len(records) <= MAX_INTERPOLATED_RECORDS:
            predictions[edge] = sample_prediction(records, clock, 0, rng)
            continue
        if decision_number >= index[edge, NEXT_FIT]:
            _fit_bootstrap_sample(records, rng)
            index[edge, NEXT_FIT] = decision_number + np.ceil(reuse_fraction * len(records))
        predictions[edge] = _get_nearest_fitted_value(records, clock)
    return predictions
