"""`cosim.check_agent` reports each kind of defect once, and passes valid agents."""

import random

import numpy as np
import pytest

import cosim


class ValidAgent(cosim.Agent):
    def setup(self):
        self.estimate = self.network.free_flow.copy()

    def costs(self, trip):
        return self.estimate

    def observe(self, feedback):
        self.estimate[feedback.edges] = feedback.travel_times


class SavableAgent(ValidAgent):
    def state(self):
        return {"estimate": self.estimate}

    def restore(self, state):
        self.estimate = state["estimate"]


def create_variant(base=ValidAgent, **members):
    return type("Variant", (base,), members)


def list_problems(agent_class, **options):
    with pytest.raises(cosim.AgentError) as raised:
        cosim.check_agent(agent_class, **options)
    heading, *problems = str(raised.value).split("\n- ")
    assert f"has {len(problems)} problem" in heading
    return problems


def test_valid_agents_pass(grid):
    noisy = create_variant(SavableAgent, costs=lambda self, trip: self.estimate + self.rng.random(len(self.network)))
    assert [cosim.check_agent(agent_class) for agent_class in (ValidAgent, SavableAgent, noisy)] == [None] * 3
    assert (
        cosim.check_agent(create_variant(setup=lambda self: ValidAgent.setup(self) or self.network.index["A0B0"]), grid)
        is None
    )


@pytest.mark.parametrize(
    ("members", "expected_text"),
    [
        ({"choose": lambda self, trip: [trip.origin, trip.destination]}, "no legal turn"),
        ({"choose": lambda self, trip: [trip.origin]}, "illegal route"),
        ({"choose": lambda self, trip: None}, "list of edge indices"),
        ({"costs": lambda self, trip: self.estimate * np.nan}, "is NaN"),
        ({"costs": lambda self, trip: self.estimate[1:]}, "one number for each"),
        ({"costs": cosim.Agent.costs}, "needs a method"),
        ({"setup": lambda self: 1 / 0}, "failed while starting: ZeroDivisionError"),
        ({"setup": lambda self: setattr(self, "estimate", self.network.free_flow)}, "read-only"),
        ({"observe": lambda self, feedback: feedback.times}, "test_check.py, line"),
        ({"costs": lambda self, trip: self.estimate + np.random.rand()}, "`numpy.random`"),  # noqa: NPY002
        ({"costs": lambda self, trip: self.estimate + 0 * random.random()}, "`random`"),
        ({"costs": lambda self, trip: self.estimate + np.random.default_rng().random() / 1e6}, "Draw only from"),
        ({"observe": lambda self, feedback: feedback.trip.depart}, "`trip` is None"),
        ({"observe": lambda self, feedback: [1 / time for time in feedback.travel_times.tolist()]}, "0 seconds"),
        ({"state": SavableAgent.state}, "only one of"),
        ({"state": SavableAgent.state, "restore": lambda self, state: None}, "Saved and restored, it decided trip 16"),
        (
            {"state": lambda self: {"model": object()}, "restore": SavableAgent.restore},
            "not a dictionary of named arrays",
        ),
        ({"state": lambda self: [1], "restore": SavableAgent.restore}, "not a dictionary of named arrays"),
    ],
)
def test_each_defect_is_reported_once(members, expected_text):
    [problem] = list_problems(create_variant(**members))
    assert expected_text in problem


def test_shared_class_attribute_is_named():
    class Shared(ValidAgent):
        trips = []  # noqa: RUF012

        def costs(self, trip):
            self.trips.append(trip)
            return self.estimate + len(self.trips) / 1e6

    [problem] = list_problems(Shared)
    assert "such as `trips`" in problem


def test_assuming_immediate_complete_feedback_fails_several_checks():
    class SynchronousAgent(ValidAgent):
        def choose(self, trip):
            self.last = super().choose(trip)
            return self.last

        def observe(self, feedback):
            assert np.array_equal(feedback.edges, self.last)
            super().observe(feedback)

    problems = list_problems(SynchronousAgent)
    for expected_text in ("late", "in parts", "interleaved", "twice", "outside reports", "`share`"):
        assert sum(expected_text in problem for problem in problems) == 1


def test_cached_route_fails_the_fleet_check():
    class RouteCachingAgent(ValidAgent):
        def choose(self, trip):
            return vars(self).setdefault("route", super().choose(trip))

    [problem] = list_problems(RouteCachingAgent)
    assert "`fleet`" in problem


def test_options_are_validated_and_passed():
    class Scaled(ValidAgent):
        def __init__(self, network, rng, power: int):
            super().__init__(network, rng)
            self.estimate *= 1 / power

    assert cosim.check_agent(Scaled, power=2) is None
    assert "ZeroDivisionError" in list_problems(Scaled, power=0)[0]
    with pytest.raises(cosim.UserError, match="Did you mean 'power'"):
        cosim.check_agent(Scaled, powr=2)


@pytest.mark.parametrize("invalid_agent", [dict, 3, "remote:name=far", "no-such-agent"])
def test_invalid_agent_raises_user_error(invalid_agent):
    with pytest.raises(cosim.UserError):
        cosim.check_agent(invalid_agent)
