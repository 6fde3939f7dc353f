"""A test harness that gives one learner trips and feedback, without a world or a controller."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from cosim.core.events import Feedback, Trip
from cosim.errors import UserError
from cosim.hosting.feedback_patterns import TRIP_COUNT, FeedbackPattern, deliver_immediately
from cosim.hosting.spec import AgentSpec, describe_failure
from cosim.io.arrays import Ints
from cosim.io.clock import DAY
from cosim.network.graph import Network
from cosim.network.pairs import Pair

LEARNER_NAME = "checked"

type Decision = list[bytes]  # the digest of each cost array that was searched, then the route


class CheckFailure(Exception):
    """A failed check. The message is a predicate whose subject is the agent."""


@dataclass(frozen=True, eq=False, repr=False)
class InstrumentedNetwork(Network):
    """A network that records the costs of each search, which reveal a difference long before the routes do."""

    cost_digests: list[bytes] = field(default_factory=list)

    def shortest_path(self, costs: ArrayLike, origin: int, destination: int) -> Ints:
        """Search as `Network` does, and append to `cost_digests`.

        Args:
            costs: A cost for each edge.
            origin: The first edge.
            destination: The last edge.

        Returns:
            The route's edge indices.
        """
        route = super().shortest_path(costs, origin, destination)
        self.cost_digests.append(hashlib.sha256(np.array(costs, np.float64)).digest())
        return route


class AgentHarness:
    """One learner and its trips.

    Args:
        spec: The agent.
        network: The road network.
        pairs: The pairs that the trips cycle through.
        seed: Determines the learner's generator, the departures and the edge times.
    """

    def __init__(self, spec: AgentSpec, network: InstrumentedNetwork, pairs: list[Pair], seed: int = 0) -> None:
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        self.agent = call_agent("starting", lambda: spec.create_agent(network, self.rng))
        self._network = network
        self._pairs = pairs
        self._queue: list[Feedback] = []

    def drive_trip(self, number: int, pattern: FeedbackPattern = deliver_immediately) -> Decision:
        """Request a route, and deliver feedback.

        Args:
            number: The trip's number.
            pattern: Decides which feedback the learner observes now.

        Returns:
            The learner's decision.
        """
        network = self._network
        world_rng = np.random.default_rng([self.seed, number])
        pair = self._pairs[number % len(self._pairs)]
        trip = Trip(
            learner=LEARNER_NAME,
            number=number,
            origin=pair.origin,
            destination=pair.destination,
            depart=float(world_rng.uniform(0, 2 * DAY)),  # a live run may pass midnight
            horizon=TRIP_COUNT,
            pair=pair.number,
            round=number // len(self._pairs),
        )
        network.cost_digests.clear()
        answer = call_agent(f"choosing a route for trip {number}", lambda: self.agent.choose(trip))
        try:
            route = network.check_route(answer, trip.origin, trip.destination)
        except ValueError as error:
            raise CheckFailure(f"chose an illegal route for trip {number}: {error}") from None
        decision = [*network.cost_digests, route.tobytes()]
        times = network.free_flow[route] * world_rng.uniform(0.8, 3, len(route))
        entered = trip.depart + times.cumsum() - times
        self._queue.append(Feedback(learner=LEARNER_NAME, trip=trip, edges=route, entered=entered, travel_times=times))
        for feedback in pattern(self._queue):
            call_agent(f"learning after trip {number}", partial(self.agent.observe, feedback))
        return decision


def call_agent[T](activity: str, function: Callable[[], T]) -> T:
    """Call an agent's code, and convert its exceptions to `CheckFailure`.

    Args:
        activity: What the agent is doing, for the message.
        function: The call.

    Returns:
        The result of `function`.
    """
    try:
        return function()
    except UserError, KeyboardInterrupt:
        raise
    except BaseException as error:
        raise CheckFailure(f"failed while {activity}: {describe_failure(error)}") from None


def create_grid_network(size: int = 5) -> Network:
    """Create a grid of two-way streets without U-turns, with one edge that is unreachable and one dead end.

    Args:
        size: The number of junctions on each side.

    Returns:
        The network.
    """
    rng = np.random.default_rng(0)
    nodes = list(product(range(size), repeat=2))
    edges = [(start, end) for start, end in product(nodes, repeat=2) if np.abs(np.subtract(start, end)).sum() == 1]
    edges += [((-1, 0), (0, 0)), ((size - 1, 0), (size, 0))]
    turns = [
        (first_index, second_index)
        for (first_index, first), (second_index, second) in product(enumerate(edges), repeat=2)
        if first[1] == second[0] and first[0] != second[1]
    ]
    edge_count = len(edges)
    coordinates = 100.0 * np.reshape(edges, (-1, 4))
    speeds = rng.choice([8.3, 13.9], edge_count)
    lengths = rng.uniform(100, 140, edge_count)
    has_stop = rng.random(edge_count) < 0.3
    columns = dict(zip(Network.feature_names, coordinates.T, strict=False))
    columns |= {"speed_limit": speeds, "length": lengths, "free_flow": lengths / speeds}
    columns |= {"lanes": rng.integers(1, 3, edge_count), "yields": rng.random(edge_count) < 0.3}
    columns |= {"stop": has_stop, "signal_wait": 11.0 * has_stop}
    return Network(
        edge_ids=tuple(f"street{index}" for index in range(edge_count)),
        turns=np.array(turns),
        attributes=np.column_stack([columns.get(name, np.zeros(edge_count)) for name in Network.feature_names]),
        shape_points=coordinates.reshape(-1, 2),
        shape_starts=np.arange(0, 2 * edge_count + 1, 2),
    )
