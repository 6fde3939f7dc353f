"""The replay world: edge times are sampled from a traffic model."""

from collections.abc import Iterator, Sequence

import numpy as np

from cosim.core.events import Feedback, RouteChosen, Trip, TripEnded, copy_feedback
from cosim.core.seeds import RandomStream, create_generator
from cosim.core.timetable import Timetable
from cosim.core.world import WorldEvent
from cosim.traffic.schedule import TrafficSchedule


class ReplayWorld:
    """The world of one job. A trip ends as soon as it starts, and every edge time is sampled at its departure time.

    If the job shares feedback, the world addresses it to each learner at the end of the round: trips of one pair and
    round have the same sample for a common edge, and a learner must observe that sample only once.

    Args:
        traffic_schedule: The traffic model of each round.
        timetable: The job's learners and requests.
    """

    def __init__(self, traffic_schedule: TrafficSchedule, timetable: Timetable) -> None:
        job = timetable.job
        self._job = job
        self._timetable = timetable
        self._models = [traffic_schedule.get_model(job.seed, round_number) for round_number in range(job.trips)]
        self._noise_keys = {
            pair.number: create_generator(RandomStream.NOISE, job.seed, pair.number).integers(2**63, size=job.trips)
            for pair in job.pairs
        }
        self._feedbacks: list[Feedback] = []
        self._ended_trips: list[TripEnded] = []

    def generate_events(self) -> Iterator[WorldEvent]:
        """Run all rounds.

        Returns:
            Each request, followed by its feedback and its end; with shared feedback, those follow the whole round.
        """
        job = self._job
        generators = [create_generator(RandomStream.DEPARTURES, job.seed, pair.number) for pair in job.pairs]
        fractions = np.stack([generator.random(job.trips) for generator in generators], axis=1)
        departures = {model: model.compute_departures(fractions).tolist() for model in set(self._models)}
        for round_number, model in enumerate(self._models):
            times = departures[model][round_number]
            for request in self._timetable.generate_requests(round_number, times, self._sample_trip):
                yield request
                if not job.share:
                    yield self._feedbacks.pop()
                    yield self._ended_trips.pop()
            if job.share:
                yield from _share_round_feedback(self._feedbacks)
                yield from self._ended_trips
                self._feedbacks.clear()
                self._ended_trips.clear()

    def _sample_trip(self, trip: Trip, chosen: RouteChosen) -> None:
        route = chosen.route
        times = self._models[trip.round].sample(route, trip.depart, int(self._noise_keys[trip.pair][trip.round]))
        entered = trip.depart + (times.cumsum() - times)
        self._feedbacks.append(
            Feedback(learner=trip.learner, trip=trip, edges=route.copy(), entered=entered, travel_times=times.copy())
        )
        self._ended_trips.append(
            TripEnded(
                learner=trip.learner,
                number=trip.number,
                status="arrived",
                depart=trip.depart,
                route=route,
                edge_times=times,
            )
        )


def _share_round_feedback(feedbacks: Sequence[Feedback]) -> Iterator[Feedback]:
    """Give each learner its own trips, then the samples of the round that it has not yet observed.

    A sample is identified by pair and edge. Trips are sorted by pair and route, so the order of agents has no effect.
    """
    trips = [(feedback.trip.pair, feedback.edges.tolist(), feedback) for feedback in feedbacks if feedback.trip]
    trips.sort(key=lambda trip: trip[:2])
    for learner in dict.fromkeys(feedback.learner for feedback in feedbacks):
        observed: set[tuple[int, int]] = set()
        for pair, edges, feedback in sorted(trips, key=lambda trip: trip[2].learner != learner):
            indices = [index for index, edge in enumerate(edges) if (pair, edge) not in observed]
            observed.update((pair, edge) for edge in edges)
            if indices:
                yield copy_feedback(feedback, learner, indices)
