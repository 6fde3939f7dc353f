"""Compare the ridge models with a direct implementation that uses full matrices."""

import numpy as np
import pytest
from pytest import approx

from agents.driving import create_learner, create_trip, drive_trips


def fit_reference_regressions(learner, clock):
    """Yield each edge's x, θ and Γ⁻¹."""
    network = learner.network
    history = learner.history
    feature_count = None if learner.informed else 8

    def build_inputs(time):
        return np.column_stack([network.features(time, scaled=True)[:, :feature_count], np.ones(len(network))])

    design = np.array([build_inputs(time)[edge] for edge, time in zip(history.edges, history.clock, strict=True)])
    targets = history.times - learner.informed * network.free_flow[history.edges] - learner.prior
    for edge, x in enumerate(build_inputs(clock)):
        mask = (history.edges == edge) | learner.shared
        inverse = np.linalg.inv(design[mask].T @ design[mask] + learner.ridge * np.eye(len(x)))
        yield x, inverse @ design[mask].T @ targets[mask], inverse


@pytest.mark.parametrize("informed", [False, True])
@pytest.mark.parametrize("shared", [False, True])
def test_lin_ucb_bound(grid, shared, informed):
    learner = create_learner("lin-ucb:nu=1.5,ridge=0.7,prior=2", grid, shared=shared, informed=informed)
    drive_trips(learner, range(30))
    regressions = fit_reference_regressions(learner, 30_000)
    bounds = [x @ theta - 1.5 * np.sqrt(x @ inverse @ x) for x, theta, inverse in regressions]
    assert learner.costs(create_trip(30_000)) == approx(informed * grid.free_flow + 2 + bounds)


@pytest.mark.parametrize("shared", [False, True])
def test_lin_ts_samples_coefficients_for_each_regression(grid, shared):
    learner = create_learner("lin-ts:nu=2,prior=0", grid, shared=shared)
    drive_trips(learner, range(30))
    xs, thetas, inverses = map(np.array, zip(*fit_reference_regressions(learner, 30_000), strict=True))
    covariance = 4 * np.einsum("ai,aij,bj->ab", xs, inverses, xs) * (1 if shared else np.eye(len(grid)))
    deviations = np.sqrt(covariance.diagonal())
    samples = np.array([learner.costs(create_trip(30_000)) for _ in range(4000)])
    standardized = (samples - (xs * thetas).sum(axis=1)) / deviations
    assert standardized.mean(axis=0) == approx(0, abs=0.07)
    np.testing.assert_allclose(np.cov(standardized.T), covariance / np.outer(deviations, deviations), atol=0.1)
