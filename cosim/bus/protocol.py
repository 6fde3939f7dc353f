"""The topics and messages of docs/protocol.md. The schemas in docs/schemas are generated from these types.

Field names and each message's `title` are part of the protocol. Class names are not.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from cosim.core.events import Event, Feedback, LearnerEnded, LearnerStarted, RunEnded, RunStatus, Trip
from cosim.io.arrays import Floats, Ints
from cosim.io.clock import DAY
from cosim.network.graph import Network

VERSION = 1
MAX_BYTES = 1_000_000  # of a batch; common brokers allow no more by default
MAX_REPORT_BYTES = 250_000  # small enough to fit a batch when encoded as feedback
BATCH_BYTES = 250_000  # queued events are sent once they reach this size

type Id = Annotated[str, Field(min_length=1, max_length=200)]
type Count = Annotated[int, Field(ge=0, lt=2**53, strict=True)]
type Seconds = Annotated[float, Field(ge=0, le=1e9, strict=True)]
type Point = tuple[float, float]


def build_topic(run_name: str, *levels: str) -> str:
    """Build a topic of a run.

    Args:
        run_name: The run's name.
        *levels: The topic levels below it.

    Returns:
        The topic.
    """
    return "/".join((f"cosim/v{VERSION}", run_name, *levels))


def get_max_reply_bytes(network: Network) -> int:
    """Get the size limit of a reply.

    Args:
        network: The run's network.

    Returns:
        Enough bytes for a cost for every edge, at full precision.
    """
    return MAX_BYTES + 32 * len(network)


class Message(BaseModel):
    """The base class of all messages."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True)

    def encode(self) -> bytes:
        """Return the message as JSON, without the fields that are None."""
        return self.model_dump_json(exclude_none=True).encode()


class NetworkChunk(Message, title="Roads"):
    """A part of the network. Append each of its lists, except `feature_names` and `offset`, to those of earlier parts.

    An edge is then its index in `edge_ids`, `free_flow`, `features` and `shapes`.
    """

    type: Literal["network"] = "network"
    part: Count
    """The index of this part, from 0."""
    parts: Count
    """The number of parts."""
    edge_ids: tuple[str, ...]
    free_flow: list[float]
    """Length over speed limit, in seconds."""
    turns: list[tuple[Count, Count]]
    """Each legal turn, from an edge to an edge."""
    feature_names: tuple[str, ...]
    features: list[list[float]]
    """A row for each edge, at midnight."""
    shapes: list[list[Point]]
    """Each edge's centre line, in metres."""
    closed_ids: tuple[str, ...]
    """Edges that the vehicle class may not drive. They have no index."""
    vclass: str
    projection: str
    offset: Point
    unrestricted_fingerprint: str = ""
    """Identifies the network in saved agents, if class speeds change its free-flow times."""


