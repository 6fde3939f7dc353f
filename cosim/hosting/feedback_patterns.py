"""The patterns in which a run may deliver feedback, for `check_agent`.

A pattern receives the queue of undelivered feedback, whose last element is the whole trip just driven. It removes
from the queue what it delivers or drops, and returns what the agent observes now.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cosim.core.events import Feedback

TRIP_COUNT = 24  # of each check: more than the initial exploration of an agent

type FeedbackPattern = Callable[[list[Feedback]], list[Feedback]]


def deliver_immediately(queue: list[Feedback]) -> list[Feedback]:
    """Deliver each trip whole, as a replay does.

    Args:
        queue: The undelivered feedback.

    Returns:
        The feedback of the last trip.
    """
    return [queue.pop()]


def _select_edges(feedback: Feedback, indices: ArrayLike) -> Feedback:
    names = ("edges", "entered", "travel_times", "censored")
    return replace(feedback, **{name: getattr(feedback, name)[indices] for name in names})


def _deliver_late(queue: list[Feedback]) -> list[Feedback]:
    return [queue.pop(0)] if len(queue) > TRIP_COUNT // 2 else []


def _deliver_in_parts(queue: list[Feedback]) -> list[Feedback]:
    """Deliver as a live run does: in parts, without the first and last edge, and nothing for every fourth trip."""
    feedback = queue.pop()
    assert feedback.trip
    parts = np.split(np.arange(1, len(feedback.edges) - 1), [1, 3]) if feedback.trip.number % 4 else []
    return [_select_edges(feedback, indices) for indices in parts if len(indices)]


def _deliver_interleaved(queue: list[Feedback]) -> list[Feedback]:
    """Deliver two more edges of each trip in progress, the most recent trip first."""
    parts = [_select_edges(feedback, np.arange(len(feedback.edges))[:2]) for feedback in reversed(queue)]
    queue[:] = [
        _select_edges(feedback, np.arange(2, len(feedback.edges))) for feedback in queue if len(feedback.edges) > 2
    ]
    return parts


def _deliver_duplicate_edges(queue: list[Feedback]) -> list[Feedback]:
    feedback = queue.pop()
    return [_select_edges(feedback, np.tile(np.arange(len(feedback.edges)), 2))]


def _deliver_zero_times(queue: list[Feedback]) -> list[Feedback]:
    feedback = queue.pop()
    return [replace(feedback, travel_times=np.where(feedback.edges % 2, feedback.travel_times, 0.0))]


def _deliver_lower_bounds(queue: list[Feedback]) -> list[Feedback]:
    """Stop every third trip halfway: two increasing lower bounds for that edge, and nothing for the rest."""
    feedback = queue.pop()
    assert feedback.trip
    if feedback.trip.number % 3:
        return [feedback]
    middle_index = len(feedback.edges) // 2
    censored = replace(_select_edges(feedback, [middle_index]), censored=np.array([True]))
    bounds = [replace(censored, travel_times=censored.travel_times + delay) for delay in (330.0, 7200.0)]
    return [_select_edges(feedback, np.arange(middle_index)), *bounds]


def _deliver_external_reports(queue: list[Feedback]) -> list[Feedback]:
    feedback = queue.pop()
    return [replace(_select_edges(feedback, [-1, 0]), trip=None), feedback]


def _deliver_shared_trips(queue: list[Feedback]) -> list[Feedback]:
    feedback = queue.pop()
    assert feedback.trip
    other_trip = replace(feedback.trip, learner="another", number=feedback.trip.number + TRIP_COUNT)
    return [replace(_select_edges(feedback, [-1, 0]), trip=other_trip), feedback]


PATTERNS: dict[str, FeedbackPattern] = {
    "With feedback that comes many trips late": _deliver_late,
    "With feedback in parts, or none for a trip": _deliver_in_parts,
    "With the feedback of several trips interleaved": _deliver_interleaved,
    "With an edge twice in one feedback": _deliver_duplicate_edges,
    "With an edge that took 0 seconds": _deliver_zero_times,
    "With a lower bound from a probe that is stuck": _deliver_lower_bounds,
    "With feedback whose `trip` is None, as outside reports have": _deliver_external_reports,
    "With feedback on another learner's trip, as with `share`": _deliver_shared_trips,
}
