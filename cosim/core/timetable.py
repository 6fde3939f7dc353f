"""The probes' timetable: in each round, every agent requests a route for every origin-destination pair."""

from collections.abc import Iterator, Sequence

from cosim.core.events import LearnerStarted
from cosim.core.job import Job
from cosim.core.world import RouteCallback, RouteRequest


class Timetable:
    """The learners of a job, and their route requests.

    Args:
        job: The agents, pairs and seed.
        agent_labels: All agents of the run. A learner's name contains its agent's index in this list.

    Attributes:
        learners: One for each agent and pair, or one for each agent if `job.fleet` is set.
    """

    def __init__(self, job: Job, agent_labels: Sequence[str]) -> None:
        self.job = job
        self.learners: list[LearnerStarted] = []
        self._learner_index: dict[tuple[str, int | None], LearnerStarted] = {}
        horizon = job.trips * len(job.pairs) if job.fleet else job.trips
        pair_numbers: list[int | None] = [None] if job.fleet else [pair.number for pair in job.pairs]
        for agent in job.agents:
            for pair_number in pair_numbers:
                scope = "fleet" if pair_number is None else f"p{pair_number}"
                name = f"a{agent_labels.index(agent)}-{scope}-s{job.seed}"
                learner = LearnerStarted(learner=name, agent=agent, seed=job.seed, pair=pair_number, horizon=horizon)
                self.learners.append(learner)
                self._learner_index[agent, pair_number] = learner

    def generate_requests(
        self, round_number: int, departures: Sequence[float], apply_route: RouteCallback
    ) -> Iterator[RouteRequest]:
        """Generate the requests of one round.

        The order of the agents rotates with the round, because probes on the same origin are inserted one at a time.

        Args:
            round_number: The round's index.
            departures: The departure time of each pair, in seconds.
            apply_route: The callback of every request.

        Returns:
            The requests, ordered by pair.
        """
        job = self.job
        first_index = round_number % len(job.agents)
        agents = job.agents[first_index:] + job.agents[:first_index]
        for pair, departure in zip(job.pairs, departures, strict=True):
            for agent in agents:
                yield RouteRequest(
                    learner=self._learner_index[agent, None if job.fleet else pair.number],
                    origin=pair.origin,
                    destination=pair.destination,
                    time=departure,
                    pair=pair.number,
                    round=round_number,
                    apply_route=apply_route,
                )
