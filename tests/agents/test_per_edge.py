"""Compare the agents that use no context with independently calculated values."""

from collections import Counter
from math import log, sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from agents.driving import create_learner, create_trip, predict_targets, send_feedback


def create_trained_learner(spec, t=20):
    """Road 1 took 8, 10 and 15 s: a mean of 11 and a sum of squared deviations of 26. Road 2 took 9 s."""
    learner = create_learner(spec)
    send_feedback(learner, [1, 2, 1], [8, 9, 10])
    send_feedback(learner, [1], [15])
    learner.decision_count = t
    return learner


def test_greedy_uses_sample_means_and_the_prior():
    assert create_trained_learner("greedy:prior=7").costs(create_trip())[1:4] == approx([11, 9, 7])
    assert create_trained_learner("greedy:prior=7,informed=true").costs(create_trip())[1:4] == approx([11, 9, 17])


def test_ucb1_bound():
    costs = create_trained_learner("ucb1:scale=2").costs(create_trip())
    assert costs[1:3] == approx([11 - 2 * sqrt(2 * log(20) / 3), 9 - 2 * sqrt(2 * log(20))])
    assert costs[3] <= 0


def test_window_caps_t():
    assert create_trained_learner("ucb1:scale=1,window=5").costs(create_trip())[1] == approx(11 - sqrt(2 * log(5) / 3))


def test_ucb1_tuned_bound():
    assert create_trained_learner("ucb1-tuned:scale=4").costs(create_trip())[1] == approx(
        11 - 4 * sqrt(log(20) / 3 / 4)
    )
    learner = create_learner("ucb1-tuned:scale=10")
    send_feedback(learner, [1] * 1000, [9, 11] * 500)  # in units of the scale, a variance of 0.01
    learner.decision_count = 20
    assert learner.costs(create_trip())[1] == approx(10 - 10 * sqrt(log(20) / 1000 * (0.01 + sqrt(2 * log(20) / 1000))))


def test_ucb1_normal_bound():
    assert create_trained_learner("ucb1-normal:forced=0,nu=1").costs(create_trip())[1] == approx(
        11 - sqrt(16 * 13 * log(19) / 3)
    )


def test_ucb1_normal_first_tries_each_road_8_ln_t_times():
    learner = create_learner("ucb1-normal")
    counts = Counter()
    for _ in range(700):
        road = learner.choose(create_trip())[1]
        counts[road] += 1
        send_feedback(learner, [road], [10 + road])
    assert [counts[road] for road in range(2, 11)] == [53] * 9  # 8 ln 700 = 52.4


@pytest.mark.parametrize("learn", [False, True])
def test_gaussian_posterior_matches_sequential_updates(learn):
    mean = 5.0
    variance = 9.0
    squared_innovations = [1.0]
    for time in (8, 10, 15):
        gain = variance / (variance + 4)
        squared_innovations.append((time - mean) ** 2 / (variance + 4))
        mean += gain * (time - mean)
        variance *= 1 - gain
    variance *= np.mean(squared_innovations) if learn else 1
    means, deviations = predict_targets(
        create_trained_learner(f"ts:prior=5,prior_spread=3,noise=2,learn_noise={learn}")
    )
    assert (means[1], deviations[1], means[3], deviations[3]) == approx((mean, sqrt(variance), 5, 3))


def test_learned_noise_does_not_discount_intermittent_congestion():
    learner = create_learner("ts:learn_noise=true")
    send_feedback(learner, [1] * 20, [5, 5, 5, 305] * 5)
    assert predict_targets(learner)[0][1] == approx(80, rel=0.1)


def test_ts_samples_from_the_posterior():
    learner = create_trained_learner("ts")
    mean, deviation = predict_targets(learner)
    samples = [learner.costs(create_trip())[1] for _ in range(2000)]
    assert stats.kstest(samples, stats.norm(mean[1], deviation[1]).cdf).pvalue > 0.01


def test_bayes_ucb_uses_the_posterior_quantile():
    learner = create_trained_learner("bayes-ucb:c=2")
    assert learner.costs(create_trip(horizon=500)) == approx(
        stats.norm(*predict_targets(learner)).ppf(1 / (20 * log(500) ** 2))
    )
    assert create_trained_learner("bayes-ucb", t=1).costs(create_trip(horizon=1)) == approx(predict_targets(learner)[0])


def measure_frequencies(learner, trip_count=4000):
    return np.bincount([learner.choose(create_trip())[1] for _ in range(trip_count)], minlength=11)[1:] / trip_count


def test_softmax_is_exact_on_parallel_roads():
    learner = create_learner("softmax:temperature=2")
    means = np.arange(30.0, 40)
    send_feedback(learner, range(1, 11), means)
    assert measure_frequencies(learner, 40_000) == approx(np.exp(-means / 2) / np.exp(-means / 2).sum(), abs=0.008)


def test_epsilon_greedy_explores_all_roads_uniformly():
    assert measure_frequencies(create_trained_learner("epsilon-greedy:epsilon=0.5,decay=0,prior=20")) == approx(
        [0.05, 0.55, *[0.05] * 8], abs=0.02
    )


def test_epsilon_decays():
    explored = 1 - measure_frequencies(create_trained_learner("epsilon-greedy:epsilon=1,decay=0.5,prior=20", t=0))[1]
    assert explored == approx(0.9 * np.mean(np.arange(1, 4001) ** -0.5), rel=0.25)


def test_explore_first_tries_each_road_even_before_any_feedback():
    learner = create_learner("explore-first:pulls=2,prior=20")
    assert sorted(learner.choose(create_trip())[1] for _ in range(20)) == sorted([*range(1, 11)] * 2)
    send_feedback(learner, [7], [3])
    assert measure_frequencies(learner, 5)[6] == 1


def test_explore_first_stops_at_its_limit():
    learner = create_learner("explore-first:limit=3")
    assert [learner.choose(create_trip())[1] for _ in range(5)] == [1, 2, 3, 1, 1]


@pytest.mark.parametrize("spec", ["explore-first", "epsilon-greedy:epsilon=1"])
def test_adjacent_origin_and_destination_prevent_exploration(spec):
    assert list(create_learner(spec).choose(create_trip(origin=0, destination=4))) == [0, 4]


def test_explicit_option_overrides_both_defaults():
    plain = create_learner("greedy").prior
    informed = create_learner("greedy:informed=true").prior
    assert {"plain": plain, "informed": informed} == type(create_learner("greedy")).prior
    assert create_learner("greedy:informed=true,prior=99").prior == 99
