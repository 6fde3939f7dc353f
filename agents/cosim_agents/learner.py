"""The base class of all built-in learning agents: observation history, sliding window and checkpoints."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveInt

import cosim
from cosim_agents.checkpoint import KeyTable, State, export_attributes, restore_attributes

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

HISTORY_KEYS = {
    "history.edges": "edges",
    "history.clock": "clock",
    "history.times": "times",
    "history.decisions": "decisions",
}


class Observations(NamedTuple):
    """Observed edge travel times, as columns of equal length."""

    edges: Ints
    clock: Floats  # the time of day for which the route was chosen, in seconds
    times: Floats  # the travel times, in seconds
    decisions: Ints  # the number of routes that the learner had chosen when the observation arrived


class Learner(cosim.Agent, ABC):
    """An agent that keeps its observations, and supports `window` and checkpoints.

    A subclass creates an untrained model in `reset`, updates it in `learn`, and lists its attributes in `saved`.
    """

    window: PositiveInt | None = None  # learn only from this many of the latest trips

    saved: ClassVar[tuple[str, ...]] = ()  # the attributes, arrays or numbers, that a checkpoint stores by name

    def setup(self) -> None:
        """Start with an empty history and an untrained model."""
        self.decision_count = 0  # includes the decision in progress
        self._observation_count = 0
        self._buffer = Observations(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0, np.int64))
        self.reset()

    @abstractmethod
    def reset(self) -> None:
        """Reset the model to its state before any observation."""

    @abstractmethod
    def learn(self, new: Observations) -> None:
        """Update the model.

        Args:
            new: The latest observations, with which `history` already ends. An edge may occur more than once.
        """

    @property
    def history(self) -> Observations:
        """The observations in the window, oldest first."""
        return Observations._make(column[: self._observation_count] for column in self._buffer)

    def choose(self, trip: cosim.Trip) -> ArrayLike:
        """Advance the window and the decision count, then call `choose_route`.

        Args:
            trip: The route request.

        Returns:
            The edges of the route.
        """
        # Rebuilding the model is expensive, so old trips are discarded in batches: it holds 1 to 1.1 windows.
        if self.window and self.decision_count > self.window and self.decision_count % max(self.window // 10, 1) == 0:
            self._discard_observations(last_decision=self.decision_count - self.window)
        self.decision_count += 1
        return self.choose_route(trip)

    def choose_route(self, trip: cosim.Trip) -> ArrayLike:
        """Choose the route of decision number `decision_count`. The default is the shortest path under `costs`.

        Args:
            trip: The route request.

        Returns:
            The edges of the route.
        """
        return super().choose(trip)

    def observe(self, feedback: cosim.Feedback) -> None:
        """Append edge times to the history, and pass them to `learn`.

        Args:
            feedback: Edge times. Each lower bound among them is replaced by an estimate.
        """
        count = len(feedback.edges)
        if not count:
            return
        clock = np.full(count, feedback.trip.depart) if feedback.trip else feedback.entered
        times = self._impute_times(feedback) if feedback.censored.any() else feedback.travel_times
        decisions = np.full(count, self.decision_count)
        self._add_observations(Observations(feedback.edges, clock % cosim.DAY, times, decisions))

    def state(self) -> State:
        """Return copies of the history, the decision count and the attributes in `saved`."""
        return export_attributes(self.history, HISTORY_KEYS) | export_attributes(self, self._get_checkpoint_keys())

    def restore(self, state: State) -> None:
        """Restore the history, the decision count and the attributes in `saved`.

        Args:
            state: The arrays that `state` returned.
        """
        self._buffer = Observations(**{field: state[key].copy() for key, field in HISTORY_KEYS.items()})
        self._observation_count = len(self._buffer.edges)
        restore_attributes(self, self._get_checkpoint_keys(), state)

    def _get_checkpoint_keys(self) -> KeyTable:
        return {"t": "decision_count"} | {name: name for name in self.saved}

    def _impute_times(self, feedback: cosim.Feedback) -> Floats:
        """Add the expected remaining wait to each lower bound: the bound, or the edge's mean if that is greater."""
        times = feedback.travel_times.copy()
        history = self.history
        for index in np.flatnonzero(feedback.censored):
            earlier_times = history.times[history.edges == feedback.edges[index]]
            times[index] += max(times[index], earlier_times.sum() / max(len(earlier_times), 1))
        return times

    def _discard_observations(self, last_decision: int) -> None:
        """Rebuild the model from the observations that arrived after decision number `last_decision`."""
        history = self.history
        is_retained = history.decisions > last_decision
        retained = Observations._make(column[is_retained] for column in history)
        self._observation_count = 0
        self.reset()
        if len(retained.edges):
            self._add_observations(retained)

    def _add_observations(self, new: Observations) -> None:
        start = self._observation_count
        end = start + len(new.edges)
        if end > len(self._buffer.edges):
            self._buffer = Observations._make(np.resize(column, 2 * end) for column in self._buffer)
        for column, values in zip(self._buffer, new, strict=True):
            column[start:end] = values
        self._observation_count = end
        self.learn(new)