def split_network(network: Network) -> list[bytes]:
    """Encode a network in chunks that each fit a batch.

    Args:
        network: The network.

    Returns:
        Each `NetworkChunk` as JSON.
    """
    columns: dict[str, Sequence[Any]] = {
        "edge_ids": network.edge_ids,
        "free_flow": network.free_flow.tolist(),
        "turns": network.turns.tolist(),
        "features": network.attributes.tolist(),
        "shapes": [network.shape(edge).tolist() for edge in range(len(network))],
        "closed_ids": network.closed_ids,
    }
    shared_fields = {
        "feature_names": network.feature_names,
        "vclass": network.vclass,
        "projection": network.projection,
        "offset": network.offset,
        "unrestricted_fingerprint": network.unrestricted_fingerprint,
    }

    def encode_chunk(index: int, count: int) -> bytes:
        slices = {
            name: rows[len(rows) * index // count : len(rows) * (index + 1) // count] for name, rows in columns.items()
        }
        return NetworkChunk.model_validate({"part": index, "parts": count} | shared_fields | slices).encode()

    chunk_count = len(network) // 500 + 1  # an edge takes about 250 bytes
    while True:
        chunks = [encode_chunk(index, chunk_count) for index in range(chunk_count)]
        if max(map(len, chunks)) <= BATCH_BYTES or chunk_count >= max(map(len, columns.values())):
            return chunks
        chunk_count *= 2


def join_network(chunks: Sequence[NetworkChunk]) -> Network:
    """Reassemble a network.

    Args:
        chunks: All of its chunks, in order.

    Returns:
        The network.
    """
    shapes = [shape for chunk in chunks for shape in chunk.shapes]
    return Network(
        edge_ids=tuple(edge_id for chunk in chunks for edge_id in chunk.edge_ids),
        turns=np.array([turn for chunk in chunks for turn in chunk.turns], np.int64).reshape(-1, 2),
        attributes=np.array([row for chunk in chunks for row in chunk.features], np.float64),
        shape_points=np.array([point for shape in shapes for point in shape], np.float64),
        shape_starts=np.cumsum([0, *map(len, shapes)]),
        closed_ids=tuple(edge_id for chunk in chunks for edge_id in chunk.closed_ids),
        vclass=chunks[0].vclass,
        projection=chunks[0].projection,
        offset=chunks[0].offset,
        unrestricted_fingerprint=chunks[0].unrestricted_fingerprint,
    )


# A remote agent receives only what a local one does: neither how trips ended nor which other agents take part.
type AgentEvent = NetworkChunk | LearnerStarted | Trip | Feedback | LearnerEnded | RunEnded


class SequencedMessage(Message):
    """A numbered message that carries events."""

    session: Id
    """A random id of the run. Runs with the same name have different ones."""
    seq: Count

    def encode_with_events(self, events: Iterable[bytes]) -> bytes:
        """Encode the message with other events than its own.

        Args:
            events: The events, each already encoded as JSON.

        Returns:
            The message as JSON.
        """
        header = self.model_dump_json(exclude={"events"}).encode()
        return b'%s,"events":[%s]}' % (header[:-1], b",".join(events))


class AgentBatch(SequencedMessage, title="Batch"):
    """From the run to one agent, retransmitted until it is answered. Number 0 is the invitation, and has no events."""

    client: Id | None = None
    """The process that serves the agent; null in the invitation."""
    events: tuple[Annotated[AgentEvent, Field(discriminator="type")], ...] = ()
    """To be handled in order. Only the last can be a request."""


class AgentReply(Message, title="Reply"):
    """From an agent: the batch was handled. If it ended in a request, the reply has either `costs` or `route`."""

    session: Id
    seq: Count
    client: Id
    """A random id of the agent's process."""
    costs: Floats | None = None
    """An expected time for every edge. The cheapest route is driven."""
    route: Ints | None = None
    """The edges from the origin to the destination."""
    compute_time: dict[str, Seconds] | None = None
    """Seconds spent on the batch, by learner. Without it, a request's whole round trip is counted."""
    error: str | None = None
    """Why the agent failed. It ends the run."""
    about: Annotated[str, Field(max_length=10_000)] | None = None
    """In the reply to the invitation: a description of the agent, for run.json."""
    delegated: bool | None = None
    """In the reply to the invitation: SUMO's rerouting device is to route the probes. Live only."""


class EventBatch(SequencedMessage, title="Events"):
    """Every event of the run, for subscribers. It is sent once; a gap in `seq` shows a loss."""

    events: tuple[Annotated[Event, Field(discriminator="type")], ...] = ()


class StatusMessage(Message, title="Status"):
    """Sent every second during the run, and once when it ends."""

    session: Id
    status: RunStatus
    dropped: dict[str, int] = {}
    """How many messages the run has dropped, by reason."""


class ReportReceipt(Message, title="Receipt"):
    """The run has accepted this report, now or earlier."""

    vehicle: Id
    seq: Count


class VehicleReport(ReportReceipt, title="Report"):
    """Edge times from a vehicle outside the run. Each `vehicle` and `seq` is learned from once."""

    session: Id | None = None
    """If given, only that session accepts the report."""
    edges: Annotated[list[str], Field(min_length=1)]
    """SUMO's edge ids."""
    entered: list[Seconds]
    """When the vehicle entered each edge, in simulated seconds."""
    travel_times: list[Annotated[float, Field(ge=0, le=DAY, strict=True)]]

    @model_validator(mode="after")
    def _check_equal_lengths(self) -> Self:
        if not len(self.edges) == len(self.entered) == len(self.travel_times):
            raise ValueError("edges, entered and travel_times differ in length")
        return self
