"""Fitted trees as arrays, and compiled sums over their leaves.

The last feature is the time of day, and only it changes between trips. Each leaf's edges are therefore listed once for
each fit, and a trip only has to find the leaves that its time of day reaches.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from cosim_agents.learner import Floats, Ints

type Edges = NDArray[np.uint32]


class TreeArrays(NamedTuple):
    """The nodes of all trees, each after its parent. A row goes left if its feature is below the threshold."""

    roots: Ints
    children: Ints  # a row (left, right) for each node; both children of a leaf are the leaf itself
    features: Ints
    thresholds: Floats
    values: Floats  # what a leaf subtracts from the residual of the later trees; 0 in a forest


class LeafMembership(NamedTuple):
    """The edges and times that reach each leaf.

    Node `leaves[i]` is reached by `edges[spans[i, 0] : spans[i, 1]]` when `intervals[i, 0] <= time < intervals[i, 1]`.
    """

    leaves: Ints
    spans: Ints
    intervals: Floats
    edges: Edges


def concatenate_trees(
    node_counts: Ints, left: Ints, right: Ints, features: Ints, thresholds: Floats, values: Floats
) -> TreeArrays:
    """Convert from the layout of XGBoost and scikit-learn, in which each tree numbers its own nodes.

    Args:
        node_counts: The size of each tree. The other arguments hold the nodes of all trees in sequence.
        left: Each node's left child, or -1 for a leaf.
        right: Each node's right child, or -1 for a leaf.
        features: The feature on which each node splits.
        thresholds: Each node's threshold.
        values: Each leaf's value.

    Returns:
        The trees, with one numbering for all nodes.
    """
    roots = np.cumsum(node_counts) - node_counts
    is_leaf = left < 0
    children = np.column_stack([left, right]) + np.repeat(roots, node_counts)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    features = np.where(is_leaf, 0, features).astype(np.int64)
    return TreeArrays(roots, children, features, thresholds.astype(np.float64), values.astype(np.float64))


@numba.njit(cache=True)
def add_samples(trees: TreeArrays, rows: Floats, moments: Floats, leaf_weight: float, leaf_moments: Floats) -> None:
    """Add one sample for each observation to its leaf in each tree: `leaf_weight` times the earlier trees' residual.

    Args:
        trees: The fitted trees.
        rows: Feature vectors. One row may represent many observations.
        moments: The count, sum and sum of squares of each row's targets.
        leaf_weight: The fraction of a residual that one leaf accounts for.
        leaf_moments: The count, sum and sum of squares of each node's samples. It is updated in place.
    """
    roots, children, features, thresholds, values = trees
    predictions = np.zeros(len(rows))
    nodes = np.empty(len(rows), np.uint64)
    for root in roots:
        nodes[:] = root
        is_descending = True
        while is_descending:  # level by level, so that the CPU can pipeline the rows
            is_descending = False
            for row in range(len(rows)):
                node = nodes[row]
                side = np.uint64(rows[row, np.uint64(features[node])] >= thresholds[node])
                nodes[row] = children[node, side]
                is_descending |= nodes[row] != node
        for row in range(len(rows)):
            leaf = nodes[row]
            prediction = predictions[row]
            count = moments[row, 0]
            total = moments[row, 1]
            square_sum = moments[row, 2]
            leaf_moments[leaf, 0] += count
            leaf_moments[leaf, 1] += leaf_weight * (total - count * prediction)
            leaf_moments[leaf, 2] += leaf_weight**2 * (square_sum - prediction * (2 * total - count * prediction))
            predictions[row] += values[leaf]


def compute_membership(trees: TreeArrays, columns: Floats) -> LeafMembership:
    """Pass all edges down all trees, and down both branches of a split on the time of day.

    Args:
        trees: The fitted trees.
        columns: A row for each feature except the time of day, with a value for each edge.

    Returns:
        The edges and times that reach each leaf.
    """
    node_count = len(trees.features)
    edge_count = columns.shape[1]
    spans = np.zeros((node_count, 2), np.int64)
    spans[trees.roots] = edge_count * (np.arange(len(trees.roots))[:, None] + [0, 1])
    intervals = np.tile([-np.inf, np.inf], (node_count, 1))
    root_edges = np.tile(np.arange(edge_count, dtype=np.uint32), len(trees.roots))
    edges = _partition_edges(trees, columns, spans, intervals, root_edges)
    leaves = np.flatnonzero(trees.children[:, 0] == np.arange(node_count))
    return LeafMembership(leaves, spans[leaves], intervals[leaves], edges)


@numba.njit(cache=True)
def _partition_edges(trees: TreeArrays, columns: Floats, spans: Ints, intervals: Floats, edges: Edges) -> Edges:
    """Derive each node's span and interval from its parent's, and return the edges that the spans index."""
    _, children, features, thresholds, _ = trees
    time_feature, edge_count = columns.shape
    used_count = len(edges)
    right_edges = np.empty(edge_count, np.uint32)
    for node in range(len(features)):
        left = children[node, 0]
        right = children[node, 1]
        if left == node:
            continue
        for side in range(2):
            spans[left, side] = spans[right, side] = spans[node, side]
            intervals[left, side] = intervals[right, side] = intervals[node, side]
        start = spans[node, 0]
        node_edges = edges[start : spans[node, 1]]
        threshold = thresholds[node]
        if features[node] == time_feature:
            intervals[left, 1] = min(threshold, intervals[node, 1])
            intervals[right, 0] = max(threshold, intervals[node, 0])
            if used_count + edge_count > len(edges):
                edges = _copy_edges(edges[:used_count], np.empty(4 * len(edges), np.uint32))
            _copy_edges(node_edges, edges[used_count:])
            spans[right, 0] = used_count
            used_count += len(node_edges)
            spans[right, 1] = used_count
        else:
            column = columns[features[node]]
            left_count = np.uint64(0)
            right_count = np.uint64(0)
            for edge in node_edges:  # each is written to both sides, to avoid an unpredictable branch
                node_edges[left_count] = right_edges[right_count] = edge
                value = column[edge]
                left_count += np.uint64(value < threshold)
                right_count += np.uint64(value >= threshold)
            _copy_edges(right_edges[: np.int64(right_count)], node_edges[np.int64(left_count) :])
            spans[left, 1] = spans[right, 0] = start + np.int64(left_count)
    return edges[:used_count]


@numba.njit(cache=True)
def _copy_edges(source: Edges, target: Edges) -> Edges:
    """Copy `source` to the start of `target`. A slice assignment takes seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]
    return target


