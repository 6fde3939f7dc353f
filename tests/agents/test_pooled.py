"""End-to-end behavior of `pooled`. test_every_agent.py tests the contract of all agents."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cosim
from agents.driving import create_learner, create_trip, send_feedback
from cosim.network.pairs import draw_pairs


def drive_single_pair(learner, numbers, get_factors=lambda number: 1):
    """Drive trips on one pair, and return their routes. `get_factors(number)` multiplies the edges' times."""
    network = learner.network
    routes = []
    pair = draw_pairs(network, 1, 100)[0]
    for number in numbers:
        rng = np.random.default_rng(number)
        depart = rng.uniform(0, cosim.DAY)
        route = learner.choose(create_trip(depart, pair.origin, pair.destination, number))
        network.check_route(route, pair.origin, pair.destination)
        times = network.free_flow + rng.gamma(3, 1 + network.feature("signal_wait") / 3)
        send_feedback(learner, route, (times * get_factors(number))[route].round(), depart)
        routes.append(route.tolist())
    return routes


def measure_regret(scenario, agents, **options):
    if scenario != "testbed":  # which has one fixed pair
        options["pair_seed"] = 100
    trips = cosim.run_replay(scenario, agents=agents, **options)
    return trips.pivot_table("regret", "trip", "agent")


def test_avoids_road_works_and_returns_when_they_end():
    learner = create_learner("pooled")
    rng = np.random.default_rng(0)
    roads = []
    for number in range(700):
        depart = rng.uniform(0, cosim.DAY)
        route = learner.choose(create_trip(depart, number=number))
        mean = (10 * (4 if 200 <= number < 300 else 1)) if route[1] == 1 else 16
        send_feedback(learner, route[1:2], [rng.normal(mean, 1)], depart)
        roads.append(route[1])
    is_road_1 = np.array(roads) == 1
    assert is_road_1[100:200].all()
    assert is_road_1[200:300].sum() <= 8
    assert is_road_1[450:].all()


def test_stationary_traffic_raises_no_alarm(grid):
    learner = create_learner("pooled", grid)
    drive_single_pair(learner, range(500))
    assert not len(learner.detector.changes)
    assert learner.model.rows["count"].max() == 500


def test_tracks_a_slowdown_of_the_whole_network(grid):
    learner = create_learner("pooled", grid)
    route = drive_single_pair(learner, range(400))[-1]
    before = learner.detector.predict_edges(0.0, learner.decision_count).times[route].sum()
    drive_single_pair(learner, range(400, 520), lambda number: 1.3)
    assert (
        learner.detector.predict_edges(0.0, learner.decision_count).times[route].sum() / before > 1.15
    )  # the mean of all trips: 1.07


def test_checkpoint_during_a_change_continues_identically(grid):
    def get_works_factors(number):
        return 1 + 5 * (np.arange(len(grid)) % 2) * (100 <= number < 150)

    original = create_learner("pooled", grid)
    restored = create_learner("pooled", grid)
    file = io.BytesIO()
    drive_single_pair(original, range(110), get_works_factors)
    assert len(original.detector.changes)
    np.savez(file, allow_pickle=False, **original.state())
    restored.restore(dict(np.load(io.BytesIO(file.getvalue()))))
    restored.rng.bit_generator.state = original.rng.bit_generator.state
    assert drive_single_pair(original, range(110, 250), get_works_factors) == drive_single_pair(
        restored, range(110, 250), get_works_factors
    )
    for name, value in original.state().items():
        assert value.tobytes() == restored.state()[name].tobytes(), name


@pytest.mark.parametrize("trips", [0, 200])
def test_checkpoint_of_another_prior_version_keeps_observations_and_relearns_weights(grid, trips):
    original = create_learner("pooled", grid)
    restored = create_learner("pooled", grid)
    drive_single_pair(original, range(trips))
    state = original.state()
    del state["survey"]
    state["model.weights"][1:] = 0.5
    restored.restore(state)
    np.testing.assert_array_equal(restored.model.rows["bin_moments"], original.model.rows["bin_moments"])
    np.testing.assert_allclose(
        restored.model.predict_edges(0.0).times, original.model.predict_edges(0.0).times, rtol=0.1
    )


def test_exploration_increases_with_the_remaining_trips():
    learner = create_learner("pooled")
    rng = np.random.default_rng(0)
    choice_counts = {2: 0, 1000: 0}
    for _ in range(100):
        send_feedback(learner, [1, *range(3, 11)], np.array([20, *[30] * 8]) + rng.normal(0, 3, 9))
    before = learner.state()
    for seconds in np.arange(14, 24, 0.1):
        learner.restore(before)
        send_feedback(learner, [2] * 6, seconds + np.linspace(-4, 4, 6))
        for horizon in choice_counts:
            choice_counts[horizon] += learner.choose(create_trip(horizon=horizon))[1] == 2
    assert 0 < choice_counts[2] < choice_counts[1000] < 100


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 2**32), st.sampled_from([0.0, 1e-3, 1.0, 30.0, 1e4]), st.sampled_from([0.0, 1.0, 3.0]))
def test_arbitrary_times_give_a_finite_forecast(grid, seed, scale, sigma):
    learner = create_learner("pooled", grid)
    rng = np.random.default_rng(seed)
    for number in range(40):
        edges = rng.integers(rng.choice([3, 30]), size=rng.integers(1, 40))
        times = scale * rng.lognormal(0, sigma, len(edges)) * rng.choice([0, 1, 1, 1 + number // 20 * 9])
        send_feedback(learner, edges, times, rng.uniform(0, cosim.DAY))
    forecast = learner.detector.predict_edges(rng.uniform(0, cosim.DAY), learner.decision_count)
    assert np.isfinite(forecast).all()
    assert (forecast.mean_variance > 0).all()
    drive_single_pair(learner, range(2))


def test_has_low_regret_on_the_testbed():
    regret = measure_regret("testbed", ["pooled", "free-flow"], seeds=8, trips=300)[150:].mean()
    assert regret["pooled"] < 0.2 * regret["free-flow"]


def test_outperforms_informed_thompson_sampling_on_luxembourg(data):
    directory = data / "luxembourg"
    agents = ["pooled", "ts:informed=true"]
    regret = measure_regret(
        directory / "luxembourg.net.xml.gz", agents, recording=directory / "day.parquet", pairs=8, trips=200
    ).sum()
    assert regret["pooled"] < 0.8 * regret["ts:informed=true"]
