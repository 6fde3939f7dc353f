"""Learning curves: the textbook results on the ten-armed testbed, and decreasing regret on Luxembourg."""

import numpy as np
import pytest

import cosim
from agents.driving import PUBLISHED_AGENTS, create_learner, create_trip, get_fast_options, send_feedback


def simulate_regrets(spec, task_count=40, trip_count=1000):
    """Return a row of regrets for each ten-armed task."""
    regrets = np.empty((task_count, trip_count))
    trip = create_trip()
    for task in range(task_count):
        rng = np.random.default_rng([1, task])
        learner = create_learner(spec, seed=task)
        means = rng.normal(10, 1, 10)
        noise = rng.normal(size=trip_count)
        for number in range(trip_count):
            road = learner.choose(trip)[1]
            send_feedback(learner, [road], [means[road - 1] + noise[number]])
            regrets[task, number] = means[road - 1] - means.min()
    return regrets


def test_textbook_ranking_on_the_testbed():
    greedy = simulate_regrets("greedy:prior=10")
    low_epsilon = simulate_regrets("epsilon-greedy:prior=10,decay=0,epsilon=0.01")
    high_epsilon = simulate_regrets("epsilon-greedy:prior=10,decay=0,epsilon=0.1")
    ucb1 = simulate_regrets("ucb1:scale=1")
    ucb1_tuned = simulate_regrets("ucb1-tuned:scale=2")
    # Greedy often converges to a suboptimal road, and more exploration finds the optimal one sooner.
    optimal_fractions = [(regrets[:, -200:] == 0).mean() for regrets in (greedy, low_epsilon, high_epsilon)]
    assert optimal_fractions[0] < 0.5 < 0.7 < optimal_fractions[2]
    assert optimal_fractions == sorted(optimal_fractions)
    assert greedy.sum() > low_epsilon.sum() > high_epsilon.sum() > ucb1.sum() > ucb1_tuned.sum()
    # A constant epsilon has linear regret, whereas UCB1 has logarithmic regret.
    assert high_epsilon[:, 500:].sum() > 0.5 * high_epsilon[:, :500].sum()
    assert ucb1[:, 500:].sum() < 0.25 * ucb1[:, :500].sum()


@pytest.mark.parametrize("name", PUBLISHED_AGENTS)
def test_regret_decreases_on_luxembourg(name, data):
    directory = data / "luxembourg"
    spec = f"{name}:trees=20" if get_fast_options(name) else name
    if name == "ucb1-normal":  # 8 ln t tries of each of 5,749 edges need more than 1,000 trips
        spec += ":forced=0"
    settings = {"recording": directory / "day.parquet", "pairs": 1, "pair_seed": 100, "trips": 1000}
    regret = cosim.run_replay(directory / "luxembourg.net.xml.gz", agents=[spec], **settings)["regret"]
    assert regret[-200:].mean() < regret[:200].mean()
