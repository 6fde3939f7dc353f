"""A random forest of scikit-learn trees. A leaf's samples are the targets divided by the number of trees."""

import numpy as np
lazy import sklearn
lazy from sklearn.tree import DecisionTreeRegressor

from cosim_agents.ensemble.tree_arrays import TreeArrays, concatenate_trees
from cosim_agents.learner import Floats, Ints


class RandomForestTrainer:
    """A `TreeTrainer` that fits each tree to a bootstrap sample of the observations.

    `RandomForestRegressor` is not used, because it would resample the rows and not the observations that they merge.
    """

    def __init__(self, *, tree_count: int, max_depth: int, feature_fraction: float, rng: np.random.Generator) -> None:
        """Set the hyperparameters.

        Args:
            tree_count: The number of trees.
            max_depth: The maximum depth of a tree.
            feature_fraction: The fraction of the features that a split considers.
            rng: The source of the bootstrap samples and of the feature subsets.
        """
        self.base_prediction = 0.0
        self.leaf_weight = 1 / tree_count
        self.tree_count = tree_count
        self.max_depth = max_depth
        self.feature_fraction = feature_fraction
        self.rng = rng

    def fit_trees(self, rows: Floats, row_indices: Ints, targets: Floats) -> TreeArrays:
        """Train a forest, and convert it to arrays.

        Args:
            rows: The distinct feature vectors.
            row_indices: The index in `rows` of each observation.
            targets: The target of each observation.

        Returns:
            The fitted trees.
        """
        trees = [regressor.tree_ for regressor in self.train_estimator(rows, row_indices, targets)]
        node_counts = np.array([tree.node_count for tree in trees])
        return concatenate_trees(
            node_counts=node_counts,
            left=np.concatenate([tree.children_left for tree in trees]),
            right=np.concatenate([tree.children_right for tree in trees]),
            features=np.concatenate([tree.feature for tree in trees]),
            # scikit-learn sends a row left if its feature equals the threshold.
            thresholds=np.nextafter(np.concatenate([tree.threshold for tree in trees]), np.inf),
            values=np.zeros(node_counts.sum()),
        )

    def train_estimator(self, rows: Floats, row_indices: Ints, targets: Floats) -> list[DecisionTreeRegressor]:
        """Train each tree on the rows' mean targets in a bootstrap sample, weighted by their counts.

        Args:
            rows: The distinct feature vectors.
            row_indices: The index in `rows` of each observation.
            targets: The target of each observation.

        Returns:
            The fitted regressors.
        """
        inputs = np.asfortranarray(rows, np.float32)
        random_state = np.random.RandomState(self.rng.integers(2**32))
        regressors = []
        with sklearn.config_context(skip_parameter_validation=True):
            for _ in range(self.tree_count):
                sample = self.rng.integers(len(row_indices), size=len(row_indices))
                counts = np.bincount(row_indices[sample], minlength=len(rows))
                means = np.bincount(row_indices[sample], targets[sample], len(rows)) / np.maximum(counts, 1)
                regressor = DecisionTreeRegressor(
                    max_depth=self.max_depth,
                    min_samples_leaf=2,
                    max_features=self.feature_fraction,
                    random_state=random_state,
                )
                regressors.append(regressor.fit(inputs, means, counts.astype(np.float64), check_input=False))
        return regressors
