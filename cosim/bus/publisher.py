"""Publication of every event to the run's subscribers."""

import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from cosim.bus.connection import POLL_INTERVAL, MqttMessage
from cosim.bus.protocol import BATCH_BYTES, EventBatch, build_topic
from cosim.bus.session import BrokerSession
from cosim.core.codec import get_event_codec
from cosim.core.events import Event
from cosim.io.interrupts import is_interrupted

MAX_QUEUED_EVENTS = 20_000


class _QueuedEvent(NamedTuple):
    drop_count: int  # events dropped before this one
    payload: bytes


class EventPublisher:
    """A bus listener that publishes events in batches, since a broker forwards only thousands of messages a second.

    Args:
        session: The run's session.
    """

    def __init__(self, session: BrokerSession) -> None:
        self._session = session
        self._queue: deque[_QueuedEvent] = deque()
        self._drop_count = 0
        self._batch_count = 0

    def __call__(self, event: Event) -> None:
        """Queue an event. A full queue blocks, or drops the event if the broker is unreachable or the run is stopping.

        Args:
            event: The event.
        """
        while len(self._queue) >= MAX_QUEUED_EVENTS and self._session.connection.is_connected and not is_interrupted():
            time.sleep(POLL_INTERVAL)
        if len(self._queue) < MAX_QUEUED_EVENTS:
            self._queue.append(_QueuedEvent(self._drop_count, get_event_codec().serializer.to_json(event)))
        else:
            self._drop_count += 1

    def wait_until_sent(self, timeout: float) -> None:
        """Wait until the queue is empty or the connection is down.

        Args:
            timeout: The longest wait, in seconds.
        """
        end_time = time.monotonic() + timeout
        while self._queue and self._session.connection.is_connected and time.monotonic() < end_time:
            time.sleep(POLL_INTERVAL / 10)

    def take_messages(self) -> Iterator[MqttMessage]:
        """Remove the queued events. It is called on the network thread.

        Returns:
            The events in batches, whose `seq` skips a number for each dropped event.
        """
        remaining_count = len(self._queue)
        while remaining_count:
            payloads: list[bytes] = []
            byte_count = 0
            drop_count = self._queue[0].drop_count
            while remaining_count and byte_count < BATCH_BYTES and self._queue[0].drop_count == drop_count:
                payloads.append(self._queue.popleft().payload)
                byte_count += len(payloads[-1])
                remaining_count -= 1
            batch = EventBatch(session=self._session.session_id, seq=self._batch_count + drop_count)
            self._batch_count += 1
            yield MqttMessage(build_topic(self._session.run_name, "events"), batch.encode_with_events(payloads))
