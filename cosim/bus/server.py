"""`cosim agent`: an agent's learners in a separate process, serving one run over the broker."""

import json
import queue
import time
import uuid
from pathlib import Path
from typing import Any

from cosim.bus.config import BrokerConfig, check_name, resolve_run_name
from cosim.bus.connection import POLL_INTERVAL, MqttConnection, MqttMessage
from cosim.bus.protocol import MAX_BYTES, AgentBatch, AgentReply, NetworkChunk, StatusMessage, build_topic, join_network
from cosim.bus.validator import MessageValidator
from cosim.core.events import RunEnded, RunStatus, Trip
from cosim.errors import CosimError, RunError, UserError
from cosim.hosting import checkpoints
from cosim.hosting.host import AgentHost
from cosim.hosting.spec import AgentSpec, parse_spec
from cosim.io.interrupts import allow_interrupts, handle_interrupts, raise_if_interrupted
from cosim.io.progress import NULL_PROGRESS, Progress


def serve_agent(
    spec: Any,
    *,
    broker: str,
    run: str | None = None,
    name: str | None = None,
    save: Path | None = None,
    deadline: float,
    progress: Progress = NULL_PROGRESS,
) -> int:
    """Wait for a run's invitation, and serve an agent to it until it ends.

    Args:
        spec: The agent, in any form that `parse_spec` accepts.
        broker: The broker's URL.
        run: The run's name, or None for the default.
        name: The NAME in the run's `remote:name=NAME`, or None for the agent's own name.
        save: A directory for each learner's checkpoint.
        deadline: Seconds without a message after which a joined run counts as lost.
        progress: Receives notes.

    Returns:
        The number of routes chosen.
    """
    agent_spec = parse_spec(spec)
    if agent_spec.remote is not None:
        raise UserError("remote:name=NAME is for the run. Give `cosim agent` the agent itself, such as ts.")
    if agent_spec.load and not agent_spec.load.exists():
        raise UserError(f"The saved agent {agent_spec.load} does not exist. Check the path.")
    run_name = resolve_run_name(run)
    agent_name = check_name(agent_spec.name if name is None else name, "agent")
    checkpoint_directory = save / "agents" if save else None  # the layout of a run directory, for load=DIR
    server = AgentServer(agent_spec, BrokerConfig.parse(broker), run_name, agent_name, checkpoint_directory, progress)
    with handle_interrupts(), server.connection.open():
        if checkpoint_directory:
            _prepare_checkpoint_directory(agent_spec, checkpoint_directory)
        progress.show_note(f"Waiting for run {run_name!r} to invite remote:name={agent_name}.")
        try:
            with allow_interrupts():
                status = server.serve_until_run_ends(deadline)
        except (CosimError, KeyboardInterrupt) as error:
            server.send_error(str(error) or "its process was stopped.")
            raise
        finally:
            server.validator.show_summary()
    if status != "finished":
        raise RunError(
            f"Run {run_name!r} ended as {status} after {server.route_count:,} trips. See its output for the cause."
        )
    return server.route_count


