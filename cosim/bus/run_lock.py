"""Exclusive use of a run's name on the broker.

A run publishes a retained status, which its will clears. Since a retained message can still outlive its run, only a
newly published status proves that the name is in use.
"""

import queue
import time
import uuid

from pydantic import ValidationError

from cosim.bus.connection import POLL_INTERVAL, RESPONSE_TIMEOUT, MessageHandler, MqttConnection, MqttMessage
from cosim.bus.protocol import StatusMessage, build_topic
from cosim.errors import UserError
from cosim.io.interrupts import raise_if_interrupted

HEARTBEAT_INTERVAL = 1.0  # seconds between two statuses
STALE_TIMEOUT = 10.0  # seconds; a run publishes nothing while its simulator loads a large network


class RunNameLock:
    """A lock on a run's name. The connection must subscribe with its `handlers`.

    Args:
        run_name: The name.
    """

    def __init__(self, run_name: str) -> None:
        self.run_name = run_name
        self.session_id = uuid.uuid4().hex[:16]
        self.is_held = False
        self._status_topic = build_topic(run_name, "status")
        self._ping_message = MqttMessage(build_topic(run_name, "ping"), f'"{self.session_id}"'.encode())
        self._inbox: queue.SimpleQueue[MqttMessage] = queue.SimpleQueue()
        self.release_message = MqttMessage(self._status_topic, b"", qos=1, retain=True)
        self.handlers: dict[str, MessageHandler] = {
            self._status_topic: self._on_message,
            self._ping_message.topic: self._on_message,
        }

    def check_available(self, connection: MqttConnection) -> None:
        """Raise `UserError` if the name is in use.

        Args:
            connection: An open connection.
        """
        self._wait_for_echo(connection, self._ping_message)

    def acquire(self, connection: MqttConnection) -> None:
        """Acquire the name, or raise `UserError`. Of two runs, the one whose status the broker forwards first wins.

        Args:
            connection: An open connection.
        """
        self.check_available(connection)
        status = StatusMessage(session=self.session_id, status="running")
        self._wait_for_echo(connection, self.encode_status(status))
        self.is_held = True

    def encode_status(self, status: StatusMessage) -> MqttMessage:
        """Encode a status.

        Args:
            status: The run's status.

        Returns:
            The message, which the broker retains only if the run is in progress.
        """
        return MqttMessage(self._status_topic, status.encode(), retain=status.status == "running")

    def _on_message(self, message: MqttMessage) -> None:
        if not self.is_held:
            self._inbox.put(message)

    def _wait_for_echo(self, connection: MqttConnection, sent: MqttMessage) -> None:
        """Send a message, and wait until it comes back and any retained status has proved to be stale."""
        is_echoed = False
        has_retained_status = False
        start_time = time.monotonic()
        next_send_time = start_time
        while not is_echoed or has_retained_status:
            raise_if_interrupted()
            if not is_echoed and time.monotonic() >= next_send_time:
                connection.send(sent)
                next_send_time = time.monotonic() + HEARTBEAT_INTERVAL
            try:
                message = self._inbox.get(timeout=POLL_INTERVAL)
            except queue.Empty:
                pass
            else:
                if message.topic == sent.topic and message.payload == sent.payload:
                    is_echoed = True
                elif message.topic == self._status_topic and not message.payload:
                    has_retained_status = False
                elif self._is_from_other_run(message):
                    if not message.retain:
                        raise UserError(
                            f"A run named {self.run_name!r} is in progress on the broker at {connection.broker}. "
                            "Choose another `run`, or wait for it to end."
                        )
                    has_retained_status = True
            elapsed = time.monotonic() - start_time
            if not is_echoed and elapsed > 2 * RESPONSE_TIMEOUT:
                raise UserError(
                    f"The broker at {connection.broker} forwards no messages under {build_topic(self.run_name)}."
                    f"{connection.describe_connection_error()} Give this user read and write access to those topics."
                )
            if has_retained_status and elapsed > STALE_TIMEOUT:
                connection.send(self.release_message)
                has_retained_status = False

    def _is_from_other_run(self, message: MqttMessage) -> bool:
        try:
            status = StatusMessage.model_validate_json(message.payload)
        except ValidationError:
            return False
        return status.status == "running" and status.session != self.session_id
