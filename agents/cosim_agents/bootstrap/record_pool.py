"""The observations of all edges in one array, the pool. Each edge has a contiguous block, sorted by time of day."""

import numba
import numpy as np

from cosim_agents.learner import Floats, Ints

# The columns of the pool. Checkpoints store this layout.
CLOCK = 0
TARGET = 1
FITTED = 2  # the boosted trees' value, or NaN if the record is not in their bootstrap sample

# The columns of the index, which has a row for each edge. Checkpoints store this layout.
START = 0
SIZE = 1
CAPACITY = 2
NEXT_FIT = 3  # the number of the decision at which the boosted trees are refitted


@numba.njit(cache=True)
def insert_records(pool: Floats, index: Ints, used_row_count: int, edges: Ints, records: Floats) -> int:
    """Insert records in sorted order. A full block moves to the end of the pool, with twice the capacity.

    Args:
        pool: The records of all edges. It must have `count_additional_rows` unused rows.
        index: The block of each edge.
        used_row_count: The number of allocated rows of `pool`.
        edges: The edge of each new record.
        records: The new records.

    Returns:
        The new number of allocated rows.
    """
    for record_index, edge in enumerate(edges):
        start = index[edge, START]
        size = index[edge, SIZE]
        if size == index[edge, CAPACITY]:
            _move_rows(pool, start, used_row_count, size)
            start = used_row_count
            index[edge, START] = start
            index[edge, CAPACITY] = max(2 * size, 2)
            used_row_count += index[edge, CAPACITY]
        position = find_first_record(pool[start : start + size], records[record_index, CLOCK])
        _move_rows(pool, start + position, start + position + 1, size - position)
        for column in range(3):
            pool[start + position, column] = records[record_index, column]
        index[edge, SIZE] += 1
    return used_row_count


def count_additional_rows(index: Ints, edges: Ints) -> int:
    """Compute an upper bound on the number of rows that `insert_records` allocates.

    Args:
        index: The block of each edge.
        edges: The edge of each new record.

    Returns:
        The bound.
    """
    distinct_edges, counts = np.unique(edges, return_counts=True)
    sizes = index[distinct_edges, SIZE] + counts
    return 4 * int(sizes[sizes > index[distinct_edges, CAPACITY]].sum())


@numba.njit(cache=True)
def _move_rows(pool: Floats, source: int, target: int, row_count: int) -> None:
    """Copy rows to a higher index. A slice assignment takes seconds to compile."""
    values = pool.ravel()
    for offset in range(3 * row_count - 1, -1, -1):
        values[np.uint64(3 * target + offset)] = values[np.uint64(3 * source + offset)]


@numba.njit(cache=True)
def find_first_record(records: Floats, clock: float) -> int:
    """Find the first record that is not before a time of day, by binary search.

    Args:
        records: One edge's records.
        clock: The time of day, in seconds.

    Returns:
        The record's index, or `len(records)` if there is none.
    """
    low = 0
    high = len(records)
    while low < high:
        middle = (low + high) // 2
        if records[middle, CLOCK] < clock:
            low = middle + 1
        else:
            high = middle
    return low


@numba.njit(cache=True, inline="always")
def is_earlier_nearer(records: Floats, earlier: int, later: int, clock: float) -> bool:
    """Compare the distances of two records from a time of day.

    Args:
        records: One edge's records.
        earlier: The index of a record before `clock`, or -1 if there is none.
        later: The index of a record that is not before `clock`, or `len(records)` if there is none.
        clock: The time of day, in seconds.

    Returns:
        Whether `earlier` is at least as near as `later`.
    """
    return later == len(records) or (earlier >= 0 and clock - records[earlier, CLOCK] <= records[later, CLOCK] - clock)
