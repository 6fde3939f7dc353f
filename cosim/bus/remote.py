"""The endpoint of an agent in another process.

Events are queued until the agent is asked for a route, and are sent with the request, so a decision costs one round
trip. One batch is in flight at a time, and is retransmitted until it is answered, so none is lost or reordered.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from cosim.bus.connection import POLL_INTERVAL, MqttMessage
from cosim.bus.protocol import BATCH_BYTES, MAX_BYTES, AgentBatch, AgentReply, build_topic, get_max_reply_bytes
from cosim.bus.session import BrokerSession
from cosim.bus.validator import sanitize_text
from cosim.core.codec import get_event_codec
from cosim.core.events import Feedback, LearnerEnded, LearnerEvent, LearnerStarted, RouteChosen, RunEnded, Trip
from cosim.errors import AgentError, RunError
from cosim.hosting.host import validate_choice
from cosim.io.interrupts import raise_if_interrupted

MIN_RETRY_INTERVAL = 0.25  # seconds
MAX_RETRY_INTERVAL = 1.0  # seconds
RETRY_BYTE_RATE = 1e6  # bytes a second: a large batch is retransmitted later, so that it cannot saturate the link


@dataclass
class _PendingBatch:
    sequence_number: int
    message: MqttMessage
    is_request: bool
    first_send_time: float = field(default_factory=time.monotonic)
    last_send_time: float = field(default_factory=time.monotonic)
    reply: Future[AgentReply] = field(default_factory=Future)


class RemoteAgentProxy:
    """An `AgentEndpoint` that forwards events and requests over the broker.

    Args:
        label: The agent's label in the run.
        name: The agent's name in topics.
        session: The run's session.
    """

    def __init__(self, label: str, name: str, session: BrokerSession) -> None:
        self.label = label
        self.name = name
        self.reply_topic = build_topic(session.run_name, "from", name)
        self.handshake: AgentReply | None = None  # the first reply to the invitation
        self._session = session
        self._batch_topic = build_topic(session.run_name, "to", name)
        self._error_reply: AgentReply | None = None
        self._pending: _PendingBatch | None = None
        self._queued_events: list[bytes] = []
        self._queued_bytes = 0
        self._compute_times: defaultdict[str, float] = defaultdict(float)
        self._learners_past_horizon: set[str] = set()

    def handle_event(self, event: LearnerEvent) -> None:
        """Queue an event if it is one that agents receive. A full queue, or a learner's end, sends the batch.

        Args:
            event: An event of one of this agent's learners.
        """
        if isinstance(event, Feedback) and not np.isfinite(event.entered + event.travel_times).all():
            raise RunError(f"An edge time for {self.label!r} is not finite, and JSON cannot represent it.")
        if isinstance(event, LearnerStarted | Feedback | LearnerEnded):
            self._enqueue_event(event)
            if self._queued_bytes > BATCH_BYTES or isinstance(event, LearnerEnded):
                self._flush_events()

    def choose_route(self, trip: Trip) -> RouteChosen:
        """Send a request with the queued events, and wait for the reply.

        Args:
            trip: The request.

        Returns:
            The validated route.
        """
        assert self.handshake
        if trip.number == trip.horizon - 1:
            self._learners_past_horizon.add(trip.learner)
        self._enqueue_event(trip)
        start_time = time.perf_counter()
        reply = self._flush_events(trip)
        if reply.compute_time is None:
            self._compute_times[trip.learner] += time.perf_counter() - start_time
        network = self._session.network
        route = reply.route
        if route is None:
            assert reply.costs is not None
            try:
                route = network.shortest_path(reply.costs, trip.origin, trip.destination)
            except ValueError as error:
                raise AgentError(self.label, f"sent unusable costs for trip {trip.number}: {error}.") from None
        return validate_choice(self.label, network, trip, route, bool(self.handshake.delegated))

    def take_compute_time(self, learner: str, number: int) -> float:
        """Get and reset a learner's compute time.

        Learning from a trip is charged to the learner's next trip. If there is none, the queued events are sent now.

        Args:
            learner: The learner's id.
            number: The number of the trip that has ended.

        Returns:
            Seconds since the last call.
        """
        if self._queued_events and learner in self._learners_past_horizon:
            self._flush_events()
        return self._compute_times.pop(learner, 0.0)

    def send_batch(self, *events: bytes, is_request: bool = False) -> None:
        """Send the next batch without waiting. The first is the invitation.

        Args:
            *events: The events, as JSON.
            is_request: Whether the last event is a request for a route.
        """
        sequence_number = self._pending.sequence_number + 1 if self._pending else 0
        client_id = self.handshake.client if self.handshake else None
        batch = AgentBatch(session=self._session.session_id, seq=sequence_number, client=client_id)
        payload = batch.encode_with_events(events)
        if len(payload) > MAX_BYTES:
            raise RunError(f"A batch for {self.label!r} has {len(payload):,} bytes, and the limit is {MAX_BYTES:,}.")
        self._pending = _PendingBatch(sequence_number, MqttMessage(self._batch_topic, payload), is_request)
        self._session.connection.send(self._pending.message)

    def wait_for_reply(self, timeout: float, *, is_interruptible: bool = True) -> AgentReply | None:
        """Wait for the reply to the last batch.

        Args:
            timeout: Seconds, counted from the batch's first transmission.
            is_interruptible: Whether a signal ends the wait with `KeyboardInterrupt`.

        Returns:
            The reply, or None after the timeout.
        """
        assert self._pending
        while self._error_reply is None:
            try:
                return self._pending.reply.result(POLL_INTERVAL)
            except TimeoutError:
                if time.monotonic() >= self._pending.first_send_time + timeout:
                    return None
            if is_interruptible:
                raise_if_interrupted()
        return self._error_reply

    def require_reply(self, description: str) -> AgentReply:
        """Wait for the reply to the last batch. A timeout or an error reply raises `AgentError`.

        Args:
            description: What the batch contains, for the error message.

        Returns:
            The reply.
        """
        session = self._session
        reply = self.wait_for_reply(session.deadline)
        if reply is None:
            remedy = session.connection.describe_connection_error() or " Check that it is running, or raise `deadline`."
            remedy += session.validator.describe_last_rejection(self.reply_topic)
            raise AgentError(self.label, f"did not answer {description} within {session.deadline:g} s.{remedy}")
        if reply.error is not None:
            raise AgentError(self.label, f"reported an error: {sanitize_text(reply.error)}")
        for learner, seconds in (reply.compute_time or {}).items():
            self._compute_times[learner] += seconds
        return reply

    def send_run_ended(self, event: RunEnded) -> bool:
        """Notify the agent of the end of the run, if it has joined.

        Args:
            event: The run's last event.

        Returns:
            Whether the agent can be expected to reply.
        """
        is_responsive = self._pending is not None and self._pending.reply.done() and self._error_reply is None
        if self.handshake:
            self.send_batch(get_event_codec().serializer.to_json(event))
        return is_responsive

    def handle_message(self, message: MqttMessage) -> None:
        """Handle a message on `reply_topic`. It is called on the network thread.

        Args:
            message: The message.
        """
        validator = self._session.validator
        pending = self._pending
        reply = validator.parse_message(AgentReply, message, get_max_reply_bytes(self._session.network))
        if reply is None:
            return
        is_other_client = self.handshake is not None and reply.client != self.handshake.client
        if pending is None or reply.session != self._session.session_id or is_other_client:
            validator.count_drop("stale")
        elif reply.error is not None and self.handshake:
            self._error_reply = reply
            if not pending.reply.done():
                pending.reply.set_result(reply)
        elif reply.seq != pending.sequence_number or pending.reply.done():
            validator.count_drop("repeated" if reply.seq <= pending.sequence_number else "stale")
        elif pending.is_request and (reply.route is None) == (reply.costs is None):
            validator.reject_message(message, "the answer to a request needs either costs or a route")
        else:
            self.handshake = self.handshake or reply
            pending.reply.set_result(reply)

    def take_retransmissions(self) -> Iterator[MqttMessage]:
        """Check whether the reply is overdue, with exponential backoff. It is called on the network thread.

        Returns:
            The batch in flight if it must be sent again, or nothing.
        """
        pending = self._pending
        if pending is None or pending.reply.done():
            return
        interval = min(max(pending.last_send_time - pending.first_send_time, MIN_RETRY_INTERVAL), MAX_RETRY_INTERVAL)
        interval += len(pending.message.payload) / RETRY_BYTE_RATE
        if time.monotonic() > pending.last_send_time + interval:
            pending.last_send_time = time.monotonic()
            yield pending.message

    def _enqueue_event(self, event: LearnerEvent) -> None:
        payload = get_event_codec().serializer.to_json(event)
        self._queued_events.append(payload)
        self._queued_bytes += len(payload)

    def _flush_events(self, trip: Trip | None = None) -> AgentReply:
        self.send_batch(*self._queued_events, is_request=trip is not None)
        self._queued_events = []
        self._queued_bytes = 0
        return self.require_reply(f"the request for trip {trip.number}" if trip else "a batch of events")
