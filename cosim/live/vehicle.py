"""One vehicle's progress along its route, derived from its state in SUMO after each step."""

from dataclasses import dataclass, field

import numpy as np

from cosim.core.events import Feedback, Status, Trip, TripEnded

LONG_WAITING_TIME = 330.0  # seconds: slightly more than SUMO's default time-to-teleport


@dataclass(slots=True)
class TrackedVehicle:
    """The state of a trip in progress. An index refers to `route`, unless it is called SUMO's."""

    id: str
    trip: Trip
    route: list[int]  # the current route, including the edges already exited
    route_id: str
    is_delegated: bool
    is_probe: bool = False  # cosim added it, and removes it when the world ends
    times: list[float] = field(default_factory=list)  # the insertion time, then the exit time of each edge
    failure: Status | None = None  # set by a teleport or a diversion
    index_offset: int = 0  # the index in `route` minus SUMO's; negative if tracking began under way
    first_feedback_index: int = 1  # excludes the first edge, and edges that a teleport affected
    is_on_junction: bool = False
    is_teleporting: bool = False
    arrival_zone_index: int = 0  # the first index from which one step might reach the route's end
    is_about_to_arrive: bool = False
    waiting_time: float = 0.0  # seconds since it last moved
    next_bound_waiting_time: float = LONG_WAITING_TIME  # the waiting time at which the next lower bound is reported
    next_reroute_time: float = 0.0  # simulation time, if delegated
    stuck_edge: int | None = None
    stuck_entered: float | None = None
    stuck_time: float | None = None

    @property
    def exited_edge_count(self) -> int:
        """The number of edges that it has exited; -1 before its insertion."""
        return len(self.times) - 1

    def record_exits(self, exited_edge_count: int, time: float) -> Feedback | None:
        """Record the exit time of the edges that it has exited since the last call.

        Args:
            exited_edge_count: The total number of exited edges.
            time: The simulation time, in seconds.

        Returns:
            The new edge times that are valid observations, or None if there are none.
        """
        previous_count = self.exited_edge_count
        self.next_bound_waiting_time = LONG_WAITING_TIME
        self.times += [time] * (exited_edge_count - previous_count)
        start = max(previous_count, self.first_feedback_index)
        stop = min(exited_edge_count, len(self.route) - 1)
        if start >= stop or self.is_teleporting:
            return None
        times = np.array(self.times[start : stop + 1])
        return Feedback(
            learner=self.trip.learner,
            trip=self.trip,
            edges=np.array(self.route[start:stop]),
            entered=times[:-1],
            travel_times=(times[1:] - times[:-1]).round(3),  # SUMO's resolution is a millisecond
        )

    def update_route(self, sumo_route: list[int], *, is_requested: bool = False) -> None:
        """Merge SUMO's new route with the edges already driven.

        Args:
            sumo_route: Contains the edge on which the vehicle was last observed, but possibly not those before it.
            is_requested: Whether its agent chose the route. Any other change is a diversion, unless it is delegated.
        """
        index = self.exited_edge_count - self.is_on_junction
        sumo_index = index - self.index_offset
        driven_edges = self.route[max(self.index_offset, 0) : index + 1]
        if sumo_route[max(-self.index_offset, 0) : sumo_index + 1] != driven_edges:
            sumo_index = sumo_route.index(self.route[index]) if self.route[index] in sumo_route else 0
        merged_route = self.route[:index] + sumo_route[sumo_index:]
        if merged_route != self.route and not (self.is_delegated or is_requested):
            self.failure = self.failure or "diverted"
        self.route = merged_route
        self.index_offset = index - sumo_index

    def mark_stuck(self, time: float) -> None:
        """Record the edge that the vehicle failed to exit, unless there was an earlier one.

        Args:
            time: The simulation time, in seconds.
        """
        if self.stuck_edge is None and 0 <= self.exited_edge_count < len(self.route):
            self.stuck_edge = self.route[self.exited_edge_count]
            self.stuck_entered = self.times[-1]
            self.stuck_time = round(time - self.times[-1], 3)

    def end_trip(self, status: Status, day: int, time: float) -> TripEnded:
        """Summarize the trip.

        Args:
            status: How it ended.
            day: The simulated day's index.
            time: The simulation time, in seconds.

        Returns:
            The trip's last event.
        """
        self.mark_stuck(time)
        is_complete = self.exited_edge_count == len(self.route) and self.failure != "teleported"
        leads_to_destination = self.route[-1] == self.trip.destination
        return TripEnded(
            learner=self.trip.learner,
            number=self.trip.number,
            status=status,
            depart=self.times[0] if self.times else None,
            route=np.array(self.route[: max(self.exited_edge_count, 0)], np.int64),
            edge_times=np.diff(np.array(self.times, np.float64)).round(3),
            final_route=np.array(self.route) if self.is_delegated and leads_to_destination else None,
            day=day,
            vehicle=self.id,
            reached_destination=is_complete and leads_to_destination,
            insertion_wait=max(round((self.times[0] if self.times else time) - self.trip.depart, 3), 0.0),
            stuck_edge=self.stuck_edge,
            stuck_entered=self.stuck_entered,
            stuck_time=self.stuck_time,
        )
