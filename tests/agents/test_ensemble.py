"""Compare the ensemble kernels with the libraries' own trees and a direct implementation of TEUCB and TETS."""

from collections import defaultdict
from math import ceil, log

import numpy as np
import pytest
import xgboost
from pytest import approx

import cosim
from agents.driving import create_learner, create_trip, drive_trips, predict_targets, send_feedback


def create_instrumented_learner(spec, network):
    """Return a learner, and a list that receives (t, the library's estimator) for each fit."""
    learner = create_learner(spec, network)
    fits = []
    train_estimator = learner.model.trainer.train_estimator

    def record_fit(*data):
        estimator = train_estimator(*data)
        fits.append((learner.decision_count, estimator))
        return estimator

    learner.model.trainer.train_estimator = record_fit
    return learner, fits


def predict_leaves(estimator, rows):
    if isinstance(estimator, list):
        return np.column_stack([tree.apply(rows.astype(np.float32)) for tree in estimator])
    return estimator.predict(xgboost.DMatrix(rows), pred_leaf=True).astype(int)


def compute_reference_sums(learner, estimator, clock):
    """Return each edge's mean, variance and count, from an explicit list of samples for each leaf."""
    history = learner.history
    model = learner.model
    is_forest = isinstance(estimator, list)
    rows = model.build_rows(history.edges, np.searchsorted(model.bin_boundaries, history.clock))
    targets = history.times - learner.informed * learner.network.free_flow[history.edges]
    samples = defaultdict(list)
    for tree, leaves in enumerate(predict_leaves(estimator, rows).T):
        if is_forest:
            values = targets / len(estimator)
        else:
            earlier = estimator.predict(xgboost.DMatrix(rows), iteration_range=(0, tree)) if tree else 0
            values = learner.rate * (targets - 0.5 - earlier)
        for leaf, value in zip(leaves, values, strict=True):
            samples[tree, leaf].append(value)
    assert min(map(len, samples.values())) >= 2
    terms = {key: (np.mean(each), np.var(each, ddof=1) / len(each), len(each)) for key, each in samples.items()}
    edge_leaves = predict_leaves(estimator, model.build_rows(slice(None), np.searchsorted(model.bin_boundaries, clock)))
    mean, variance, count = np.array([[terms[key] for key in enumerate(row)] for row in edge_leaves]).sum(axis=1).T
    return mean + (0 if is_forest else 0.5), variance, count


@pytest.mark.parametrize("informed", [False, True])
@pytest.mark.parametrize("name", ["teucb-xgb", "teucb-rf"])
def test_teucb_bound_between_refits(grid, name, informed):
    learner, fits = create_instrumented_learner(f"{name}:trees=12,nu=7,bins=16,informed={informed}", grid)
    drive_trips(learner, range(100))
    last_fit_number, estimator = fits[-1]
    assert last_fit_number < 95  # so some observations arrived after the fit
    for clock in (0, 20_000, 43_300, 86_399):
        mean, variance, count = compute_reference_sums(learner, estimator, clock)
        expected = informed * grid.free_flow + mean - np.sqrt(7**2 * variance * log(100 - 1) / count)
        assert learner.costs(create_trip(clock)) == approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["tets-xgb", "tets-rf"])
def test_tets_samples_with_the_summed_variance(grid, name):
    learner, fits = create_instrumented_learner(f"{name}:trees=12,nu=2,depth=9", grid)
    drive_trips(learner, range(40))
    mean, variance, _ = compute_reference_sums(learner, fits[-1][1], 50_000)
    learner.rng = np.random.default_rng(5)
    expected = np.random.default_rng(5).normal(mean, 2 * np.sqrt(variance))
    assert learner.costs(create_trip(50_000)) == approx(expected, abs=1e-3)


def test_refits_when_ceil_8_ln_t_increases_after_the_opening(grid):
    learner, fits = create_instrumented_learner("teucb-xgb:trees=2", grid)
    drive_trips(learner, range(120))
    assert [t for t, _ in fits] == [11, *(t for t in range(12, 121) if ceil(8 * log(t)) > ceil(8 * log(t - 1)))]


def test_merged_rows_train_the_same_booster_as_single_observations(grid):
    learner = create_learner("tets-xgb:trees=10,bins=200", grid)
    rng = np.random.default_rng(0)
    rows = learner.model.build_rows(np.arange(60), rng.integers(4, size=60))
    row_indices = np.arange(900) % 700 % 60
    targets = rng.normal(20 * rows[row_indices, 0] + rows[row_indices, -1])
    parameters = {"max_depth": 6, "eta": learner.rate, "min_child_weight": 2, "base_score": 0, "nthread": 1}
    expected = xgboost.train(parameters, xgboost.DMatrix(rows[row_indices], targets), 10)
    actual = learner.model.trainer.train_estimator(rows, row_indices, targets)
    query = xgboost.DMatrix(rows)
    assert actual.predict(query) == approx(expected.predict(query), abs=1e-3)


@pytest.mark.parametrize("name", ["teucb-xgb", "tets-rf"])
def test_time_bins_adapt_to_the_departure_times(name):
    """The departures span ten minutes, of which the last five are slow."""
    learner = create_learner(f"{name}:trees=30,opening=0")
    for second in range(600):
        send_feedback(learner, [1], [10 if second < 300 else 30], 7 * 3600 + second)
    learner.choose(create_trip())
    assert [predict_targets(learner, 7 * 3600 + second)[0][1] for second in (280, 320)] == approx([10, 30], abs=2)


@pytest.mark.parametrize("name", ["teucb-xgb", "teucb-rf"])
def test_two_observations_give_finite_costs(name):
    learner = create_learner(f"{name}:trees=3,opening=0")
    send_feedback(learner, [1, 1], [4, 4], cosim.DAY)
    learner.choose(create_trip())
    assert np.isfinite(learner.costs(create_trip())).all()
