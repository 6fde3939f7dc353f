"""The events that the controller, the world and the agents exchange. Edges are indices; times are seconds.

The field names are the JSON keys of the broker protocol and of `events.jsonl`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from cosim.io.arrays import Flags, Floats, Ints

type Status = Literal["arrived", "teleported", "diverted", "removed", "not_inserted", "unfinished", "no_route"]
type RunStatus = Literal["running", "finished", "interrupted", "failed"]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class RunStarted:
    type: Literal["run_started"] = "run_started"
    agents: tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class LearnerStarted:
    """A new instance of an agent, for one seed and one pair. A fleet's learner serves all pairs, and has none."""

    type: Literal["learner_started"] = "learner_started"
    learner: str
    agent: str
    seed: int
    pair: int | None
    horizon: int


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Trip:
    """A request for a route. `number` counts the learner's trips, of `horizon` in all; `round` counts the pair's."""

    type: Literal["trip_requested"] = "trip_requested"
    learner: str
    number: int
    origin: int
    destination: int
    depart: float
    horizon: int
    pair: int
    round: int


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class RouteChosen:
    """The answer to a trip. If `delegated`, the simulator's own router takes over from this route."""

    type: Literal["route_chosen"] = "route_chosen"
    learner: str
    number: int
    route: Ints
    delegated: bool = False


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Feedback:
    """Edges driven, for `learner` to learn from. Shared feedback has another learner's trip, or none if it is external.

    Where `censored` is true, the vehicle had not left the edge, so `travel_times` holds a lower bound. If `censored`
    is omitted, it is false for every edge.
    """

    type: Literal["edges_driven"] = "edges_driven"
    learner: str
    trip: Trip | None
    edges: Ints
    entered: Floats
    travel_times: Floats
    censored: Flags = field(default_factory=lambda: np.zeros(0, np.bool_))

    def __post_init__(self) -> None:
        if len(self.censored) == len(self.edges):
            return
        if len(set(self.censored.tolist())) > 1:
            raise ValueError(f"censored has {len(self.censored)} values, but edges has {len(self.edges)}")
        object.__setattr__(self, "censored", np.full(len(self.edges), self.censored.any()))


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class TripEnded:
    """`route` and `edge_times` hold the edges that the vehicle has exited; `depart` is its insertion time."""

    type: Literal["trip_ended"] = "trip_ended"
    learner: str
    number: int
    status: Status
    depart: float | None
    route: Ints
    edge_times: Floats
    final_route: Ints | None = None  # the whole route that the simulator's router last held, if delegated
    day: int | None = None
    vehicle: str | None = None
    compute_time: float = 0.0
    reached_destination: bool = False  # live: it drove to the end of its destination edge, without a teleport
    insertion_wait: float | None = None  # live: from the request until it was inserted, or until it was removed
    stuck_edge: int | None = None  # the edge on which its first teleport began, or on which it was left unfinished
    stuck_entered: float | None = None  # when it entered `stuck_edge`
    stuck_time: float | None = None  # its time on `stuck_edge` until then: a lower bound of that edge's travel time


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class LearnerEnded:
    type: Literal["learner_ended"] = "learner_ended"
    learner: str


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class RunEnded:
    type: Literal["run_ended"] = "run_ended"
    status: RunStatus


type LearnerEvent = LearnerStarted | Trip | RouteChosen | Feedback | TripEnded | LearnerEnded
type Event = RunStarted | LearnerEvent | RunEnded


def copy_feedback(feedback: Feedback, learner: str, indices: Sequence[int] | None = None) -> Feedback:
    """Copy feedback for another learner, which may then modify the arrays.

    Args:
        feedback: The original.
        learner: The recipient's name.
        indices: The indices of the traversals to include. By default, all.

    Returns:
        Feedback that shares no array with the original.
    """
    selection = np.arange(len(feedback.edges)) if indices is None else np.array(indices)
    return Feedback(
        learner=learner,
        trip=feedback.trip,
        edges=feedback.edges[selection],
        entered=feedback.entered[selection],
        travel_times=feedback.travel_times[selection],
        censored=feedback.censored[selection],
    )
