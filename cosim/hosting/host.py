"""The in-process agent host: it turns events into method calls, and an agent's exceptions into `AgentError`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from numpy.typing import ArrayLike

from cosim.core.agent import Agent
from cosim.core.events import Feedback, LearnerEnded, LearnerEvent, LearnerStarted, RouteChosen, Trip
from cosim.core.seeds import RandomStream, create_generator
from cosim.errors import AgentError, CosimError
from cosim.hosting import checkpoints
from cosim.hosting.spec import AgentSpec, describe_failure
from cosim.hosting.timing import start_timer, stop_timer
from cosim.io.interrupts import raise_if_interrupted
from cosim.network.graph import Network
from cosim.network.pairs import Pair


def validate_choice(label: str, network: Network, trip: Trip, answer: ArrayLike, delegated: bool) -> RouteChosen:
    """Validate an agent's route, or raise `AgentError`.

    Args:
        label: The agent's label.
        network: The road network.
        trip: The request.
        answer: The edge indices that the agent returned.
        delegated: Whether SUMO's router takes over from this route.

    Returns:
        The answer as an event.
    """
    try:
        route = network.check_route(answer, trip.origin, trip.destination)
    except ValueError as error:
        raise AgentError(label, f"chose an illegal route for trip {trip.number}: {error}.") from None
    return RouteChosen(learner=trip.learner, number=trip.number, route=route, delegated=delegated)


@dataclass(slots=True)
class _Learner:
    started: LearnerStarted
    spec: AgentSpec  # with the options of the checkpoint, once that is loaded
    pair: Pair | None  # None for a fleet, and until the first trip if the host was given no pairs
    agent: Agent | None = None  # None while the checkpoint cannot be matched, for lack of the pair
    buffered_feedback: list[Feedback] = field(default_factory=list)  # received while `agent` is None


class AgentHost:
    """The learners of one agent.

    Args:
        spec: The agent. If it has `load` but no `checkpoint_paths`, the host matches the checkpoints itself.
        network: The road network.
        save_to: The directory that receives a checkpoint of each learner that ends; None to save nothing.
        pairs: All pairs of the run, indexed by number. Without them, a learner's pair is taken from its first trip.
    """

    def __init__(
        self, spec: AgentSpec, network: Network, save_to: Path | None = None, pairs: Sequence[Pair] = ()
    ) -> None:
        self.spec = spec
        self.network = network
        self.save_to = save_to
        self._pairs = pairs
        self._learners: dict[str, _Learner] = {}
        # By learner and trip number. Learning from others' trips has no number, and counts for the next trip to end.
        self._compute_times: defaultdict[tuple[str, int | None], float] = defaultdict(float)

    def handle_event(self, event: LearnerEvent) -> None:
        """Start or end a learner, or pass feedback to it.

        Args:
            event: An event of one of the agent's learners. Other types are ignored.
        """
        if isinstance(event, Feedback):
            self._deliver_feedback(event)
        elif isinstance(event, LearnerStarted):
            pair = self._pairs[event.pair] if self._pairs and event.pair is not None else None
            learner = _Learner(event, self.spec, pair)
            self._learners[event.learner] = learner
            if not self.spec.load or learner.pair or event.pair is None:
                self._start_agent(learner)
        elif isinstance(event, LearnerEnded):
            self._save_agent(self._learners.pop(event.learner))

    def choose_route(self, trip: Trip) -> RouteChosen:
        """Get a learner's route, or raise `AgentError`.

        Args:
            trip: The request.

        Returns:
            The validated route.
        """
        learner = self._learners[trip.learner]
        if learner.pair is None and learner.started.pair is not None:
            learner.pair = Pair(learner.started.pair, trip.origin, trip.destination)
        agent = self._start_agent(learner) if learner.agent is None else learner.agent
        answer = self._call_agent("choosing a route", lambda: agent.choose(trip), trip.learner, trip.number)
        return validate_choice(self.spec.label, self.network, trip, answer, agent.delegated)

    def take_compute_time(self, learner: str, number: int) -> float:
        """Get and reset the compute time of a trip.

        Args:
            learner: The learner's name.
            number: The trip's number.

        Returns:
            The time in seconds, including that spent on shared feedback since the last call.
        """
        return self._compute_times.pop((learner, number), 0.0) + self._compute_times.pop((learner, None), 0.0)

    def take_compute_times(self) -> dict[str, float]:
        """Return and reset each learner's compute time in seconds, for a run in another process to assign to trips."""
        totals: defaultdict[str, float] = defaultdict(float)
        while self._compute_times:
            (learner, _), seconds = self._compute_times.popitem()
            totals[learner] += seconds
        return totals

    @cached_property
    def _checkpoint_index(self) -> checkpoints.CheckpointIndex:
        return checkpoints.CheckpointIndex(self.spec, self.network)

    def _start_agent(self, learner: _Learner) -> Agent:
        agent = self._call_agent("starting", lambda: self._create_agent(learner))
        learner.agent = agent
        for feedback in learner.buffered_feedback:
            self._deliver_feedback(feedback)
        learner.buffered_feedback.clear()
        return agent

    def _create_agent(self, learner: _Learner) -> Agent:
        started = learner.started
        rng = create_generator(RandomStream.LEARNER, started.seed, started.pair)
        if not self.spec.load:
            return self.spec.create_agent(self.network, rng)
        path = self.spec.checkpoint_paths.get((started.seed, started.pair))
        if path is None:
            path = self._checkpoint_index.find_checkpoint(started.seed, learner.pair)
        agent, learner.spec = checkpoints.load_checkpoint(path, self.spec, self.network, started, rng)
        return agent

    def _deliver_feedback(self, feedback: Feedback) -> None:
        learner = self._learners[feedback.learner]
        agent = learner.agent
        if agent is None:
            learner.buffered_feedback.append(feedback)
            return
        trip = feedback.trip
        number = trip.number if trip and trip.learner == feedback.learner else None
        self._call_agent("learning", lambda: agent.observe(feedback), feedback.learner, number)

    def _save_agent(self, learner: _Learner) -> None:
        agent = learner.agent
        directory = self.save_to
        if agent is not None and directory is not None:
            self._call_agent(
                "being saved",
                lambda: checkpoints.save_checkpoint(agent, learner.spec, learner.started, directory, learner.pair),
            )

    def _call_agent[T](
        self, activity: str, function: Callable[[], T], learner: str | None = None, number: int | None = None
    ) -> T:
        """Call an agent's code, and add its duration to the compute time of `learner`, if one is given."""
        start_time = start_timer()
        try:
            return function()
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise_if_interrupted()  # compiled code and agents may wrap the KeyboardInterrupt in another exception
            if isinstance(error, CosimError):
                raise
            trip = "" if number is None else f" on trip {number}"
            raise AgentError(self.spec.label, f"failed while {activity}{trip}: {describe_failure(error)}") from error
        finally:
            seconds = stop_timer(start_time)
            if learner is not None:
                self._compute_times[learner, number] += seconds
