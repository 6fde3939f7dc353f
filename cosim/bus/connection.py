"""MQTT connection with automatic reconnection. It runs on its own thread, so agents cannot delay keep-alive packets."""

import logging
import socket
import ssl
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from cosim.bus.config import CA_FILE_VARIABLE, PASSWORD_VARIABLE, BrokerConfig
from cosim.errors import RunError, UserError
from cosim.io.interrupts import raise_if_interrupted

CONNECT_TIMEOUT = 3.0  # seconds of retries, for a broker that is starting at the same moment
RESPONSE_TIMEOUT = 5.0  # seconds for the broker to respond
KEEPALIVE_INTERVAL = 15  # seconds
POLL_INTERVAL = 0.05  # seconds
RECONNECT_INTERVAL = 0.2  # seconds
LOGIN_REFUSED_CODES = (134, 135)  # MQTT's reason codes "bad user name or password" and "not authorized"

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())


class MqttMessage(NamedTuple):
    """A message that is sent or received."""

    topic: str
    payload: bytes
    qos: int = 0  # a broker can lose even what it has acknowledged, so the protocol retransmits by itself
    retain: bool = False


type MessageHandler = Callable[[MqttMessage], object]


class MqttConnection:
    """A client that stays connected and subscribed while it is open.

    Args:
        broker: The broker's address and credentials.
        handlers: A handler for each topic to subscribe to. It is called on the network thread.
        get_pending_messages: Returns the messages that are due. The network thread calls it every `POLL_INTERVAL`.
        will: The message that the broker publishes if the connection is lost.
    """

    def __init__(
        self,
        broker: BrokerConfig,
        handlers: Mapping[str, MessageHandler],
        get_pending_messages: Callable[[], Iterable[MqttMessage]] = tuple,
        will: MqttMessage | None = None,
    ) -> None:
        self.broker = broker
        self._handlers = handlers
        self._get_pending_messages = get_pending_messages
        self._will = will
        self._client: mqtt.Client | None = None  # set while it is subscribed
        self._send_lock = threading.RLock()  # keeps `send` from overtaking a pending message
        self._unacknowledged: list[mqtt.MQTTMessageInfo] = []
        self._startup_complete = threading.Event()
        self._closed = threading.Event()
        self._has_connected = False
        self._connect_result: ReasonCode | None = None
        self._error: Exception | None = None

    @property
    def is_connected(self) -> bool:
        """Whether messages can be sent and received."""
        return self._client is not None

    @contextmanager
    def open(self, connect_timeout: float = CONNECT_TIMEOUT) -> Iterator[None]:
        """Connect and subscribe, or raise `UserError`. Messages sent in the block are written before it exits.

        Args:
            connect_timeout: Seconds for which a refused first connection is retried.
        """
        retry_until = time.monotonic() + connect_timeout
        thread = threading.Thread(target=self._maintain_connection, args=(retry_until,), name="mqtt", daemon=True)
        thread.start()
        try:
            while not self._startup_complete.wait(POLL_INTERVAL):
                raise_if_interrupted()
            if not self._has_connected:
                raise self._create_connect_error()
            yield
        finally:
            self._closed.set()
            if self.is_connected:
                thread.join(RESPONSE_TIMEOUT)

    def send(self, message: MqttMessage) -> None:
        """Publish a message without blocking. It is lost if the connection is down.

        Args:
            message: The message.
        """
        with self._send_lock:
            client = self._client
            if client is not None:
                delivery = client.publish(*message)
                if message.qos:
                    self._unacknowledged.append(delivery)

    def describe_connection_error(self) -> str:
        """Describe a lost connection, for an error that would otherwise blame the peer.

        Returns:
            A sentence with a leading space, or an empty string if the connection is up.
        """
        return "" if self.is_connected else f" The broker at {self.broker} is unreachable ({self._error})."

    def _maintain_connection(self, retry_until: float) -> None:
        while not self._closed.is_set():
            try:
                self._run_client()
            except Exception as error:
                self._error = error.with_traceback(None)  # the traceback would keep the client's sockets open
                logger.debug("The connection to %s ended: %r", self.broker, error)
            may_be_starting = isinstance(self._error, ConnectionRefusedError) and time.monotonic() < retry_until
            if not self._has_connected and not may_be_starting:
                break
            self._closed.wait(RECONNECT_INTERVAL)
        self._startup_complete.set()

    def _run_client(self) -> None:
        client = self._create_client()
        client.connect(self.broker.host, self.broker.port, KEEPALIVE_INTERVAL)
        try:
            _process_until(client, client.is_connected)
            subscribed = threading.Event()
            client.on_subscribe = lambda *_: subscribed.set()
            client.subscribe([(topic, 1) for topic in self._handlers])
            _process_until(client, subscribed.is_set)
            self._client = client
            self._has_connected = True
            self._startup_complete.set()
            self._process_until_closed(client)
            _process_until(client, lambda: all(delivery.is_published() for delivery in self._unacknowledged))
            client.disconnect()
            _process_until(client, lambda: client.socket() is None)
        finally:
            with self._send_lock:
                self._client = None
                self._unacknowledged.clear()

    def _process_until_closed(self, client: mqtt.Client) -> None:
        next_poll_time = 0.0
        while not self._closed.is_set():
            # While the socket is congested, messages stay with their source, which bounds their number.
            if time.monotonic() >= next_poll_time and not client.want_write():
                next_poll_time = time.monotonic() + POLL_INTERVAL
                with self._send_lock:
                    for message in self._get_pending_messages():
                        self.send(message)
            _process_network_events(client, get_time_until(next_poll_time) or POLL_INTERVAL)

    def _create_client(self) -> mqtt.Client:
        client_id = f"cosim{uuid.uuid4().hex[:18]}"  # two clients with the same id disconnect each other
        client = mqtt.Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        client.connect_timeout = RESPONSE_TIMEOUT
        client.username_pw_set(self.broker.user, self.broker.password)
        if self.broker.tls_context:
            client.tls_set_context(self.broker.tls_context)
        if self._will:
            client.will_set(*self._will)
        client.on_socket_open = _disable_nagle_algorithm
        client.on_socket_register_write = lambda *_: None  # with this callback set, only `loop` writes to the socket
        client.on_connect = self._on_connect
        client.on_message = self._on_message
        return client

    def _on_connect(self, client: mqtt.Client, userdata: None, flags: object, result: ReasonCode, _: object) -> None:
        self._connect_result = result
        if result.is_failure:
            raise ConnectionError(str(result))

    def _on_message(self, client: mqtt.Client, userdata: None, message: mqtt.MQTTMessage) -> None:
        topic = message.topic
        if topic in self._handlers:
            self._handlers[topic](MqttMessage(topic, bytes(message.payload), message.qos, bool(message.retain)))

    def _create_connect_error(self) -> Exception:
        error = self._error
        broker = self.broker
        if isinstance(error, ssl.SSLCertVerificationError):
            return UserError(
                f"The certificate of the broker at {broker} is not trusted: {error.verify_message.rstrip('.')}. "
                f"Set {CA_FILE_VARIABLE} to the file of the authority that signed it, and use the host name in it."
            )
        if self._connect_result is not None and self._connect_result.value in LOGIN_REFUSED_CODES:
            login = "a client with no user name"
            if broker.user:
                login = f"the user {broker.user!r} with {'this' if broker.password else 'no'} password"
            return UserError(
                f"The broker at {broker} rejects {login}. "
                f"Put the user in the URL, as in mqtts://USER@HOST, and the password in {PASSWORD_VARIABLE}."
            )
        if isinstance(error, OSError):
            transport = "TLS; otherwise use mqtt://" if broker.tls_context else "plain MQTT; for TLS use mqtts://"
            return UserError(
                f"Cannot connect to the broker at {broker}: {error}. "
                f"Check that it is running, and that the port serves {transport}."
            )
        return RunError(f"The connection to the broker at {broker} failed: {error!r}.")


def get_time_until(end_time: float) -> float:
    """Get the time that remains.

    Args:
        end_time: A value of `time.monotonic`.

    Returns:
        Seconds, never negative.
    """
    return max(end_time - time.monotonic(), 0.0)


def _disable_nagle_algorithm(client: mqtt.Client, userdata: None, connection: mqtt.SocketLike) -> None:
    assert isinstance(connection, socket.socket)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _process_network_events(client: mqtt.Client, timeout: float) -> None:
    result = client.loop(timeout)
    if result != mqtt.MQTT_ERR_SUCCESS:
        raise ConnectionError(mqtt.error_string(result).rstrip("."))


def _process_until(client: mqtt.Client, condition: Callable[[], bool]) -> None:
    end_time = time.monotonic() + RESPONSE_TIMEOUT
    while not condition():
        if time.monotonic() > end_time:
            raise TimeoutError(f"no response within {RESPONSE_TIMEOUT:g} s")
        _process_network_events(client, POLL_INTERVAL)
