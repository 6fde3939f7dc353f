"""The loop that connects a world to the agents. It depends on neither the simulator nor the transport."""

from collections.abc import Iterable
from dataclasses import replace

from cosim.core.bus import EventBus
from cosim.core.events import Feedback, LearnerEnded, LearnerStarted, TripEnded, copy_feedback
from cosim.core.world import RouteRequest, World
from cosim.io.interrupts import raise_if_interrupted


class Controller:
    """Answers a world's route requests, and relays its feedback. Learners persist from one world to the next.

    Args:
        bus: The bus with the agents' endpoints.
        share_feedback: Whether every learner receives the world's feedback, and not only the one that it names.
    """

    def __init__(self, bus: EventBus, *, share_feedback: bool = False) -> None:
        self._bus = bus
        self._share_feedback = share_feedback
        self._trip_counts: dict[str, int] = {}  # by learner, in the order in which they started

    def start_learners(self, learners: Iterable[LearnerStarted]) -> None:
        """Start learners before their first request, so that they receive all shared feedback.

        Args:
            learners: The learners. Those that have already started are skipped.
        """
        for learner in learners:
            raise_if_interrupted()
            if learner.learner not in self._trip_counts:
                self._trip_counts[learner.learner] = 0
                self._bus.publish(learner)

    def run_world(self, world: World) -> None:
        """Handle a world's events until it ends.

        Args:
            world: The simulation or replay.
        """
        bus = self._bus
        for event in world.generate_events():
            raise_if_interrupted()
            if isinstance(event, RouteRequest):
                self._answer_request(event)
            elif isinstance(event, TripEnded):
                bus.publish(replace(event, compute_time=bus.take_compute_time(event.learner, event.number)))
            elif self._share_feedback:
                self._broadcast_feedback(event)
            else:
                bus.publish(event)
        self._relay_external_feedback()

    def end_learners(self) -> None:
        """End all learners. A host that saves checkpoints does so now."""
        for learner in self._trip_counts:
            raise_if_interrupted()
            self._bus.publish(LearnerEnded(learner=learner))
        self._trip_counts.clear()

    def _answer_request(self, request: RouteRequest) -> None:
        learner = request.learner.learner
        if learner not in self._trip_counts:
            self.start_learners([request.learner])
        self._relay_external_feedback()
        number = request.trip_number
        if number is None:
            number = self._trip_counts[learner]
            self._trip_counts[learner] += 1
        trip = request.create_trip(number)
        request.apply_route(trip, self._bus.request_route(trip))

    def _relay_external_feedback(self) -> None:
        for feedback in self._bus.take_external_feedback():
            self._broadcast_feedback(feedback)

    def _broadcast_feedback(self, feedback: Feedback) -> None:
        for learner in self._trip_counts:
            self._bus.publish(copy_feedback(feedback, learner))
