"""The prior distribution of the edges' coefficients and noise, and its estimation from all visited edges."""

import numpy as np
from scipy import linalg

from cosim_agents.learner import Floats
from cosim_agents.pooled.kernels import BUMP_COUNT, TERM_COUNT, Rows
from cosim_agents.pooled.network_prior import NetworkPrior

# The initial standard deviations, in log delay.
LEVEL_SIGMA = 0.26  # of an edge's level
BUMP_SIGMA = 0.07  # of one of its bumps, independently
SMOOTH_CURVE_SIGMA = 0.11  # of adjacent bumps together
PEAK_SIGMA = 0.3  # of its multiple of the network's daily curve
INTERCEPT_SIGMAS = (1.0, 0.2)  # of the network's level and bumps
EFFECT_SIGMAS = (0.05, 0.018)  # of one feature's effect on the level and on the bumps
DEFAULT_COVARIANCE_WEIGHT = 20.0  # in edges: the weight of the first four values when the covariance is estimated

_CHORDS = np.sin(np.subtract.outer(np.arange(BUMP_COUNT), np.arange(BUMP_COUNT)) * np.pi / BUMP_COUNT) / np.pi
BUMP_CORRELATION = np.exp(-0.5 * (8 * _CHORDS) ** 2)  # a periodic kernel whose length scale is 1/8 of the period

CHECKPOINT_KEYS = {
    "model.weights": "weights",
    "model.weight_variances": "weight_variances",
    "model.covariance": "covariance",
    "model.prior_noise": "noise",
}


