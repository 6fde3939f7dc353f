"""The prior that `pooled` derives from the map."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import cosim
from cosim.traffic.kde import KdeTrafficModel
from cosim_agents.pooled import flows
from cosim_agents.pooled.network_prior import compute_network_prior


def test_flows_match_all_shortest_paths(grid, monkeypatch):
    monkeypatch.setattr(flows, "COST_NOISE_SIGMA", 0)
    monkeypatch.setattr(flows, "ORIGIN_COUNT", len(grid))
    times = np.random.default_rng(0).uniform(1, 9, len(grid))
    turn_counts = Counter()
    for origin in range(len(grid)):
        for destination in np.flatnonzero(grid.reachable(origin)):
            turn_counts.update(pairwise(grid.shortest_path(times, origin, destination)))
    expected = np.array([turn_counts[start, end] for start, end in grid.turns]) / len(grid) ** 2
    np.testing.assert_allclose(flows.estimate_turn_flows(grid, times), expected)


def test_prior_is_invariant_under_reflection(grid):
    mirrored = replace(grid, shape_points=grid.shape_points * [-1, 1])
    np.testing.assert_allclose(compute_network_prior(mirrored).times, compute_network_prior(grid).times)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "get_changes",
    [
        lambda grid: {"turns": grid.turns[:0]},
        lambda grid: {"turns": grid.turns[::3]},
        lambda grid: {"shape_points": grid.shape_points * 0},
        lambda grid: {"shape_points": np.random.default_rng(0).normal(0, 1e5, grid.shape_points.shape)},
    ],
)
def test_degenerate_network_gives_a_bounded_prior(grid, get_changes):
    prior = compute_network_prior(replace(grid, **get_changes(grid)))
    assert np.isfinite(prior.features).all()
    assert (np.abs(prior.times - compute_network_prior(grid).times) < 20).all()


def test_prior_is_closer_to_sumo_than_a_constant_junction_delay(data, luxembourg):
    traffic = KdeTrafficModel.open(data / "luxembourg" / "day.parquet", luxembourg, bandwidth="silverman")
    used = np.diff(traffic.starts) > 1000
    true_means = np.mean([traffic.means(hour / 24 * cosim.DAY) for hour in range(24)], axis=0)
    baseline = luxembourg.free_flow + luxembourg.feature("signal_wait") + 2
    errors = [
        np.median(np.abs(estimate - true_means)[used])
        for estimate in (compute_network_prior(luxembourg).times, baseline)
    ]
    assert errors[0] < 0.9 * errors[1]
