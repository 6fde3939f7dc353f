"""The sufficient statistics of the models that use no context."""

from typing import ClassVar

import numpy as np

from cosim_agents.checkpoint import KeyTable
from cosim_agents.composed import Model
from cosim_agents.features import EdgeFeatures
from cosim_agents.learner import Floats, Observations


class EdgeStatistics(Model):
    """The count, sum and sum of squares of each edge's targets. A subclass implements `predict`."""

    checkpoint_keys: ClassVar[KeyTable] = {"count": "counts", "total": "sums", "squares": "square_sums"}

    def __init__(self, features: EdgeFeatures) -> None:
        """Create the model.

        Args:
            features: The source of the targets.
        """
        self.features = features

    def reset(self) -> None:
        """Set all statistics to zero."""
        self.counts = np.zeros(self.features.edge_count)
        self.sums = np.zeros(self.features.edge_count)
        self.square_sums = np.zeros(self.features.edge_count)

    def learn(self, new: Observations) -> None:
        """Add observations to the statistics.

        Args:
            new: The latest observations.
        """
        targets = self.features.compute_targets(new)
        np.add.at(self.counts, new.edges, 1.0)
        np.add.at(self.sums, new.edges, targets)
        np.add.at(self.square_sums, new.edges, targets**2)

    def compute_means(self, default: float) -> Floats:
        """Compute the sample means.

        Args:
            default: The mean of an edge without observations.

        Returns:
            The mean target of each edge.
        """
        return np.where(self.counts > 0, self.sums / np.maximum(self.counts, 1), default)

    def compute_squared_deviations(self) -> Floats:
        """Return each edge's sum of squared deviations from its sample mean."""
        return np.maximum(self.square_sums - self.sums**2 / np.maximum(self.counts, 1), 0)
