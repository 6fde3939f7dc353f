"""A tree ensemble whose leaves keep the count, mean and variance of their samples.

The trees are refitted whenever ceil(8 ln t) increases. Between fits, only the leaf statistics are updated.
"""

import math
from typing import ClassVar, Protocol

import numpy as np

from cosim_agents.checkpoint import KeyTable, State, export_attributes
from cosim_agents.composed import Model
from cosim_agents.ensemble.tree_arrays import TreeArrays, add_samples, compute_membership, sum_leaves
from cosim_agents.features import ALL_EDGES, EdgeFeatures
from cosim_agents.learner import Floats, Ints, Observations
from cosim_agents.policies import Decision, Prediction

TREE_KEYS = {
    "model.roots": "roots",
    "model.children": "children",
    "model.feature": "features",
    "model.threshold": "thresholds",
    "model.value": "values",
}


class TreeTrainer(Protocol):
    """An algorithm that fits the trees."""

    base_prediction: float  # the prediction before the first tree
    leaf_weight: float  # the fraction of a residual that one leaf accounts for

    def fit_trees(self, rows: Floats, row_indices: Ints, targets: Floats) -> TreeArrays:
        """Fit the trees.

        Args:
            rows: The distinct feature vectors.
            row_indices: The index in `rows` of each observation.
            targets: The target of each observation, less `base_prediction`.

        Returns:
            The fitted trees.
        """


class TreeEnsembleModel(Model):
    """One ensemble for all edges. Its last feature is the index of a time-of-day bin."""

    checkpoint_keys: ClassVar[KeyTable] = {"stage": "fit_stage", "cuts": "bin_boundaries", "totals": "leaf_moments"}

    def __init__(self, features: EdgeFeatures, trainer: TreeTrainer, bin_count: int, divide_by_count: bool) -> None:
        """Create the model.

        Args:
            features: The model's inputs and targets.
            trainer: The algorithm that fits the trees.
            bin_count: The number of time-of-day bins. Each contains equally many distinct departure times.
            divide_by_count: Whether an edge's variance is divided by the sum of its leaves' counts, as in TEUCB.
        """
        self.features = features
        self.trainer = trainer
        self.bin_count = bin_count
        self.divide_by_count = divide_by_count

    def reset(self) -> None:
        """Discard the trees, so that the next decision fits new ones."""
        self.fit_stage = -1  # ceil(8 ln t) at the last fit
        self.bin_boundaries = np.empty(0)
        self.leaf_moments = np.empty((0, 3))
        self.trees: TreeArrays | None = None

    def refit_if_due(self, decision_number: int, history: Observations) -> None:
        """Fit new trees if ceil(8 ln t) has increased since the last fit, and there are two or more observations.

        Args:
            decision_number: The t of the schedule.
            history: The training data.
        """
        stage = math.ceil(8 * math.log(decision_number))
        if stage <= self.fit_stage or len(history.edges) < 2:
            return
        self.fit_stage = stage
        clocks = np.unique(history.clock)
        ends = np.unique(np.arange(1, self.bin_count) * len(clocks) // self.bin_count)
        self.bin_boundaries = (clocks[ends - 1] + clocks[ends])[ends > 0] / 2
        # Squared error depends on equal rows only through their count and sum, so each edge and bin is one row.
        keys = history.edges * self.bin_count + self.bin_boundaries.searchsorted(history.clock)
        distinct_keys, row_indices = np.unique(keys, return_inverse=True)
        rows = self.build_rows(*np.divmod(distinct_keys, self.bin_count))
        targets = self._compute_targets(history)
        trees = self.trainer.fit_trees(rows, row_indices, targets)
        self._set_trees(trees)
        self.leaf_moments = np.zeros((len(trees.values), 3))
        moments = np.column_stack([np.bincount(row_indices, targets**power) for power in range(3)])
        add_samples(trees, rows, moments, self.trainer.leaf_weight, self.leaf_moments)

    def learn(self, new: Observations) -> None:
        """Add observations to the statistics of their leaves, if trees have been fitted.

        Args:
            new: The latest observations.
        """
        if self.trees:
            moments = np.vander(self._compute_targets(new), 3, increasing=True)
            rows = self.build_rows(new.edges, self.bin_boundaries.searchsorted(new.clock))
            add_samples(self.trees, rows, moments, self.trainer.leaf_weight, self.leaf_moments)

    def predict(self, decision: Decision) -> Prediction:
        """Sum the statistics of each edge's leaves. Trees must have been fitted.

        Args:
            decision: The source of the time of day.

        Returns:
            The mean and standard deviation of each edge.
        """
        assert self.trees
        time_bin = float(self.bin_boundaries.searchsorted(decision.clock))
        sums = sum_leaves(self.membership, self.trees.roots, self.leaf_moments, time_bin, self.features.edge_count)
        means, variances, counts = sums.T
        if self.divide_by_count:
            variances = variances / counts
        return Prediction(means + self.trainer.base_prediction, np.sqrt(variances))

    def build_rows(self, edges: Ints | slice, time_bins: Ints | int) -> Floats:
        """Build the trees' feature vectors, rounded to single precision as XGBoost and scikit-learn do.

        Args:
            edges: The edge indices.
            time_bins: The index of the time-of-day bin: one for all edges, or one for each.

        Returns:
            A row for each edge.
        """
        rows = self.features.build_contexts(edges, 0.0).astype(np.float32).astype(np.float64)
        rows[:, -1] = time_bins
        return rows

    def export_state(self) -> State:
        """Return copies of the leaf statistics and, if they have been fitted, of the trees."""
        state = super().export_state()
        if self.trees:
            state |= export_attributes(self.trees, TREE_KEYS)
        return state

    def restore_state(self, state: State) -> None:
        """Restore the leaf statistics and the trees.

        Args:
            state: The arrays of a checkpoint.
        """
        super().restore_state(state)
        self.trees = None
        if "model.roots" in state:
            self._set_trees(TreeArrays(**{field: state[key].copy() for key, field in TREE_KEYS.items()}))

    def _compute_targets(self, observations: Observations) -> Floats:
        return self.features.compute_targets(observations) - self.trainer.base_prediction

    def _set_trees(self, trees: TreeArrays) -> None:
        self.trees = trees
        self.membership = compute_membership(trees, self.build_rows(ALL_EDGES, 0)[:, :-1].T.copy())
