"""Change points in an edge's daily profile, by a two-sample t test of log times on moving windows of several sizes.

The `cv` KDE does not smooth across these points. It follows gradual changes itself, so only large, sharp ones count,
and the time of day is circular. `observed.py` has a different detector, which segments one simulation's timeline.
"""

import numba
import numpy as np

from cosim.io.arrays import Bools, Floats, Ints
from cosim.io.clock import DAY

MIN_SPAN = 180.0  # seconds on each side of a change: longer than a signal's cycle, so that a red phase is no change
MAX_WINDOW = 64  # records on each side, unless MIN_SPAN holds more
MIN_CONTRAST = 0.4  # difference of the two sides' mean log times
MIN_EFFECT_SIZE = 2.0  # the same difference, in pooled standard deviations
MIN_STATISTIC = 25.0  # the squared t statistic
PRIOR_VARIANCE = 0.25**2  # of log times; it stabilizes the variance of small windows
PRIOR_COUNT = 4.0
BURST_GAP = 1800.0  # seconds between changes up to which they belong to one burst


@numba.njit(cache=True)
def _find_candidates(times_of_day: Floats, log_times: Floats) -> list[tuple[float, int, int, int]]:
    """List each significant change as (negated statistic, first record after it, left count, right count)."""
    count = len(times_of_day)
    unrolled = np.concatenate((times_of_day - DAY, times_of_day, times_of_day + DAY))
    sums = np.zeros(3 * count + 1)
    squares = np.zeros(3 * count + 1)
    for period in range(3):
        for record in range(count):
            index = period * count + record
            sums[index + 1] = sums[index] + log_times[record]
            squares[index + 1] = squares[index] + log_times[record] ** 2
    candidates = []
    span_begin = 0
    span_end = count
    for index in range(count, 2 * count):
        if unrolled[index] == unrolled[index - 1]:
            continue
        while unrolled[span_begin] < unrolled[index - 1] - MIN_SPAN:
            span_begin += 1
        while unrolled[span_end] < unrolled[index] + MIN_SPAN:
            span_end += 1
        size = max(min(index - span_begin, span_end - index), 1)
        while True:
            left = max(size, index - span_begin)
            right = max(size, span_end - index)
            if left + right > count:
                break
            left_mean = (sums[index] - sums[index - left]) / left
            right_mean = (sums[index + right] - sums[index]) / right
            contrast = (right_mean - left_mean) ** 2
            if contrast >= MIN_CONTRAST**2:
                residual = squares[index + right] - squares[index - left] - left * left_mean**2 - right * right_mean**2
                variance = (residual + PRIOR_COUNT * PRIOR_VARIANCE) / (left + right - 2 + PRIOR_COUNT)
                statistic = contrast / variance * left * right / (left + right)
                if statistic >= MIN_STATISTIC and contrast >= MIN_EFFECT_SIZE**2 * variance:
                    candidates.append((-statistic, index - count, left, right))
            size *= 2
            if size > MAX_WINDOW:
                break
    return candidates


@numba.njit(cache=True)
def _merge_bursts(times_of_day: Floats, accepted: Bools, is_slowdown: Bools) -> None:
    """Keep only the first and last change of a burst in which the edge recovers and then slows down again.

    Such alternation, as when one lane queues and another flows, is variance within one congested period.
    """
    records = np.flatnonzero(accepted)
    gaps = (times_of_day[records] - times_of_day[np.roll(records, 1)]) % DAY
    shift = -gaps.argmax()
    records = np.roll(records, shift)
    gaps = np.roll(gaps, shift)
    first = 0
    for end in range(1, len(records) + 1):
        if end == len(records) or gaps[end] > BURST_GAP:
            burst = records[first:end]
            if (~is_slowdown[burst[:-1]] & is_slowdown[burst[1:]]).any():
                accepted[burst[1:-1]] = False
            first = end


@numba.njit(cache=True)
def find_daily_change_points(times_of_day: Floats, times: Floats, offset: float) -> tuple[Ints, Floats]:
    """Find where an edge's travel time changes sharply. Time of day is circular.

    A slowdown begins at its first record, so it never applies to an earlier time. It ends halfway to the next record,
    but not before its last vehicle has left or the next has entered.

    Args:
        times_of_day: The records' times of day, sorted.
        times: Their travel times.
        offset: Seconds added before taking logarithms, so that a change of a few seconds does not count.

    Returns:
        For each change, in ascending order: the index of the first record after it, and its time. The first change's
        time is negative if it lies before midnight.
    """
    count = len(times_of_day)
    log_times = np.log(times + offset)
    candidates = _find_candidates(times_of_day, log_times)
    accepted = np.zeros(count, np.bool_)
    is_slowdown = np.zeros(count, np.bool_)
    for position in np.argsort(np.array([candidate[0] for candidate in candidates]), kind="mergesort"):
        _, record, left, right = candidates[position]
        overlaps = False
        contrast = 0.0
        for index in range(record - left, record + right):
            overlaps |= index > record - left and accepted[index % count]
            contrast += log_times[index % count] / (right if index >= record else -left)
        if not overlaps:
            accepted[record] = True
            is_slowdown[record] = contrast > 0
    gaps = times_of_day - np.roll(times_of_day, 1)
    gaps[0] += DAY
    if accepted.any():
        is_partial = gaps.max() > DAY / 2  # the end of a short recording does not precede its beginning
        accepted[gaps.argmax()] &= not is_partial
        if accepted.any():
            _merge_bursts(times_of_day, accepted, is_slowdown)
        if is_partial:
            accepted[gaps.argmax()] = True
            is_slowdown[gaps.argmax()] = False
    records = np.flatnonzero(accepted)
    change_times = times_of_day[records]
    for position, record in enumerate(records):
        if not is_slowdown[record]:
            change_times[position] -= max(min(gaps[record] / 2, gaps[record] - times[record - 1]), 0.0)
    return records, change_times
