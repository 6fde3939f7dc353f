"""The protocol between a world and the controller."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from cosim.core.events import Feedback, LearnerStarted, RouteChosen, Trip, TripEnded

type RouteCallback = Callable[[Trip, RouteChosen], None]
type WorldEvent = RouteRequest | Feedback | TripEnded


class RouteRequest(NamedTuple):
    """A vehicle's request for a route.

    Attributes:
        learner: The learner that answers. The controller starts it if it is new.
        origin: The index of the route's first edge.
        destination: The index of its last edge.
        time: The time of the request, in seconds.
        pair: The number of the origin-destination pair, under which the trip is stored.
        round: The index of the trip among those of its agent and pair.
        apply_route: Receives the trip and its route, before the world is resumed.
        trip_number: The number of the learner's trip in progress that requests a new route; None for a new trip.
    """

    learner: LearnerStarted
    origin: int
    destination: int
    time: float
    pair: int
    round: int
    apply_route: RouteCallback
    trip_number: int | None = None

    def create_trip(self, number: int) -> Trip:
        """Create the event that the agent receives.

        Args:
            number: The index of the trip among the learner's trips.

        Returns:
            The event.
        """
        return Trip(
            learner=self.learner.learner,
            number=number,
            origin=self.origin,
            destination=self.destination,
            depart=self.time,
            horizon=self.learner.horizon,
            pair=self.pair,
            round=self.round,
        )


class World(Protocol):
    """A simulation or a replay in which vehicles request routes."""

    def generate_events(self) -> Iterator[WorldEvent]:
        """Run the world to its end.

        Returns:
            The events in time order. The caller answers each request before it takes the next event.
        """
