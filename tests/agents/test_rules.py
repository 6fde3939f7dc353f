"""The base classes that the manual offers for a user's agent."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import cosim
from agents.driving import TESTBED, create_trip, send_feedback
from cosim_agents.rules import Optimistic, Sampling


class LatestTime:
    saved = ("model",)

    def reset(self):
        self.model = np.full(len(self.network), 5.0)

    def learn(self, new):
        self.model[new.edges] = new.times

    def estimate(self, clock):
        return self.model + clock / 1000, np.full(len(self.network), 2.0)


class OptimisticLatestTime(LatestTime, Optimistic):
    pass


class SamplingLatestTime(LatestTime, Sampling):
    pass


@pytest.mark.parametrize(("informed", "expected"), [(False, [18, 3]), (True, [28, 13])])
def test_optimistic_subtracts_nu_standard_deviations(informed, expected):
    learner = OptimisticLatestTime(TESTBED, np.random.default_rng(0), nu=1.5, informed=informed)
    send_feedback(learner, [1], [20])
    assert learner.costs(create_trip(cosim.DAY + 1000))[1:3] == approx(expected)


def test_sampling_draws_from_the_scaled_estimate():
    learner = SamplingLatestTime(TESTBED, np.random.default_rng(0), nu=1.5)
    samples = [learner.costs(create_trip())[1] for _ in range(1000)]
    assert stats.kstest(samples, stats.norm(5, 3).cdf).pvalue > 0.01


@pytest.mark.parametrize("agent_class", [OptimisticLatestTime, SamplingLatestTime])
def test_subclass_passes_check_agent_and_stores_saved_attributes(agent_class):
    assert cosim.check_agent(agent_class, window=5) is None
    keys = {"t", "model", "history.edges", "history.clock", "history.times", "history.decisions"}
    assert set(agent_class(TESTBED, np.random.default_rng(0)).state()) == keys