class LearnedPrior:
    """An edge's scaled coefficients are N(features @ weights, covariance), and its noise has the prior mean `noise`."""

    def __init__(self, network_prior: NetworkPrior) -> None:
        """Start from the map.

        Args:
            network_prior: The features and the initial estimates.
        """
        self.network_prior = network_prior
        feature_count = network_prior.features.shape[1]
        self.initial_noise = 0.18 + 0.65 * network_prior.signal_fraction + 0.5 * network_prior.exposure
        self.initial_weight_variances = np.square([INTERCEPT_SIGMAS, *[EFFECT_SIGMAS] * (feature_count - 1)])
        self.weights = np.zeros((feature_count, TERM_COUNT))
        self.weight_variances = self.initial_weight_variances.copy()  # for each feature: of the level, of the bumps
        self.covariance = self._compute_default_covariance()
        self.noise = self.initial_noise

    def reset_feature_effects(self) -> None:
        """Discard all that depends on the features. The intercept and the covariance are kept."""
        self.weights[1:] = 0
        self.weight_variances = self.initial_weight_variances.copy()
        self.noise = self.initial_noise

    def flatten_curves(self) -> None:
        """Replace each feature's daily curve by its mean, and reset the covariance."""
        self.weights[:, 1:] = self.weights[:, 1:].mean(axis=1, keepdims=True)
        self.covariance = self._compute_default_covariance()

    def update_noise(self, rows: Rows) -> None:
        """Regress the edges' log noise on the features. The residuals propagate to adjacent edges, as queues do.

        Args:
            rows: The fitted rows of all visited edges.
        """
        edges = rows["edge"]
        all_features = self.network_prior.features
        features = all_features[edges]
        weights = np.maximum(rows["count"] - 1, 0) / (rows["count"] + 5)
        log_ratios = np.log(rows["noise"] / self.initial_noise[edges])
        ridge = np.diag([0.5] + [100.0] * (features.shape[1] - 1))
        coefficients = np.linalg.solve(features.T * weights @ features + ridge, features.T @ (weights * log_ratios))
        fitted = all_features @ coefficients
        residuals = log_ratios - fitted[edges]

        sums = np.zeros((len(all_features), 2))
        sums[edges] = np.column_stack([weights * residuals, weights])
        adjacent_sums = self.network_prior.adjacency @ sums
        adjacent_residuals = adjacent_sums[:, 0] / (adjacent_sums[:, 1] + 1)
        regressor = adjacent_residuals[edges]
        slope = weights * regressor @ residuals / (weights * regressor @ regressor + 3)
        self.noise = np.minimum(self.initial_noise * np.exp(fitted + np.clip(slope, 0, 1.2) * adjacent_residuals), 1)

    def update_coefficients(self, rows: Rows, precision: Floats) -> None:
        """Take one step for the weights and one for the covariance, with the edges' coefficients integrated out.

        Args:
            rows: The fitted rows of all visited edges.
            precision: The inverse of `covariance`.
        """
        features = self.network_prior.features[rows["edge"]]
        row_count, feature_count = features.shape
        inverse_scales = 1 / np.column_stack([rows["level_scale"], *[rows["amplitude"]] * BUMP_COUNT])
        # The factor of the prior mean in an edge's scaled residual.
        prior_scales = np.column_stack([inverse_scales[:, 0], np.ones((row_count, BUMP_COUNT))])
        # The gradient and the curvature of each edge's marginal log likelihood in its scaled prior mean.
        gradients = (rows["mean"] * inverse_scales - rows["prior_mean"] * prior_scales) @ precision
        posterior_covariances = rows["covariance"] * inverse_scales[:, :, None] * inverse_scales[:, None, :]
        marginal_precisions = precision - precision @ posterior_covariances @ precision

        feature_products = (features[:, :, None] * features[:, None, :]).reshape(row_count, -1)
        curvatures = (marginal_precisions * prior_scales[:, :, None] * prior_scales[:, None, :]).reshape(row_count, -1)
        hessian = (feature_products.T @ curvatures).reshape(feature_count, feature_count, TERM_COUNT, TERM_COUNT)
        hessian = hessian.transpose(0, 2, 1, 3).reshape(feature_count * TERM_COUNT, -1)
        step = self._solve_weights(hessian, (features.T @ (gradients * prior_scales)).ravel()) - self.weights
        step /= max(1, np.abs(features @ step).max() / 0.7)  # the trust region of the quadratic approximation
        self.weights = self.weights + step
        gradients -= np.einsum("eij,ej->ei", marginal_precisions, features @ step * prior_scales)

        # A minorize-maximize step, which needs far fewer iterations than EM if most edges have few observations.
        residuals = gradients @ self.covariance
        scatter_matrix = residuals.T @ residuals + DEFAULT_COVARIANCE_WEIGHT * self._compute_default_covariance()
        precision_root = np.linalg.cholesky(marginal_precisions.sum(axis=0) + DEFAULT_COVARIANCE_WEIGHT * precision)
        eigenvalues, eigenvectors = np.linalg.eigh(precision_root.T @ scatter_matrix @ precision_root)
        covariance_root = np.linalg.solve(precision_root.T, eigenvectors) * eigenvalues.clip(1e-12) ** 0.25
        self.covariance = covariance_root @ covariance_root.T

    def _solve_weights(self, hessian: Floats, gradient: Floats) -> Floats:
        """Return the new weights. Each feature's prior variance is re-estimated (automatic relevance determination)."""
        # A feature's effect on the daily curve has the same correlations as an edge's curve.
        curve_covariance = self.covariance[1:, 1:]
        unit_precision = linalg.block_diag(1, np.linalg.inv(curve_covariance / np.diag(curve_covariance).mean()))
        blocks = unit_precision / np.repeat(self.weight_variances, [1, BUMP_COUNT], axis=1)[:, :, None]
        posterior_covariance = linalg.inv(hessian + linalg.block_diag(*blocks), assume_a="sym")
        weights = (posterior_covariance @ (gradient + hessian @ self.weights.ravel())).reshape(-1, TERM_COUNT)
        degrees_of_freedom = _sum_level_and_bumps((posterior_covariance * hessian).sum(axis=1).reshape(-1, TERM_COUNT))
        squared_norms = _sum_level_and_bumps(weights @ unit_precision * weights)
        self.weight_variances = (squared_norms + 2 * self.initial_weight_variances) / (degrees_of_freedom.clip(0) + 2)
        return weights

    def _compute_default_covariance(self) -> Floats:
        """Return a covariance in which the edges differ most during the peaks of the network's daily curve."""
        peaks = self.weights[0, 1:] - self.weights[0, 1:].min()
        peaks *= PEAK_SIGMA / np.hypot(peaks.max(), 0.15)
        curve_covariance = (
            BUMP_SIGMA**2 * np.eye(BUMP_COUNT)
            + SMOOTH_CURVE_SIGMA**2 * BUMP_CORRELATION
            + np.outer(peaks, peaks) * (1 + BUMP_CORRELATION) / 2
        )
        return linalg.block_diag(LEVEL_SIGMA**2, curve_covariance)


def _sum_level_and_bumps(values: Floats) -> Floats:
    """Reduce the last axis from the terms to two sums: the level, and all bumps."""
    return np.add.reduceat(values, [0, 1], axis=-1)
