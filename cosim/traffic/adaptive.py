"""Compiled kernels of the `cv` bandwidth rule: nested windows in time of day, chosen by local cross-validation.

The day has a node every `STEP` seconds. A node's distribution is uniform over the records in its window, mixed with
the next wider window's distribution as if that were `FALLBACK_COUNT` more records. The widest window is the segment
between two change points, and no window reaches beyond it. Between nodes, the two distributions are mixed linearly.

Record indices are unrolled: with n records on the edge, index i + n is record i on the next day.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from cosim.io.arrays import Floats, Ints
from cosim.io.clock import DAY
from cosim.traffic.kernels import add_noise, draw_uniform

STEP = 120.0  # seconds between nodes; also the length of a cross-validation block
NODE_COUNT = int(DAY / STEP)
RADII = (5, 8, 12, 20, 32, 50, 80, 128)  # of each level's window, in blocks on each side of the node's own
LEVEL_COUNT = len(RADII)  # as a level, it stands for the whole segment
FALLBACK_COUNT = 2.0
VALIDATION_RADIUS = 30  # non-empty blocks on each side of a node, whose errors choose its level


class Series(NamedTuple):
    """One edge's records and change points."""

    times_of_day: Floats  # sorted
    sums: Floats  # cumulative travel times
    change_records: Ints
    change_times: Floats


class Fit(NamedTuple):
    """All edges' series end to end, and the level of each edge's window at each node."""

    starts: Ints
    times_of_day: Floats
    sums: Floats
    change_starts: Ints
    change_records: Ints
    change_times: Floats
    levels: NDArray[np.uint8]


@numba.njit(cache=True)
def _get_series(fit: Fit, edge: int) -> Series:
    records = slice(fit.starts[edge], fit.starts[edge + 1])
    changes = slice(fit.change_starts[edge], fit.change_starts[edge + 1])
    return Series(fit.times_of_day[records], fit.sums[records], fit.change_records[changes], fit.change_times[changes])


@numba.njit(cache=True)
def _find_record(times_of_day: Floats, time: float) -> int:
    """Find the unrolled index of the first record at or after `time`."""
    day = math.floor(time / DAY)
    return day * len(times_of_day) + int(np.searchsorted(times_of_day, time - day * DAY))


@numba.njit(cache=True)
def _sum_before(sums: Floats, index: int) -> float:
    day, record = divmod(index, len(sums))
    return float(day * sums[-1] + (sums[record - 1] if record else 0.0))


@numba.njit(cache=True)
def _find_segment(series: Series, time: float) -> tuple[int, int]:
    """Find the unrolled range of the records between the change points around `time`; one day's if there are none."""
    count = len(series.times_of_day)
    if not len(series.change_times):
        first = _find_record(series.times_of_day, time - DAY / 2)
        return first, first + count
    day = math.floor((time - series.change_times[0]) / DAY)
    change = max(int(np.searchsorted(series.change_times, time - day * DAY, side="right")), 1)
    end = series.change_records[change] if change < len(series.change_records) else series.change_records[0] + count
    return day * count + series.change_records[change - 1], day * count + end


@numba.njit(cache=True)
def _find_window(times_of_day: Floats, segment: tuple[int, int], node: int, level: int) -> tuple[int, int]:
    first = max(_find_record(times_of_day, (node - RADII[level] - 0.5) * STEP), segment[0])
    end = min(_find_record(times_of_day, (node + RADII[level] + 0.5) * STEP), segment[1])
    return first, max(first, end)


@numba.njit(cache=True)
def _compute_node_mean(series: Series, segment: tuple[int, int], node: int, lowest_level: int) -> float:
    mean = (_sum_before(series.sums, segment[1]) - _sum_before(series.sums, segment[0])) / (segment[1] - segment[0])
    for level in range(LEVEL_COUNT - 1, lowest_level - 1, -1):
        first, end = _find_window(series.times_of_day, segment, node, level)
        total = _sum_before(series.sums, end) - _sum_before(series.sums, first)
        mean = (total + FALLBACK_COUNT * mean) / (end - first + FALLBACK_COUNT)
    return mean


