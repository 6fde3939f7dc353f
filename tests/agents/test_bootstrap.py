"""Compare the TreeBootstrap kernels with scikit-learn and XGBoost on explicit bootstrap samples."""

from itertools import product

import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from agents.driving import create_learner, create_trip, send_feedback
from cosim_agents.bootstrap import boosting


def create_trained_learner(spec, clocks, times):
    learner = create_learner(spec)
    for clock, time in zip(clocks, times, strict=True):
        send_feedback(learner, [1], [time], float(clock))
    return learner


def sample_costs(learner, clock, count):
    return np.array([learner.costs(create_trip(clock))[1] for _ in range(count)])


def predict_with_xgboost(clocks, targets, queries, weights=None):
    data = xgboost.DMatrix(np.c_[clocks], targets, weight=weights)
    booster = xgboost.train({"tree_method": "exact", "nthread": 1}, data, 100)
    return booster.predict(xgboost.DMatrix(np.c_[queries]))


@pytest.mark.parametrize("clock", [0, 240, 260, 9000])
def test_tree_distribution_matches_sklearn_over_all_bootstrap_samples(clock):
    clocks = np.array([400, 100, 400, 700])  # two observations have the same time of day
    times = np.array([3, 10, 31, 100])
    samples = [list(sample) for sample in product(range(4), repeat=4)]
    expected = [DecisionTreeRegressor().fit(np.c_[clocks[s]], times[s]).predict([[clock]])[0] for s in samples]
    values, counts = np.unique(np.round(expected, 6), return_counts=True)
    actual = sample_costs(create_trained_learner("tree-bootstrap-dt", clocks, times), clock, 5000).round(6)
    assert set(actual) <= set(values)
    assert stats.chisquare([(actual == value).sum() for value in values], counts / 256 * 5000).pvalue > 0.001


def test_forest_distribution_matches_sklearn():
    rng = np.random.default_rng(0)
    clocks = rng.permutation(12) * 1000
    times = rng.exponential(10, 12)
    expected = [
        RandomForestRegressor(5, random_state=seed).fit(np.c_[clocks[sample]], times[sample]).predict([[5300]])[0]
        for seed, sample in enumerate(rng.integers(12, size=(500, 12)))
    ]
    forest = sample_costs(create_trained_learner("tree-bootstrap-rf:trees=5", clocks, times), 5300, 5000)
    tree = sample_costs(create_trained_learner("tree-bootstrap-dt", clocks, times), 5300, 5000)
    pvalues = [stats.ks_2samp(np.round(expected, 6), actual.round(6)).pvalue for actual in (forest, tree)]
    assert pvalues[0] > 0.01 > pvalues[1]


@pytest.mark.parametrize("size", [20, 150, 600])
def test_boosting_matches_xgboost(size):
    rng = np.random.default_rng(size)
    weights = rng.integers(1, 4, size).astype(float)
    targets = rng.exponential(10, size)
    expected = predict_with_xgboost(np.arange(size), targets, np.arange(size), weights)
    assert boosting.fit_boosted_values(weights, targets) == approx(expected, abs=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_xgboost_predicts_the_nearest_of_few_records(seed):
    rng = np.random.default_rng(seed)
    clocks = rng.uniform(0, 1e4, boosting.MAX_INTERPOLATED_RECORDS)
    targets = rng.exponential(30, len(clocks))
    queries = np.arange(0, 1e4, 97)
    nearest = targets[np.abs(queries[:, None] - clocks).argmin(axis=1)]
    assert predict_with_xgboost(clocks, targets, queries) == approx(nearest, abs=0.01)


def test_boosted_agent_matches_xgboost_on_its_bootstrap_sample():
    rng = np.random.default_rng(1)
    clocks = rng.permutation(200) * 100.0
    times = rng.exponential(10, 200)
    learner = create_trained_learner("tree-bootstrap-xgb", clocks, times)
    sample = np.argsort(clocks)[(np.random.default_rng(0).random(200) * 200).astype(int)]
    queries = np.arange(13, 21_000, 311.0)
    actual = [learner.costs(create_trip(clock))[1] for clock in queries]
    assert actual == approx(predict_with_xgboost(clocks[sample], times[sample], queries), abs=0.02)


@pytest.mark.parametrize(("stale", "expected_fit_count"), [(0, 30), (0.1, 3)])
def test_boosted_fit_is_reused_for_stale_times_n_trips(stale, expected_fit_count):
    learner = create_trained_learner(f"tree-bootstrap-xgb:stale={stale}", np.arange(100), np.arange(100) % 7)
    pools = set()
    for _ in range(30):
        learner.choose(create_trip())
        pools.add(learner.model.pool.tobytes())
    assert len(pools) == expected_fit_count


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=40), max_size=12), st.randoms())
def test_records_of_each_edge_are_sorted(feedback_edges, random):
    learner = create_learner("tree-bootstrap-dt")
    for edges in feedback_edges:
        send_feedback(learner, edges, [random.random() for _ in edges], float(random.randrange(5)))
    history = learner.history
    model = learner.model
    assert model.used_row_count <= len(model.pool)
    for edge, (start, size, *_) in enumerate(model.index):
        records = model.pool[start : start + size, :2].tolist()
        assert sorted(records) == sorted(np.c_[history.clock, history.times][history.edges == edge].tolist())
        assert records == sorted(records, key=lambda record: record[0])
