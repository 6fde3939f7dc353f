"""Ridge regression on the scaled features and a constant.

With Γ = ridge * I + Σ x xᵀ and b = Σ (y - prior) x, the mean is prior + xᵀ Γ⁻¹ b and the variance is xᵀ Γ⁻¹ x.
Large products use `einsum`, because the summation order of BLAS depends on its thread count.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

import cosim
from cosim_agents.checkpoint import KeyTable
from cosim_agents.composed import ComposedAgent, Model, define_defaults
from cosim_agents.features import ALL_EDGES, EdgeFeatures
from cosim_agents.learner import Floats, Observations
from cosim_agents.policies import Decision, Prediction


class RidgeModel(Model):
    """The sufficient statistics Γ and b of one or more regressions, which are indexed by the last axis."""

    checkpoint_keys: ClassVar[KeyTable] = {"gram": "gram_matrices", "moment": "moment_vectors"}

    def __init__(self, features: EdgeFeatures, ridge: float, prior: float) -> None:
        """Create the model.

        Args:
            features: The model's inputs and targets.
            ridge: The regularization weight.
            prior: The prediction before any observation, in seconds.
        """
        self.features = features
        self.ridge = ridge
        self.prior = prior
        contexts = np.column_stack([np.ones(features.edge_count), features.build_contexts(ALL_EDGES, 0.0)])
        self.midnight_inputs = np.asfortranarray(self._select_inputs(contexts))  # x of each edge; the time is last

    @abstractmethod
    def _select_inputs(self, contexts: Floats) -> Floats:
        """Compute each edge's x from its constant and its context."""

    def _reset_statistics(self, regression_count: int) -> None:
        size = self.midnight_inputs.shape[1]
        self.gram_matrices = np.zeros((size, size, regression_count))
        self.gram_matrices[range(size), range(size)] = self.ridge
        self.moment_vectors = np.zeros((size, regression_count))

    def _build_samples(self, observations: Observations) -> tuple[Floats, Floats]:
        """Return x and y - prior for each observation."""
        inputs = self.midnight_inputs[observations.edges]
        inputs[:, -1] = observations.clock / cosim.DAY
        return inputs, self.features.compute_targets(observations) - self.prior


class EdgeRidgeModel(RidgeModel):
    """A separate regression for each edge.

    An edge's x varies only in the time of day. Its regression is therefore exactly that on two features: the norm of
    the rest of x, and the time of day.
    """

    def _select_inputs(self, contexts: Floats) -> Floats:
        return np.column_stack([np.linalg.norm(contexts, axis=1), contexts[:, -1]])

    def reset(self) -> None:
        """Reset Γ and b of every edge."""
        self._reset_statistics(self.features.edge_count)

    def learn(self, new: Observations) -> None:
        """Add observations to Γ and b of their edges.

        Args:
            new: The latest observations.
        """
        inputs, targets = self._build_samples(new)
        np.add.at(self.gram_matrices.T, new.edges, inputs[:, :, None] * inputs[:, None, :])
        np.add.at(self.moment_vectors.T, new.edges, inputs * targets[:, None])

    def predict(self, decision: Decision) -> Prediction:
        """Evaluate each edge's regression.

        Args:
            decision: The source of the time of day.

        Returns:
            An independent mean and standard deviation for each edge.
        """
        norms = self.midnight_inputs[:, 0]
        time = decision.clock / cosim.DAY
        (a, b), (_, d) = self.gram_matrices
        solutions = np.stack([d * norms - b * time, a * time - b * norms]) / (a * d - b * b)  # Γ⁻¹ x
        means = self.prior + (solutions * self.moment_vectors).sum(axis=0)
        return Prediction(means, np.sqrt(solutions[0] * norms + solutions[1] * time))


class SharedRidgeModel(RidgeModel):
    """One regression for all edges."""

    def _select_inputs(self, contexts: Floats) -> Floats:
        return contexts

    def reset(self) -> None:
        """Reset Γ and b."""
        self._reset_statistics(1)

    def learn(self, new: Observations) -> None:
        """Add observations to Γ and b.

        Args:
            new: The latest observations.
        """
        inputs, targets = self._build_samples(new)
        self.gram_matrices[..., 0] += np.einsum("ni,nj->ij", inputs, inputs)
        self.moment_vectors[:, 0] += np.einsum("ni,n->i", inputs, targets)

    def predict(self, decision: Decision) -> Prediction:
        """Evaluate the regression for each edge.

        Args:
            decision: The source of the time of day.

        Returns:
            A correlated prediction. With Γ = L Lᵀ, the covariance root has the row L⁻¹ x for each edge.
        """
        inputs = self.midnight_inputs.copy("F")
        inputs[:, -1] = decision.clock / cosim.DAY
        inverse_factor = np.linalg.inv(np.linalg.cholesky(self.gram_matrices[..., 0]))
        root = np.einsum("nj,ij->ni", inputs, inverse_factor, order="F")
        means = self.prior + np.einsum("ni,i->n", root, inverse_factor @ self.moment_vectors[:, 0])
        return Prediction(means, covariance_root=root)


class RidgeAgent(ComposedAgent[RidgeModel]):
    """The options of the agents that use a `RidgeModel`."""

    shared: bool = False  # one regression for all edges, not one for each
    ridge: PositiveFloat = 1.0  # the regularization weight
    prior: float = define_defaults(9.0, informed=4.0)  # the prediction before any observation, in seconds

    def create_model(self, features: EdgeFeatures) -> RidgeModel:
        """Create the ridge model that `shared` selects.

        Args:
            features: The model's inputs and targets.

        Returns:
            The untrained model.
        """
        model_class = SharedRidgeModel if self.shared else EdgeRidgeModel
        return model_class(features, self.ridge, self.prior)