@numba.njit(cache=True)
def fit_edge(series: Series) -> tuple[NDArray[np.uint8], Floats]:
    """Choose each node's level by leave-one-block-out cross-validation on the blocks around it.

    Args:
        series: The edge's records and change points.

    Returns:
        Each node's level, and each node's mean with midnight at both ends. The mean is NaN next to a change point.
    """
    margin = RADII[-1]
    bounds = np.array(
        [_find_record(series.times_of_day, (block - 0.5) * STEP) for block in range(-margin, NODE_COUNT + margin + 1)]
    )
    bound_sums = np.array([_sum_before(series.sums, index) for index in bounds])
    means = np.empty((NODE_COUNT, LEVEL_COUNT + 1))
    errors = np.zeros((NODE_COUNT + 1, LEVEL_COUNT + 1))  # cumulative over the non-empty blocks
    ranks = np.empty(NODE_COUNT, np.int64)
    block_count = 0
    for node in range(NODE_COUNT):
        first, end = _find_segment(series, node * STEP)
        # Indices and cumulative sums both ascend, so clipping each to the segment gives matching values.
        first_sum = _sum_before(series.sums, first)
        end_sum = _sum_before(series.sums, end)
        block = node + margin
        held_count = max(min(bounds[block + 1], end) - max(bounds[block], first), 0)
        held_sum = max(min(bound_sums[block + 1], end_sum) - max(bound_sums[block], first_sum), 0.0)
        is_validated = 0 < held_count < end - first
        mean = (end_sum - first_sum) / (end - first)
        prediction = (end_sum - first_sum - held_sum) / max(end - first - held_count, 1)
        for level in range(LEVEL_COUNT, -1, -1):
            if level < LEVEL_COUNT:
                low = block - RADII[level]
                high = block + RADII[level] + 1
                count = max(min(bounds[high], end) - max(bounds[low], first), 0)
                total = max(min(bound_sums[high], end_sum) - max(bound_sums[low], first_sum), 0.0)
                mean = (total + FALLBACK_COUNT * mean) / (count + FALLBACK_COUNT)
                prediction = (total - held_sum + FALLBACK_COUNT * prediction) / (count - held_count + FALLBACK_COUNT)
            means[node, level] = mean
            if is_validated:
                error = (held_sum - held_count * prediction) ** 2 / held_count
                errors[block_count + 1, level] = errors[block_count, level] + error
        ranks[node] = block_count
        block_count += is_validated
    levels = _choose_levels(errors[: block_count + 1], ranks)
    table = np.array([means[node % NODE_COUNT, levels[node % NODE_COUNT]] for node in range(NODE_COUNT + 1)])
    for time in series.change_times:
        node = math.ceil(time / STEP) % NODE_COUNT
        table[node] = np.nan
    table[-1] = table[0]
    return levels, table


@numba.njit(cache=True)
def _choose_levels(errors: Floats, ranks: Ints) -> NDArray[np.uint8]:
    """Choose for each node the level with the least error on the blocks around its rank; the widest of equals."""
    block_count = len(errors) - 1
    levels = np.full(NODE_COUNT, LEVEL_COUNT, np.uint8)
    if not block_count:
        return levels
    size = min(2 * VALIDATION_RADIUS, block_count)
    for node in range(NODE_COUNT):
        first = (ranks[node] - size // 2) % block_count
        end = min(first + size, block_count)
        min_error = np.inf
        for level in range(LEVEL_COUNT, -1, -1):
            error = errors[end, level] - errors[first, level] + errors[first + size - end, level]
            if error < min_error * (1 - 1e-9):
                min_error = error
                levels[node] = level
    return levels


@numba.njit(cache=True)
def compute_means(fit: Fit, table: Floats, time: float) -> Floats:
    """Compute every edge's mean.

    Args:
        fit: The fitted series.
        table: The means of `fit_edge`, a row for each node and a column for each edge.
        time: The time of day.

    Returns:
        The means, from `table` or, where it has NaN, from the records.
    """
    node = min(int(time / STEP), NODE_COUNT - 1)
    fraction = time / STEP - node
    means = table[node] + fraction * (table[node + 1] - table[node])
    for edge in np.flatnonzero(np.isnan(means)):
        series = _get_series(fit, int(edge))
        segment = _find_segment(series, time)
        before = _compute_node_mean(series, segment, node, int(fit.levels[edge, node]))
        after = _compute_node_mean(series, segment, node + 1, int(fit.levels[edge, (node + 1) % NODE_COUNT]))
        means[edge] = before + fraction * (after - before)
    return means


@numba.njit(cache=True)
def draw_samples(fit: Fit, noise_scales: Floats, edges: Ints, time: float, key: int) -> Floats:
    """Draw a record for each edge, and add noise in proportion to its travel time.

    Args:
        fit: The fitted series.
        noise_scales: Each edge's relative bandwidth in travel time.
        edges: The edges to sample.
        time: The time of day.
        key: The seed of the draws.

    Returns:
        A travel time for each of `edges`; NaN for one without records.
    """
    samples = np.full(len(edges), np.nan)
    for position, edge in enumerate(edges):
        series = _get_series(fit, edge)
        if not len(series.times_of_day):
            continue
        node = int(time / STEP + draw_uniform(key, edge, 2))
        segment = _find_segment(series, time if len(series.change_times) else node * STEP)
        first, end = segment
        for level in range(int(fit.levels[edge, node % NODE_COUNT]), LEVEL_COUNT):
            low, high = _find_window(series.times_of_day, segment, node, level)
            if draw_uniform(key, edge, 4 + level) * (high - low + FALLBACK_COUNT) < high - low:
                first = low
                end = high
                break
        record = (first + int(draw_uniform(key, edge, 3) * (end - first))) % len(series.times_of_day)
        value = series.sums[record] - _sum_before(series.sums, record)
        samples[position] = add_noise(value, noise_scales[edge] * value, key, edge)
    return samples
