"""The event bus of a run with a broker: remote agents, published events and reports from external vehicles."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, override

from cosim.bus.config import BrokerConfig, BrokerOptions, check_name, resolve_run_name
from cosim.bus.connection import RESPONSE_TIMEOUT, MqttConnection, MqttMessage
from cosim.bus.protocol import StatusMessage, build_topic, split_network
from cosim.bus.publisher import EventPublisher
from cosim.bus.remote import RemoteAgentProxy
from cosim.bus.run_lock import HEARTBEAT_INTERVAL, RunNameLock
from cosim.bus.session import BrokerSession
from cosim.bus.validator import MessageValidator
from cosim.bus.vehicle_reports import VehicleReportReceiver
from cosim.core.bus import AgentEndpoint, EventBus, Listener
from cosim.core.events import Feedback, RunEnded, RunStatus
from cosim.errors import AgentError, UserError, get_run_status
from cosim.hosting.spec import AgentSpec
from cosim.io.progress import Progress
from cosim.network.graph import Network

SHUTDOWN_ACK_TIMEOUT = 3.0  # seconds for the agents to acknowledge the end of the run


def check_broker_access(options: BrokerOptions, agents: Iterable[AgentSpec]) -> None:
    """Raise `UserError` for an invalid URL or name, a refused login, or a run name that is in use.

    Args:
        options: The run's broker options.
        agents: The run's agents.
    """
    broker = BrokerConfig.parse(options.url)
    lock = RunNameLock(resolve_run_name(options.run_name))
    names = [check_name(spec.remote, "agent") for spec in agents if spec.remote is not None]
    duplicates = [name for name in names if names.count(name) > 1]
    if duplicates:
        raise UserError(f"Two remote agents are named {duplicates[0]!r}. Give each its own name.")
    connection = MqttConnection(broker, lock.handlers)
    with connection.open():
        lock.check_available(connection)


class BrokerBus(EventBus):
    """An `EventBus` that is connected to a broker inside `open`.

    Args:
        options: The run's broker options.
        agents: All agents of the run, local and remote.
        network: The run's network.
        hosts: The endpoints of the local agents, by label.
        listeners: Receive every event.
        progress: Receives notes about waiting and about dropped messages.
    """

    def __init__(
        self,
        options: BrokerOptions,
        agents: Sequence[AgentSpec],
        network: Network,
        hosts: Mapping[str, AgentEndpoint],
        listeners: Iterable[Listener],
        progress: Progress,
    ) -> None:
        self._options = options
        self._progress = progress
        self._lock = RunNameLock(resolve_run_name(options.run_name))
        self._validator = MessageValidator(progress)
        handlers = dict(self._lock.handlers)
        self._connection = MqttConnection(
            BrokerConfig.parse(options.url), handlers, self._get_pending_messages, will=self._lock.release_message
        )
        self._session = BrokerSession(
            self._lock.run_name, self._lock.session_id, network, options.deadline, self._connection, self._validator
        )
        self._proxies = [RemoteAgentProxy(spec.label, spec.remote, self._session) for spec in agents if spec.remote]
        self._publisher = EventPublisher(self._session)
        self._report_receiver = VehicleReportReceiver(self._session)
        self._next_heartbeat_time = 0.0
        endpoints = dict(hosts)
        for proxy in self._proxies:
            endpoints[proxy.label] = proxy
            handlers[proxy.reply_topic] = proxy.handle_message
        if options.share:
            handlers[build_topic(self._lock.run_name, "reports")] = self._report_receiver.handle_message
        super().__init__({spec.label: endpoints[spec.label] for spec in agents}, [*listeners, self._publisher])

    @override
    def take_external_feedback(self) -> Iterable[Feedback]:
        """Return the edge times that external vehicles have reported since the last call."""
        return self._report_receiver.take_feedback()

    @contextmanager
    def open(self, measured: dict[str, Any]) -> Iterator[None]:
        """Acquire the run's name and connect the remote agents. On exit, all clients receive the final status.

        Args:
            measured: Receives the message counts and the remote agents' descriptions under `broker`, for run.json.
        """
        status: RunStatus = "finished"
        with self._connection.open(self._options.deadline):
            self._lock.acquire(self._connection)
            try:
                if self._proxies:
                    self._invite_agents()
                    self._send_network()
                yield
            except BaseException as error:
                status = get_run_status(error)
                raise
            finally:
                measured["broker"] = {
                    "dropped": dict(self._validator.drop_counts),
                    "outside_reports": self._report_receiver.delivered_count,
                    "remote_agents": {proxy.label: proxy.handshake.about for proxy in self._proxies if proxy.handshake},
                }
                self._validator.show_summary()
                self._end_session(status)

    def _invite_agents(self) -> None:
        names = ", ".join(proxy.name for proxy in self._proxies)
        self._progress.show_note(f"Waiting for {names} to join run {self._lock.run_name!r}.")
        for proxy in self._proxies:
            proxy.send_batch()
        missing = [proxy for proxy in self._proxies if proxy.wait_for_reply(self._options.deadline) is None]
        if missing:
            others = "".join(f", nor did {proxy.label!r}" for proxy in missing[1:])
            raise AgentError(
                missing[0].label,
                f"did not join within {self._options.deadline:g} s{others}."
                f"{self._connection.describe_connection_error()} Start it with "
                f"`cosim agent SPEC --broker URL --run {self._lock.run_name} --name {missing[0].name}`, "
                f"or raise `deadline`.{self._validator.describe_last_rejection(missing[0].reply_topic)}",
            )
        for proxy in self._proxies:
            reply = proxy.require_reply("the invitation")
            if reply.delegated and not self._options.allows_delegation:
                raise UserError(f"Agent {proxy.label!r} needs a running SUMO. Use it with `cosim live`.")

    def _send_network(self) -> None:
        for chunk in split_network(self._session.network):
            for proxy in self._proxies:
                proxy.send_batch(chunk)
            for proxy in self._proxies:
                proxy.require_reply(f"a part of the network ({len(chunk):,} bytes, which the broker must allow)")

    def _end_session(self, status: RunStatus) -> None:
        try:
            responsive_proxies = [proxy for proxy in self._proxies if proxy.send_run_ended(RunEnded(status=status))]
            for proxy in responsive_proxies:
                proxy.wait_for_reply(SHUTDOWN_ACK_TIMEOUT, is_interruptible=False)
            self._publisher.wait_until_sent(RESPONSE_TIMEOUT)
        finally:
            self._lock.is_held = False
            self._connection.send(self._encode_status(status))
            self._connection.send(self._lock.release_message)

    def _get_pending_messages(self) -> Iterator[MqttMessage]:
        for proxy in self._proxies:
            yield from proxy.take_retransmissions()
        if self._lock.is_held and time.monotonic() >= self._next_heartbeat_time:
            self._next_heartbeat_time = time.monotonic() + HEARTBEAT_INTERVAL
            yield self._encode_status("running")
        yield from self._publisher.take_messages()

    def _encode_status(self, status: RunStatus) -> MqttMessage:
        message = StatusMessage(session=self._lock.session_id, status=status, dropped=dict(self._validator.drop_counts))
        return self._lock.encode_status(message)
