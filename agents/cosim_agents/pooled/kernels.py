"""The compiled kernels of `pooled`. They operate on rows of the type `ROW_DTYPE`, one for each visited edge."""

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from cosim_agents.learner import Floats, Ints

BIN_COUNT = 48  # time bins in one period
BUMP_COUNT = 12  # Gaussian basis functions in a daily curve
TERM_COUNT = 1 + BUMP_COUNT  # an edge's coefficients: its level, then its bumps

ROW_DTYPE = np.dtype(
    [
        ("edge", "i8"),
        ("bin_moments", "f8", (BIN_COUNT, 3)),  # the count, sum and sum of squares of the edge's times
        ("count", "f8"),
        ("surprise_since_fit", "f8"),  # an observation with a typical error adds 1
        ("floor", "f8"),  # the part of the time that is not delay, in seconds
        ("prior_mean", "f8", (TERM_COUNT,)),  # of the coefficients; the bumps' are in units of `amplitude`
        ("level_scale", "f8"),  # the prior standard deviation of the level, relative to other edges
        ("prior_noise", "f8"),
        ("reference_noise", "f8"),  # the noise at which `amplitude` is 1
        ("noise", "f8"),  # the variance of the delay, divided by its squared mean
        ("amplitude", "f8"),  # of the daily curve, relative to other edges
        ("mean", "f8", (TERM_COUNT,)),  # of the posterior
        ("covariance", "f8", (TERM_COUNT, TERM_COUNT)),
    ]
)
ROW_FIELD_KEYS = {
    "edge": "edge",
    "cells": "bin_moments",
    "count": "count",
    "news": "surprise_since_fit",
    "floor": "floor",
    "prior": "prior_mean",
    "level_spread": "level_scale",
    "prior_noise": "prior_noise",
    "plain_noise": "reference_noise",
    "noise": "noise",
    "swing": "amplitude",
    "mean": "mean",
    "covariance": "covariance",
}
type Rows = NDArray[Any]

