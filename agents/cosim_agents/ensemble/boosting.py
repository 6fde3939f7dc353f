"""Gradient-boosted trees from XGBoost. A leaf's samples are the learning rate times the earlier trees' residuals."""

from itertools import chain
from typing import Any

import numpy as np
import pydantic
import xgboost
from numpy.typing import DTypeLike, NDArray

from cosim_agents.ensemble.tree_arrays import TreeArrays, concatenate_trees
from cosim_agents.learner import Floats, Ints


class _UnnamedFeatures:
    """Constants for two properties that `Booster.update` would otherwise query through the C API in every round."""

    feature_names: Any = None
    feature_types: Any = None


class _DMatrix(_UnnamedFeatures, xgboost.DMatrix):
    pass


class _Booster(_UnnamedFeatures, xgboost.Booster):
    pass


class GradientBoostingTrainer:
    """A `TreeTrainer` that uses XGBoost."""

    def __init__(self, *, tree_count: int, max_depth: int, learning_rate: float, bin_count: int) -> None:
        """Set the hyperparameters.

        Args:
            tree_count: The number of boosting rounds.
            max_depth: The maximum depth of a tree.
            learning_rate: XGBoost's `eta`.
            bin_count: XGBoost's `max_bin`.
        """
        self.base_prediction = 0.5
        self.leaf_weight = learning_rate
        self.tree_count = tree_count
        self.parameters = {
            "max_depth": max_depth,
            "eta": learning_rate,
            "max_bin": bin_count,
            "min_child_weight": 2,
            "base_score": 0.0,
            "nthread": 1,
        }

    def fit_trees(self, rows: Floats, row_indices: Ints, targets: Floats) -> TreeArrays:
        """Train a booster, and convert it to arrays.

        Args:
            rows: The distinct feature vectors.
            row_indices: The index in `rows` of each observation.
            targets: The target of each observation.

        Returns:
            The fitted trees.
        """
        return _convert_booster(self.train_estimator(rows, row_indices, targets))

    def train_estimator(self, rows: Floats, row_indices: Ints, targets: Floats) -> xgboost.Booster:
        """Train a booster on each row's mean target, weighted by its number of observations.

        Args:
            rows: The distinct feature vectors.
            row_indices: The index in `rows` of each observation.
            targets: The target of each observation.

        Returns:
            The booster.
        """
        counts = np.bincount(row_indices)
        data = _DMatrix(rows, np.bincount(row_indices, targets) / counts, weight=counts, nthread=1)
        booster = _Booster(self.parameters, [data])
        for iteration in range(self.tree_count):
            booster.update(data, iteration)
        return booster


class _JsonTree(pydantic.BaseModel):
    """The fields of a tree in XGBoost's JSON model that are needed for prediction."""

    left_children: list[int]
    right_children: list[int]
    split_indices: list[int]
    split_conditions: list[float]  # a threshold, or the value of a leaf


class _JsonModel(pydantic.BaseModel):
    trees: list[_JsonTree] = pydantic.Field(
        validation_alias=pydantic.AliasPath("learner", "gradient_booster", "model", "trees")
    )


def _convert_booster(booster: xgboost.Booster) -> TreeArrays:
    trees = _JsonModel.model_validate_json(booster.save_raw("json")).trees
    # The JSON has the shortest decimals that identify single-precision values, so float32 recovers them exactly.
    conditions = _concatenate_lists([tree.split_conditions for tree in trees], np.float32)
    return concatenate_trees(
        node_counts=np.array([len(tree.left_children) for tree in trees]),
        left=_concatenate_lists([tree.left_children for tree in trees], np.int64),
        right=_concatenate_lists([tree.right_children for tree in trees], np.int64),
        features=_concatenate_lists([tree.split_indices for tree in trees], np.int64),
        thresholds=conditions,
        values=conditions,
    )


def _concatenate_lists(lists: list[list[Any]], dtype: DTypeLike) -> NDArray[Any]:
    return np.fromiter(chain.from_iterable(lists), dtype)
