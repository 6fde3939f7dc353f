"""The event bus: it delivers each event to the listeners, and to the endpoint of the agent that it concerns."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from cosim.core.events import Event, Feedback, LearnerEvent, LearnerStarted, RouteChosen, RunEnded, RunStarted, Trip

type Listener = Callable[[Event], object]


class AgentEndpoint(Protocol):
    """The interface to all learners of one agent, in this process or another."""

    def handle_event(self, event: LearnerEvent) -> None:
        """Process an event.

        Args:
            event: An event of one of the agent's learners.
        """

    def choose_route(self, trip: Trip) -> RouteChosen:
        """Get a learner's route, or raise `AgentError`.

        Args:
            trip: The request, which `handle_event` has already received.

        Returns:
            A route that has passed `Network.check_route`.
        """

    def take_compute_time(self, learner: str, number: int) -> float:
        """Get and reset the compute time of a trip. Called once, when the trip ends.

        Args:
            learner: The learner's name.
            number: The trip's number.

        Returns:
            The time in seconds.
        """


class EventBus:
    """Synchronous delivery of events.

    Args:
        endpoints: The endpoint of each agent, by label.
        listeners: Called with every event, before the endpoint receives it.
    """

    def __init__(self, endpoints: Mapping[str, AgentEndpoint], listeners: Iterable[Listener] = ()) -> None:
        self.endpoints = endpoints
        self.listeners = list(listeners)
        self._endpoints_by_learner: dict[str, AgentEndpoint] = {}

    def publish(self, event: Event) -> None:
        """Deliver an event to the listeners, and then to its learner's endpoint.

        Args:
            event: Any event. A learner's first one must be `LearnerStarted`.
        """
        for listener in self.listeners:
            listener(event)
        if isinstance(event, LearnerStarted):
            self._endpoints_by_learner[event.learner] = self.endpoints[event.agent]
        if not isinstance(event, (RunStarted, RunEnded)):
            self._endpoints_by_learner[event.learner].handle_event(event)

    def request_route(self, trip: Trip) -> RouteChosen:
        """Publish a request, wait for the route, and publish that.

        Args:
            trip: The request.

        Returns:
            The validated route.
        """
        self.publish(trip)
        chosen = self._endpoints_by_learner[trip.learner].choose_route(trip)
        self.publish(chosen)
        return chosen

    def take_compute_time(self, learner: str, number: int) -> float:
        """Get and reset the compute time of a trip.

        Args:
            learner: The learner's name.
            number: The trip's number.

        Returns:
            The time in seconds.
        """
        return self._endpoints_by_learner[learner].take_compute_time(learner, number)

    def take_external_feedback(self) -> Iterable[Feedback]:
        """Return the edge times that external vehicles have reported since the last call, for all learners."""
        return ()
