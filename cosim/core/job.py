"""The unit of work: one independent simulation or replay."""

from dataclasses import dataclass

from cosim.network.pairs import Pair


@dataclass(frozen=True)
class Job:
    """Learners that run in the same world. Jobs are independent of each other, so any process may run any of them."""

    agents: tuple[str, ...]
    pairs: tuple[Pair, ...]
    seed: int
    trips: int  # for each agent and pair
    fleet: bool = False  # one learner serves all of an agent's pairs
    share: bool = False  # each learner observes every probe

    @property
    def trip_count(self) -> int:
        """The total number of trips."""
        return len(self.agents) * len(self.pairs) * self.trips
