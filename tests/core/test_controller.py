"""The controller and the timetable, without a simulator."""

from types import SimpleNamespace

import numpy as np
import pytest

from cosim.core.bus import EventBus
from cosim.core.controller import Controller
from cosim.core.events import Feedback
from cosim.core.job import Job
from cosim.core.timetable import Timetable
from cosim.network.pairs import Pair

PAIRS = (Pair(0, 10, 11), Pair(1, 20, 21))


def test_timetable_rotates_the_agents_in_each_round():
    timetable = Timetable(Job(("second", "third"), PAIRS, 7, 5), ["first", "second", "third"])
    requests = timetable.generate_requests(3, [60.0, 90.0], print)
    assert [(request.learner.learner, request.origin, request.time) for request in requests] == [
        ("a2-p0-s7", 10, 60),
        ("a1-p0-s7", 10, 60),
        ("a2-p1-s7", 20, 90),
        ("a1-p1-s7", 20, 90),
    ]


@pytest.mark.parametrize(("share_feedback", "expected"), [(False, ["a0-p1-s0"]), (True, ["a0-p0-s0", "a0-p1-s0"])])
def test_shared_feedback_reaches_each_learner_as_a_copy(share_feedback, expected):
    events = []
    bus = EventBus({"agent": SimpleNamespace(handle_event=events.append)})
    controller = Controller(bus, share_feedback=share_feedback)
    controller.start_learners(Timetable(Job(("agent",), PAIRS, 0, 1), ["agent"]).learners)
    original = Feedback(learner="a0-p1-s0", trip=None, edges=np.array([4]), entered=np.ones(1), travel_times=np.ones(1))
    controller.run_world(SimpleNamespace(generate_events=lambda: iter([original])))
    received = [event for event in events if isinstance(event, Feedback)]
    assert [feedback.learner for feedback in received] == expected
    received[0].edges[0] = 99
    assert all(feedback.edges.tolist() == [4] for feedback in received[1:])
