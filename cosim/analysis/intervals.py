"""95% confidence intervals for a mean over independent units, by the studentized bootstrap."""

from functools import lru_cache

import numpy as np

from cosim.io.arrays import Floats

MIN_UNIT_COUNT = 5  # with fewer units, there are too few distinct resamples
RESAMPLE_COUNT = 1999
TAIL_COUNT = (RESAMPLE_COUNT + 1) // 40  # 2.5% of the resamples
# The floor of a resample's variance, relative to the sample's. Without it, near-equal units give an unbounded t.
MIN_RELATIVE_VARIANCE = 0.05


def compute_interval(values: Floats) -> tuple[Floats, Floats]:
    """Compute the confidence interval of each column's mean.

    Resampling the t statistic accounts for the skew that a few hard pairs give to regret. Percentiles of the resampled
    mean would be far too narrow for the small number of pairs in most studies.

    Args:
        values: One row for each independent unit.

    Returns:
        The lower and the upper bound for each column. Both are NaN if there are too few units, or if all are equal.
    """
    if len(values) < MIN_UNIT_COUNT:
        return np.full(values.shape[1], np.nan), np.full(values.shape[1], np.nan)
    mean = values.mean(axis=0)
    deviation = values.std(axis=0)
    weights = _draw_resample_weights(len(values))
    with np.errstate(divide="ignore", invalid="ignore"):
        standardized = ((values - mean) / deviation).T
        resample_means = standardized @ weights
        resample_variances = standardized**2 @ weights - resample_means**2
        t_values = np.sort(resample_means / np.sqrt(np.maximum(resample_variances, MIN_RELATIVE_VARIANCE)), axis=1)
        low = mean - t_values[:, -TAIL_COUNT] * deviation
        high = mean - t_values[:, TAIL_COUNT - 1] * deviation
    has_variance = deviation > 1e-12 * abs(mean)
    return np.where(has_variance, low, np.nan), np.where(has_variance, high, np.nan)


@lru_cache(maxsize=1)
def _draw_resample_weights(unit_count: int) -> Floats:
    """Draw each unit's weight in each resample. The seed is fixed, so that a report is reproducible."""
    probabilities = np.full(unit_count, 1 / unit_count)
    return np.random.default_rng(0).multinomial(unit_count, probabilities, RESAMPLE_COUNT).T / unit_count
