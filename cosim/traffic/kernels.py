"""Compiled kernels for random draws, for grouping records, and for the `silverman` bandwidth rule.

An edge's records are sorted by time of day, which is circular.
"""

import math

import numba
import numpy as np

from cosim.io.arrays import Bools, Floats, Ints
from cosim.io.clock import DAY

# Both cutoffs are squared distances in bandwidths, beyond that of the nearest record.
MEAN_CUTOFF = 50.0  # a relative weight of 1e-11
PROPOSAL_CUTOFF = 9.0  # rejection sampling proposes nearer records at the full rate
TOLERANCE = 2e-4  # the relative error of a tabulated mean


@numba.njit(cache=True, inline="always")
def _mix_bits(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@numba.njit(cache=True)
def draw_uniform(key: int, edge: int, draw: int) -> float:
    """Draw a number that depends only on the arguments (the SplitMix64 generator).

    Args:
        key: The seed.
        edge: The index of the stream.
        draw: The index within the stream. `add_noise` uses 0 and 1.

    Returns:
        A number in (0, 1).
    """
    increment = np.uint64(0x9E3779B97F4A7C15)
    stream = _mix_bits(np.uint64(key) + np.uint64(edge + 1) * increment)
    return (np.float64(_mix_bits(stream + np.uint64(draw + 1) * increment) >> np.uint64(12)) + 0.5) / 2.0**52


@numba.njit(cache=True)
def _draw_normal(key: int, edge: int) -> float:
    return math.sqrt(-2 * math.log(draw_uniform(key, edge, 0))) * math.cos(2 * math.pi * draw_uniform(key, edge, 1))


@numba.njit(cache=True)
def add_noise(value: float, deviation: float, key: int, edge: int) -> float:
    """Add Gaussian noise clipped to ± `value`, which keeps the mean.

    Args:
        value: A travel time.
        deviation: The standard deviation before clipping.
        key: The seed.
        edge: The index of the stream.

    Returns:
        A travel time that is never negative.
    """
    return value + min(max(_draw_normal(key, edge) * deviation, -value), value)


@numba.njit(cache=True)
def draw_normals(key: int, edges: Ints) -> Floats:
    """Draw a standard normal number for each edge (the Box-Muller transform).

    Args:
        key: The seed.
        edges: The indices of the streams.

    Returns:
        The numbers. Each depends only on `key` and its edge.
    """
    return np.array([_draw_normal(key, edge) for edge in edges])


@numba.njit(cache=True, inline="always")
def _wrap_time(time: float) -> float:
    return time if 0 <= time < DAY else time % DAY  # the remainder is slow


@numba.njit(cache=True)
def _compute_distance(time: float, other_time: float) -> float:
    return min(abs(time - other_time), DAY - abs(time - other_time))


@numba.njit(cache=True)
def _find_neighbors(times_of_day: Floats, time: float, bandwidth: float, cutoff: float) -> tuple[float, int, int]:
    """Return the nearest record's squared distance in bandwidths, and the first index and count within `cutoff`."""
    next_index = np.searchsorted(times_of_day, time)
    next_distance = _compute_distance(times_of_day[next_index % len(times_of_day)], time)
    previous_distance = _compute_distance(times_of_day[next_index - 1], time)
    nearest = (min(next_distance, previous_distance) / bandwidth) ** 2
    radius = bandwidth * math.sqrt(nearest + cutoff)
    if radius >= DAY / 2:
        return nearest, 0, len(times_of_day)
    low = (time - radius) % DAY
    high = (time + radius) % DAY
    first = np.searchsorted(times_of_day, low)
    end = np.searchsorted(times_of_day, high)
    return nearest, int(first), int(end - first) + (len(times_of_day) if low > high else 0)


@numba.njit(cache=True)
def _compute_exact_mean(times_of_day: Floats, travel_times: Floats, bandwidth: float, time: float) -> float:
    nearest, first, count = _find_neighbors(times_of_day, time, bandwidth, MEAN_CUTOFF)
    weighted_sum = 0.0
    weight_sum = 0.0
    start = first - len(times_of_day)  # negative indices wrap at midnight
    for record in range(start, start + count):
        weight = math.exp(0.5 * (nearest - (_compute_distance(times_of_day[record], time) / bandwidth) ** 2))
        weighted_sum += weight * travel_times[record]
        weight_sum += weight
    return weighted_sum / weight_sum


@numba.njit(cache=True)
def compute_means(
    starts: Ints,
    times_of_day: Floats,
    travel_times: Floats,
    bandwidths: Floats,
    table: Floats,
    position: float,
    time: float,
) -> Floats:
    """Compute every edge's mean.

    Args:
        starts: The index of each edge's first record, then the record count.
        times_of_day: Each record's time of day.
        travel_times: Each record's travel time.
        bandwidths: Each edge's bandwidth in time of day.
        table: The results of `tabulate_means`, a row for each node and a column for each edge.
        position: `time` as a fractional row of `table`.
        time: The time of day.

    Returns:
        The means, interpolated from `table` or, where it has NaN or no row, computed from the records.
    """
    row = min(int(position), len(table) - 2)
    fraction = position - row if position <= len(table) - 1 else np.nan
    means = np.empty(len(bandwidths))
    for edge in range(len(means)):
        means[edge] = table[row, edge] + fraction * (table[row + 1, edge] - table[row, edge])
    for edge in range(len(means)):
        if np.isnan(means[edge]):
            first = starts[edge]
            end = starts[edge + 1]
            if first < end:
                means[edge] = _compute_exact_mean(
                    times_of_day[first:end], travel_times[first:end], bandwidths[edge], time
                )
            else:
                means[edge] = table[0, edge]
    return means


@numba.njit(cache=True)
def _draw_record(times_of_day: Floats, bandwidth: float, time: float, key: int, edge: int) -> int:
    """Draw an index in proportion to its weight, by rejection from an envelope with a near and a far level."""
    nearest, first, near_count = _find_neighbors(times_of_day, time, bandwidth, PROPOSAL_CUTOFF)
    far_level = math.exp(-0.5 * PROPOSAL_CUTOFF)
    draw = 2
    while True:
        offset = draw_uniform(key, edge, draw) * (near_count + (len(times_of_day) - near_count) * far_level)
        level = 1.0
        if offset >= near_count:
            offset = near_count + (offset - near_count) / far_level
            level = far_level
        record = (first + int(offset)) % len(times_of_day)
        weight = math.exp(0.5 * (nearest - (_compute_distance(times_of_day[record], time) / bandwidth) ** 2))
        if draw_uniform(key, edge, draw + 1) * level < weight:
            return record
        draw += 2


@numba.njit(cache=True)
def draw_samples(
    starts: Ints,
    times_of_day: Floats,
    travel_times: Floats,
    bandwidths: Floats,
    noise_scales: Floats,
    edges: Ints,
    time: float,
    key: int,
) -> Floats:
    """Draw a record for each edge, and add clipped noise.

    Args:
        starts: The index of each edge's first record, then the record count.
        times_of_day: Each record's time of day.
        travel_times: Each record's travel time.
        bandwidths: Each edge's bandwidth in time of day.
        noise_scales: Each edge's bandwidth in travel time.
        edges: The edges to sample.
        time: The time of day.
        key: The seed of the draws.

    Returns:
        A travel time for each of `edges`; NaN for one without records.
    """
    samples = np.full(len(edges), np.nan)
    for position, edge in enumerate(edges):
        first = starts[edge]
        end = starts[edge + 1]
        if first < end:
            record = first + _draw_record(times_of_day[first:end], bandwidths[edge], time, key, edge)
            samples[position] = add_noise(travel_times[record], noise_scales[edge], key, edge)
    return samples


@numba.njit(cache=True)
def compute_bandwidth(values: Floats) -> float:
    """Compute a bandwidth by Silverman's rule of thumb for two dimensions, where it equals Scott's.

    Args:
        values: One coordinate of the records.

    Returns:
        The bandwidth, which is exactly 0 if all values are equal.
    """
    total = 0.0
    squares = 0.0
    for value in values:
        difference = value - values[0]
        total += difference
        squares += difference * difference
    return math.sqrt(max(squares - total * total / len(values), 0.0) / len(values)) * len(values) ** (-1 / 6)


@numba.njit(cache=True, inline="always")
def _add_to_node(counts: Floats, sums: Floats, node: int, weight: float, travel_time: float) -> None:
    counts[np.uint64(node)] += weight
    sums[np.uint64(node)] += weight * travel_time


@numba.njit(cache=True, fastmath={"contract"})
def tabulate_means(
    times_of_day: Floats, travel_times: Floats, bandwidth: float, begin: float, step: float, node_count: int
) -> Floats:
    """Compute one edge's mean on a grid of times, by binning its records.

    Args:
        times_of_day: The records' times of day.
        travel_times: Their travel times.
        bandwidth: The edge's bandwidth in time of day.
        begin: The time of the first node.
        step: The seconds between nodes.
        node_count: The number of nodes.

    Returns:
        The mean at each node; NaN where binning or linear interpolation would be inaccurate.
    """
    counts = np.zeros(node_count)
    sums = np.zeros(node_count)
    for record in range(len(times_of_day)):  # quadratic binning onto three nodes: the error is of third order
        position = _wrap_time(times_of_day[record] - begin) / step
        node = min(max(round(position), 1), node_count - 2)
        offset = position - node
        _add_to_node(counts, sums, node - 1, offset * (offset - 1) / 2, travel_times[record])
        _add_to_node(counts, sums, node, 1 - offset * offset, travel_times[record])
        _add_to_node(counts, sums, node + 1, offset * (offset + 1) / 2, travel_times[record])
    kernel = np.empty(2 * node_count - 1)
    for lag in range(node_count):
        z = _compute_distance(lag * step, 0.0) / bandwidth
        weight = math.exp(-0.5 * z * z) if z < 30 else 0.0
        kernel[node_count - 1 + lag] = weight
        kernel[node_count - 1 - lag] = weight
    weight_sums = np.zeros(node_count)
    weighted_sums = np.zeros(node_count)
    for source in np.flatnonzero(counts):
        window = kernel[node_count - 1 - source :]
        count = counts[source]
        total = sums[source]
        for node in range(node_count):
            weight_sums[node] += count * window[node]
            weighted_sums[node] += total * window[node]
    # Binning is accurate while a weight changes little from node to node. It changes faster for distant records.
    max_distance = 0.3 * bandwidth / step - 3
    min_weight = math.exp(-0.5 * min(max_distance, 20.0) ** 2) if max_distance > 0 else np.inf
    means = np.where(weight_sums > min_weight, weighted_sums / weight_sums, np.nan)
    accurate_means = means.copy()
    for node in range(node_count):
        middle = min(max(node, 1), node_count - 2)
        curvature = abs(means[middle - 1] - 2 * means[middle] + means[middle + 1])
        if not curvature / 8 <= TOLERANCE * means[node]:
            accurate_means[node] = np.nan
    return accurate_means


@numba.njit(cache=True)
def group_by_edge(
    batch: tuple[Ints, Floats, Floats, Bools],
    next_indices: Ints,
    columns: tuple[Floats, Floats, Bools],
    recorded_seconds: Bools,
) -> None:
    """Copy a batch of records into arrays that are grouped by edge.

    Args:
        batch: Edges (-1 to skip the record), entry times, travel times and censoring flags.
        next_indices: Each edge's next free index in `columns`, advanced in place.
        columns: The output: times of day, travel times and censoring flags.
        recorded_seconds: Set for each second of the day that has a record.
    """
    edges, entered, batch_times, batch_censored = batch
    times_of_day, travel_times, censored = columns
    for record, edge in enumerate(edges):
        if edge >= 0:
            time = _wrap_time(entered[record])
            times_of_day[next_indices[edge]] = time
            travel_times[next_indices[edge]] = batch_times[record]
            censored[next_indices[edge]] = batch_censored[record]
            recorded_seconds[int(time)] = True
            next_indices[edge] += 1