@numba.njit(cache=True)
def sum_leaves(membership: LeafMembership, roots: Ints, leaf_moments: Floats, time: float, edge_count: int) -> Floats:
    """Sum the statistics of each edge's leaves over all trees.

    A tree's largest leaf often contains half of the edges. Its terms are therefore added to all edges at once, and the
    edges of the other leaves get the difference.

    Args:
        membership: The edges and times that reach each leaf.
        roots: The root node of each tree.
        leaf_moments: The count, sum and sum of squares of each node's samples.
        time: The value of the time feature.
        edge_count: The number of edges.

    Returns:
        A row for each edge: the sums of the leaves' means, of the variances of those means, and of their counts.
    """
    leaves, spans, intervals, edges = membership
    sums = np.zeros((edge_count, 3))
    common_mean = common_variance = common_count = 0.0
    end = 0
    for tree in range(len(roots)):
        start = end
        largest_index = 0
        largest_size = -1
        while end < len(leaves) and (tree + 1 == len(roots) or leaves[end] < roots[tree + 1]):
            if intervals[end, 0] <= time < intervals[end, 1] and spans[end, 1] - spans[end, 0] > largest_size:
                largest_index = end
                largest_size = spans[end, 1] - spans[end, 0]
            end += 1
        largest_mean, largest_variance, largest_count = _compute_leaf_terms(leaf_moments[leaves[largest_index]])
        common_mean += largest_mean
        common_variance += largest_variance
        common_count += largest_count
        for index in range(start, end):
            if index != largest_index and intervals[index, 0] <= time < intervals[index, 1]:
                mean, variance, count = _compute_leaf_terms(leaf_moments[leaves[index]])
                mean -= largest_mean
                variance -= largest_variance
                count -= largest_count
                for edge in edges[spans[index, 0] : spans[index, 1]]:
                    sums[edge, 0] += mean
                    sums[edge, 1] += variance
                    sums[edge, 2] += count
    for edge in range(edge_count):
        sums[edge, 0] += common_mean
        sums[edge, 1] = max(sums[edge, 1] + common_variance, 0)  # rounding can make the sum slightly negative
        sums[edge, 2] += common_count
    return sums


@numba.njit(cache=True)
def _compute_leaf_terms(moments: Floats) -> tuple[float, float, float]:
    """Return a leaf's mean, the variance of that mean, and its count."""
    count = max(moments[0], 1)
    total = moments[1]
    return total / count, max(moments[2] - total**2 / count, 0) / max(count - 1, 1) / count, count