PRIOR_NOISE_WEIGHT = 4.0  # in observations
MAX_RELATIVE_NOISE = 16.0  # in the formula of the amplitude, relative to `reference_noise`
BIN_DELAY_RANGE = (0.25, 7200.0)  # seconds; a bin's mean delay is clipped, so that the likelihood has a maximum
LOG_DELAY_RANGE = (-3.0, 11.0)  # of a fitted delay; much wider than BIN_DELAY_RANGE


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def invert_matrix(matrix: Floats, pivot_row: Floats) -> None:
    """Invert a matrix in place by Gauss-Jordan elimination.

    Args:
        matrix: A positive definite matrix.
        pivot_row: A work buffer with the length of one row.
    """
    size = len(matrix)
    for k in range(size):
        scale = 1 / matrix[k, k]
        matrix[k, k] = 1.0
        for j in range(size):
            pivot_row[j] = matrix[k, j] * scale
        for i in range(size):
            factor = matrix[i, k]
            matrix[i, k] = 0.0
            for j in range(size):
                matrix[i, j] -= factor * pivot_row[j]
        for j in range(size):
            matrix[k, j] = pivot_row[j]


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def fit_rows(
    rows: Rows, row_indices: Ints, basis: Floats, precision: Floats, amplitude_exponent: float, max_steps: int
) -> None:
    """Take Newton steps toward the posterior modes of some edges, under a Gamma likelihood with a logarithmic link.

    Args:
        rows: The rows of all visited edges. The posterior, noise and amplitude are updated in place.
        row_indices: The rows to fit.
        basis: The value of each term in each time bin.
        precision: The prior precision of the coefficients, for a `level_scale` and an `amplitude` of 1.
        amplitude_exponent: An edge's amplitude is its relative noise to this power.
        max_steps: The maximum number of steps for each row.
    """
    gradient = np.empty(TERM_COUNT)
    buffer = np.empty(TERM_COUNT)
    inverse_scales = np.empty(TERM_COUNT)
    delay_ratios = np.empty(BIN_COUNT)
    for row_index in row_indices:
        row = rows[row_index]
        moments = row["bin_moments"]
        mean = row["mean"]
        prior_mean = row["prior_mean"]
        hessian = row["covariance"]  # each step ends by inverting it in place
        floor = row["floor"]
        for _ in range(max_steps):
            # Estimate the noise and the amplitude from the residuals.
            squared_error_sum = 0.0
            log_delay_sum = 0.0
            for b in range(BIN_COUNT):
                if moments[b, 0] > 0:
                    count = moments[b, 0]
                    log_delay = 0.0
                    for i in range(TERM_COUNT):
                        log_delay += basis[b, i] * mean[i]
                    delay = math.exp(min(max(log_delay, LOG_DELAY_RANGE[0]), LOG_DELAY_RANGE[1]))
                    time = floor + delay
                    squared_error_sum += (moments[b, 2] - 2 * time * moments[b, 1] + count * time * time) / delay**2
                    bin_delay = min(max(moments[b, 1] / count - floor, BIN_DELAY_RANGE[0]), BIN_DELAY_RANGE[1])
                    delay_ratios[b] = bin_delay / delay
                    log_delay_sum += count * log_delay
            noise_sum = PRIOR_NOISE_WEIGHT * row["prior_noise"] + squared_error_sum
            noise = min(max(noise_sum / (PRIOR_NOISE_WEIGHT + max(row["count"] - 1, 0.0)), 1e-4), 10.0)
            row["noise"] = noise
            # A green wave gives an edge a small delay and so a high relative noise, which does not indicate congestion.
            discount = math.exp(min(log_delay_sum / max(row["count"], 1e-9) - prior_mean[0], 0.0))
            row["amplitude"] = min(noise * discount / row["reference_noise"], MAX_RELATIVE_NOISE) ** amplitude_exponent

            # The gradient and Hessian of the prior. `buffer` holds the scaled residuals.
            inverse_scales[0] = 1 / row["level_scale"]
            buffer[0] = (mean[0] - prior_mean[0]) / row["level_scale"]
            for i in range(1, TERM_COUNT):
                inverse_scales[i] = 1 / row["amplitude"]
                buffer[i] = mean[i] / row["amplitude"] - prior_mean[i]
            for i in range(TERM_COUNT):
                gradient[i] = 0.0
                for j in range(TERM_COUNT):
                    hessian[i, j] = precision[i, j] * inverse_scales[i] * inverse_scales[j]
                    gradient[i] -= precision[i, j] * inverse_scales[i] * buffer[j]

            # The gradient and Hessian of the likelihood.
            for b in range(BIN_COUNT):
                if moments[b, 0] > 0:
                    weight = moments[b, 0] / noise
                    # A mix of the expected curvature, which overshoots upward, and the observed, which does downward.
                    curvature = weight * (0.4 + 0.6 * delay_ratios[b])
                    for i in range(TERM_COUNT):
                        if basis[b, i] > 0:
                            gradient[i] += weight * (delay_ratios[b] - 1) * basis[b, i]
                            for j in range(TERM_COUNT):
                                hessian[i, j] += curvature * basis[b, i] * basis[b, j]

            # The Newton step, which `buffer` holds, is shortened so that no coefficient changes by more than 2.
            invert_matrix(hessian, buffer)
            max_change = 0.0
            for i in range(TERM_COUNT):
                buffer[i] = 0.0
                for j in range(TERM_COUNT):
                    buffer[i] += hessian[i, j] * gradient[j]
                max_change = max(max_change, abs(buffer[i]))
            for i in range(TERM_COUNT):
                mean[i] += buffer[i] / max(max_change / 2, 1.0)
            if max_change < 0.05:
                break
        row["surprise_since_fit"] = 0.0


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def predict_log_delays(rows: Rows, row_indices: Ints, terms: Floats) -> tuple[Floats, Floats]:
    """Evaluate the posteriors of some edges at one time.

    Args:
        rows: The rows of all visited edges.
        row_indices: The rows to evaluate.
        terms: The value of each term at that time.

    Returns:
        The mean and the variance of each edge's log delay.
    """
    means = np.zeros(len(row_indices))
    variances = np.zeros(len(row_indices))
    for index in range(len(row_indices)):
        mean = rows[row_indices[index]]["mean"]
        covariance = rows[row_indices[index]]["covariance"]
        for i in range(TERM_COUNT):
            if terms[i] > 0:
                total = 0.0
                for j in range(TERM_COUNT):
                    total += covariance[i, j] * terms[j]
                means[index] += mean[i] * terms[i]
                variances[index] += total * terms[i]
    return means, variances


@numba.njit(cache=True)
def accumulate_moments(rows: Rows, row_indices: Ints, bins: Ints, times: Floats, weight: float) -> None:
    """Add observations to the moments of their time bins.

    Args:
        rows: The rows of all visited edges. They are updated in place.
        row_indices: The row of each observation.
        bins: The time bin of each observation.
        times: The travel time of each observation, in seconds.
        weight: 1 to add the observations, or -1 to remove them.
    """
    for index in range(len(row_indices)):
        row = rows[row_indices[index]]
        moments = row["bin_moments"][bins[index]]
        moments[0] += weight
        moments[1] += weight * times[index]
        moments[2] += weight * times[index] ** 2
        row["count"] += weight
