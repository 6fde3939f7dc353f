"""Tree models for each edge, fitted to a bootstrap sample of its observations.

Within one edge, only the time of day varies. A fully grown tree then predicts the nearest resampled observation, and
boosting has one feature to split on, so compiled kernels replace a library call for each edge.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cosim_agents.bootstrap import boosting, forest, record_pool
from cosim_agents.checkpoint import KeyTable
from cosim_agents.composed import Model
from cosim_agents.features import EdgeFeatures
from cosim_agents.learner import Floats, Observations
from cosim_agents.policies import Decision, Prediction


class BootstrapModel(Model):
    """Stores each edge's observations in a record pool. A subclass fits the trees."""

    checkpoint_keys: ClassVar[KeyTable] = {"pool": "pool", "index": "index", "used": "used_row_count"}

    def __init__(self, features: EdgeFeatures, prior: float, rng: np.random.Generator) -> None:
        """Create the model.

        Args:
            features: The source of the targets.
            prior: The estimate for an edge without observations, in seconds.
            rng: The source of the bootstrap samples.
        """
        self.features = features
        self.prior = prior
        self.rng = rng

    def reset(self) -> None:
        """Empty the record pool."""
        self.pool = np.empty((0, 3))
        self.index = np.zeros((self.features.edge_count, 4), np.int64)
        self.used_row_count = 0

    def learn(self, new: Observations) -> None:
        """Insert observations into the record pool.

        Args:
            new: The latest observations.
        """
        required_row_count = self.used_row_count + record_pool.count_additional_rows(self.index, new.edges)
        if required_row_count > len(self.pool):
            padding = required_row_count - self.used_row_count // 2
            self.pool = np.pad(self.pool[: self.used_row_count], ((0, padding), (0, 0)))
        records = np.column_stack([new.clock, self.features.compute_targets(new), np.full(len(new.edges), np.nan)])
        self.used_row_count = record_pool.insert_records(self.pool, self.index, self.used_row_count, new.edges, records)

    def predict(self, decision: Decision) -> Prediction:
        """Predict from a bootstrap sample of each edge.

        Args:
            decision: The current decision.

        Returns:
            A random point estimate for each edge, or `prior` if it has no observations.
        """
        targets = self._sample_targets(decision)
        return Prediction(np.where(np.isnan(targets), self.prior, targets))

    @abstractmethod
    def _sample_targets(self, decision: Decision) -> Floats:
        """Return each edge's predicted target, or NaN if it has no observations."""


class ForestBootstrapModel(BootstrapModel):
    """A fully grown tree or a random forest for each edge, with a new bootstrap sample for each decision."""

    def __init__(self, features: EdgeFeatures, prior: float, rng: np.random.Generator, tree_count: int) -> None:
        """Create the model.

        Args:
            features: The source of the targets.
            prior: The estimate for an edge without observations, in seconds.
            rng: The source of the bootstrap samples.
            tree_count: The size of each forest, or 0 for one tree that does not resample the bootstrap sample.
        """
        super().__init__(features, prior, rng)
        self.tree_count = tree_count

    def _sample_targets(self, decision: Decision) -> Floats:
        return forest.predict_edges(self.pool, self.index, float(decision.clock), self.tree_count, self.rng)


class BoostedBootstrapModel(BootstrapModel):
    """Boosted trees for each edge. A fit may be reused for several decisions."""

    def __init__(self, features: EdgeFeatures, prior: float, rng: np.random.Generator, reuse_fraction: float) -> None:
        """Create the model.

        Args:
            features: The source of the targets.
            prior: The estimate for an edge without observations, in seconds.
            rng: The source of the bootstrap samples.
            reuse_fraction: A fit to n observations is used for ceil(reuse_fraction * n) decisions.
        """
        super().__init__(features, prior, rng)
        self.reuse_fraction = float(reuse_fraction)

    def _sample_targets(self, decision: Decision) -> Floats:
        return boosting.predict_edges(
            self.pool, self.index, float(decision.clock), decision.number, self.reuse_fraction, self.rng
        )