class AgentServer:
    """The agent's side of the protocol.

    Args:
        spec: The agent.
        broker: The broker's address and credentials.
        run_name: The run's name in topics.
        agent_name: The agent's name in topics.
        checkpoint_directory: Where learners are saved when they end, if anywhere.
        progress: Receives notes.
    """

    def __init__(
        self,
        spec: AgentSpec,
        broker: BrokerConfig,
        run_name: str,
        agent_name: str,
        checkpoint_directory: Path | None,
        progress: Progress,
    ) -> None:
        self._spec = spec
        options = checkpoints.resolve_loaded_options(spec).resolve_options()
        self._description = json.dumps({"spec": spec.label, "options": options}, default=repr)
        self._run_name = run_name
        self._agent_name = agent_name
        self._checkpoint_directory = checkpoint_directory
        self._progress = progress
        self._client_id = uuid.uuid4().hex[:16]
        self._status_topic = build_topic(run_name, "status")
        self._reply_topic = build_topic(run_name, "from", agent_name)
        self._inbox: queue.SimpleQueue[MqttMessage] = queue.SimpleQueue()
        self._active_sessions: set[str] = set()  # those that have published since this process started
        self._last_reply: AgentReply | None = None  # None until the agent has joined
        self._last_message_time = 0.0
        self._network_chunks: list[NetworkChunk] = []
        self._host: AgentHost | None = None
        self._final_status: RunStatus | None = None
        self.route_count = 0
        self.validator = MessageValidator(progress)
        topics = (build_topic(run_name, "to", agent_name), self._status_topic)
        self.connection = MqttConnection(broker, dict.fromkeys(topics, self._inbox.put))

    def serve_until_run_ends(self, deadline: float) -> RunStatus:
        """Join a run and answer its batches. `connection` must be open.

        Args:
            deadline: Seconds without a message from the joined run after which `RunError` is raised.

        Returns:
            The run's final status.
        """
        while self._final_status is None:
            raise_if_interrupted()
            try:
                message = self._inbox.get(timeout=POLL_INTERVAL)
            except queue.Empty:
                if self._last_reply and time.monotonic() > self._last_message_time + deadline:
                    remedy = self.connection.describe_connection_error() or " If it is only slow, raise `deadline`."
                    raise RunError(f"Run {self._run_name!r} has sent no message for {deadline:g} s.{remedy}") from None
                continue
            if message.topic == self._status_topic:
                self._handle_status(message)
            else:
                self._handle_batch(message)
        return self._final_status

    def send_error(self, reason: str) -> None:
        """Report a failure to the run, so that it need not wait for its deadline.

        Args:
            reason: The error message.
        """
        last_reply = self._last_reply
        if last_reply:
            reply = AgentReply(
                session=last_reply.session, seq=last_reply.seq, client=self._client_id, error=reason[:1000]
            )
            self._send_reply(reply, qos=1)

    def _handle_status(self, message: MqttMessage) -> None:
        if message.retain or not message.payload:
            return
        status = self.validator.parse_message(StatusMessage, message, MAX_BYTES)
        if status is None:
            return
        if self._last_reply is None:
            self._active_sessions.add(status.session)
        elif status.session == self._last_reply.session:
            self._last_message_time = time.monotonic()
            self._final_status = None if status.status == "running" else status.status

    def _handle_batch(self, message: MqttMessage) -> None:
        batch = self.validator.parse_message(AgentBatch, message, MAX_BYTES)
        if batch is None:
            return
        if self._last_reply is None:
            self._handle_handshake(batch)
        last_reply = self._last_reply
        if last_reply is None:
            return
        if batch.session != last_reply.session or batch.client not in (None, self._client_id):
            self.validator.count_drop("stale")
        elif batch.seq <= last_reply.seq:
            self.validator.count_drop("repeated")
            if batch.seq == last_reply.seq:  # the stored reply: a sampling agent must not draw again
                self._send_reply(last_reply)
        elif batch.seq == last_reply.seq + 1 or (batch.events and isinstance(batch.events[0], RunEnded)):
            self._last_reply = self._process_events(batch)
            self._send_reply(self._last_reply)
            self._last_message_time = time.monotonic()
        else:
            self.validator.count_drop("stale")

    def _handle_handshake(self, batch: AgentBatch) -> None:
        """Answer every invitation, and join the first run that selects this process."""
        reply = AgentReply(session=batch.session, seq=0, client=self._client_id)
        if batch.client is None:
            self._active_sessions.add(batch.session)
            details = {"about": self._description[:10_000], "delegated": self._spec.agent_class.delegated}
            self._send_reply(reply.model_copy(update=details))
        elif batch.session not in self._active_sessions:
            self.validator.count_drop("stale")
        elif batch.client == self._client_id:
            self._last_reply = reply
            self._last_message_time = time.monotonic()
            self._progress.show_note(f"Joined run {self._run_name!r}.")
        else:
            raise UserError(
                f"Another process already serves {self._agent_name!r} in run {self._run_name!r}, and a learner cannot "
                "be replaced during a run. Choose another `name`, or restart the run."
            )

    def _process_events(self, batch: AgentBatch) -> AgentReply:
        route = None
        for event in batch.events:
            if isinstance(event, NetworkChunk):
                self._add_network_chunk(event)
            elif isinstance(event, RunEnded):
                self._final_status = event.status
            elif isinstance(event, Trip):
                assert self._host
                route = self._host.choose_route(event).route.tolist()
                self.route_count += 1
            else:
                assert self._host
                self._host.handle_event(event)
        compute_times = self._host.take_compute_times() if self._host else {}
        return AgentReply(
            session=batch.session, seq=batch.seq, client=self._client_id, route=route, compute_time=compute_times
        )

    def _add_network_chunk(self, chunk: NetworkChunk) -> None:
        self._network_chunks.append(chunk)
        if len(self._network_chunks) == chunk.parts:
            self._host = AgentHost(self._spec, join_network(self._network_chunks), self._checkpoint_directory)
            self._network_chunks = []

    def _send_reply(self, reply: AgentReply, qos: int = 0) -> None:
        self.connection.send(MqttMessage(self._reply_topic, reply.encode(), qos))


def _prepare_checkpoint_directory(spec: AgentSpec, directory: Path) -> None:
    checkpoints.check_savable(spec)
    if any(directory.glob("*.npz")):
        raise UserError(
            f"{directory.parent} already contains saved agents, which are never overwritten. Change `save`."
        )
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create the directory for saved agents: {error}. Change `save`.") from error
