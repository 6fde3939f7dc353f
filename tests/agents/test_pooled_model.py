"""Compare the components of `pooled` with reference implementations, and with known true means."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import cosim
from cosim_agents.pooled import kernels
from cosim_agents.pooled.kernels import BIN_COUNT, TERM_COUNT
from cosim_agents.pooled.model import BASIS, HierarchicalDelayModel
from cosim_agents.pooled.network_prior import compute_network_prior

HOUR = 3600.0


def create_trained_model(network, edges, sample_delays, trip_count=200, hours=(0, 24)):
    """Train a model on `edges`. `sample_delays(hour, rng)` returns their times above the free-flow time."""
    model = HierarchicalDelayModel(compute_network_prior(network))
    rng = np.random.default_rng(1)
    for hour in rng.uniform(*hours, trip_count) % 24:
        model.add_observations(
            edges, np.full(len(edges), hour * HOUR), network.free_flow[edges] + sample_delays(hour, rng)
        )
    return model


@given(st.integers(0, 2**32), st.integers(1, TERM_COUNT))
def test_invert_matrix_matches_numpy(seed, size):
    root = np.random.default_rng(seed).normal(size=(size, size))
    matrix = root @ root.T + 0.1 * np.eye(size)
    inverse = matrix.copy()
    kernels.invert_matrix(inverse, np.empty(size))
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-8)


def test_fit_rows_matches_a_generic_optimizer():
    rng = np.random.default_rng(0)
    rows = np.zeros(1, kernels.ROW_DTYPE)
    bins = rng.integers(BIN_COUNT, size=300)
    times = 4 + rng.gamma(5, 2 + 4 * np.sin(bins / BIN_COUNT * np.pi) ** 4)
    rows["floor"] = 4
    rows["level_scale"] = 1.5
    rows["prior_noise"] = 0.3
    rows["reference_noise"] = 0.1
    rows["prior_mean"] = [2] + [0.02] * (TERM_COUNT - 1)
    precision = np.linalg.inv(0.05 * np.eye(TERM_COUNT) + 0.01)
    kernels.accumulate_moments(rows, np.zeros(300, np.int64), bins, times, 1.0)
    for _ in range(20):
        kernels.fit_rows(rows, np.zeros(1, np.int64), BASIS, precision, 0.6, 4)
    row = rows[0]
    scales = np.array([1.5] + [row["amplitude"]] * (TERM_COUNT - 1))

    def compute_loss(coefficients):
        logs = BASIS[bins] @ coefficients
        residual = coefficients / scales - row["prior_mean"] / np.array([1.5] + [1] * (TERM_COUNT - 1))
        return ((times - 4) * np.exp(-logs) + logs).sum() / row["noise"] + residual @ precision @ residual / 2

    np.testing.assert_allclose(row["mean"], optimize.minimize(compute_loss, row["prior_mean"]).x, atol=1e-3)
    assert row["noise"] == pytest.approx(1 / 5, rel=0.2)
    means, variances = kernels.predict_log_delays(rows, np.zeros(1, np.int64), BASIS[7])
    assert means[0] == pytest.approx(BASIS[7] @ row["mean"])
    assert variances[0] == pytest.approx(BASIS[7] @ row["covariance"] @ BASIS[7])


@given(st.lists(st.integers(0, 86399), min_size=1, max_size=8), st.sampled_from([1, 5, 30]), st.integers(0, 86399))
def test_extending_the_period_keeps_every_observation_in_its_bin(grid, offsets, divisor, start):
    model = HierarchicalDelayModel(compute_network_prior(grid))
    clock = (start + np.array(offsets) // divisor) % cosim.DAY
    for time_of_day in clock:
        model.add_observations(np.array([3]), np.array([time_of_day]), np.array([20.0]))
    expected = np.bincount((clock % model.period / model.period * BIN_COUNT + 1e-9).astype(int), minlength=BIN_COUNT)
    np.testing.assert_array_equal(model.rows["bin_moments"][0, :, 0], expected)


def test_peak_hour_generalizes_to_unvisited_edges(grid):
    edges = np.arange(0, len(grid), 2)
    model = create_trained_model(
        grid, edges, lambda hour, rng: rng.exponential(5 + 40 * np.exp(-((hour - 15) ** 2) / 4), len(edges))
    )
    off_peak, peak = (model.predict_edges(hour * HOUR).times - grid.free_flow for hour in (3, 15))
    assert off_peak[edges].mean() == pytest.approx(5, rel=0.2)
    assert peak[edges].mean() == pytest.approx(45, rel=0.2)
    assert np.median(peak[edges + 1] / off_peak[edges + 1]) > 3


def test_one_hour_across_midnight_resolves_minutes_of_congestion(grid):
    edges = np.arange(20)
    model = create_trained_model(
        grid,
        edges,
        lambda hour, rng: rng.gamma(4, 10 ** np.exp(-(((hour - 0.125) / 0.15) ** 2)), 20),
        hours=(23.5, 24.5),
    )
    before, during = (model.predict_edges(hour * HOUR).times[edges] - grid.free_flow[edges] for hour in (23.7, 0.125))
    assert before.mean() == pytest.approx(4, rel=0.3)
    assert during.mean() == pytest.approx(40, rel=0.3)


def test_times_far_below_free_flow_are_learned(grid):
    edges = np.arange(30)
    true_times = np.where(edges % 10, grid.free_flow[edges] + 3, 1.0)
    model = create_trained_model(
        grid, edges, lambda hour, rng: true_times * rng.uniform(0.5, 1.5, 30) - grid.free_flow[edges]
    )
    np.testing.assert_allclose(model.predict_edges(12 * HOUR).times[edges], true_times, rtol=0.2)
