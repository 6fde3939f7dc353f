"""The prediction of a fully grown tree or a random forest on a bootstrap sample, without fitting any tree."""

import numba
import numpy as np

from cosim_agents.bootstrap.record_pool import CLOCK, SIZE, START, TARGET, find_first_record, is_earlier_nearer
from cosim_agents.learner import Floats, Ints


@numba.njit(cache=True)
def sample_prediction(records: Floats, clock: float, tree_count: int, rng: np.random.Generator) -> float:
    """Sample the prediction for one edge. A fully grown tree predicts the nearest record in its sample.

    The bootstrap sample is drawn in order of distance from `clock`, and only until every tree has a record.

    Args:
        records: The edge's records.
        clock: The time of day, in seconds.
        tree_count: The size of the forest, or 0 for one tree that does not resample the bootstrap sample.
        rng: The source of the samples.

    Returns:
        The predicted target.
    """
    size = len(records)
    remaining_records = size
    remaining_draws = size
    remaining_trees = max(tree_count, 1)
    later = find_first_record(records, clock)
    earlier = later - 1
    prediction_sum = 0.0
    while remaining_trees:
        is_earlier = is_earlier_nearer(records, earlier, later, clock)
        position = earlier if is_earlier else later
        record_clock = records[position, CLOCK]
        copy_count = 0
        target_sum = 0.0
        while 0 <= position < size and records[position, CLOCK] == record_clock:  # no split separates equal times
            draw_count = remaining_draws - copy_count
            if remaining_records > 1:
                draw_count = rng.binomial(draw_count, 1 / remaining_records)
            copy_count += draw_count
            target_sum += draw_count * records[position, TARGET]
            remaining_records -= 1
            position += -1 if is_earlier else 1
        if is_earlier:
            earlier = position
        else:
            later = position
        if copy_count:
            # Each tree of a forest draws `size` of the copies again, and predicts these unless it misses them all.
            finished_trees = remaining_trees
            if tree_count and copy_count < remaining_draws:
                finished_trees = rng.binomial(remaining_trees, 1 - (1 - copy_count / remaining_draws) ** size)
            prediction_sum += finished_trees * target_sum / copy_count
            remaining_trees -= finished_trees
            remaining_draws -= copy_count
    return prediction_sum / max(tree_count, 1)


@numba.njit(cache=True)
def predict_edges(pool: Floats, index: Ints, clock: float, tree_count: int, rng: np.random.Generator) -> Floats:
    """Call `sample_prediction` for each edge.

    Args:
        pool: The records of all edges.
        index: The block of each edge.
        clock: The time of day, in seconds.
        tree_count: The size of each forest, or 0 for one tree.
        rng: The source of the samples.

    Returns:
        Each edge's predicted target, or NaN if it has no records.
    """
    predictions = np.full(len(index), np.nan)
    for edge in np.flatnonzero(index[:, SIZE]):
        records = pool[index[edge, START] : index[edge, START] + index[edge, SIZE]]
        predictions[edge] = sample_prediction(records, clock, tree_count, rng)
    return predictions
