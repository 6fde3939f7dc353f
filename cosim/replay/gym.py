"""A Gymnasium environment over the replay worlds."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from cosim.analysis.regret import score_trips
from cosim.analysis.trip_records import TripRecord
from cosim.core.events import RouteChosen, Trip, TripEnded
from cosim.core.job import Job
from cosim.core.timetable import Timetable
from cosim.core.world import RouteRequest
from cosim.errors import UserError
from cosim.io.clock import DAY
from cosim.replay.run import prepare_replay
from cosim.replay.world import ReplayWorld
from cosim.run.option_types import MAX_SEED
from cosim.run.settings import ReplayEnvSettings
from cosim.run.settings_base import accept_options_in_method
from cosim.traffic.schedule import TrafficSchedule

type Observation = dict[str, Any]
type Step = tuple[Observation, float, bool, bool, dict[str, Any]]

LEARNER_NAME = "gym"


class ReplayEnv(gymnasium.Env[Observation, ArrayLike]):
    """An environment whose step is a trip. The action is a cost for each edge; the reward is minus the travel time.

    An episode has `trips` rounds, each with a trip on every pair. `reset(seed=S)` reproduces the departures and the
    traffic of `cosim replay --seed S`.

    Attributes:
        network: The road network.
        pairs: The origin-destination pairs.
        trip: The pending route request; None before `reset` and after the episode's last step.
    """

    @accept_options_in_method(ReplayEnvSettings)
    def __init__(self, scenario: str | Path | None = None, **options: Any) -> None:
        """Load the world's traffic models. The environment reads no file after that."""
        settings = ReplayEnvSettings.parse(scenario=scenario, **options)
        if settings.render_mode is not None:
            gymnasium.logger.warn(
                f"ReplayEnv has no render modes, so render_mode={settings.render_mode!r} renders nothing."
            )
        prepared = prepare_replay(settings.to_replay_settings())
        assert prepared.traffic
        self.network = prepared.plan.network
        self.pairs = prepared.plan.pairs
        self.trip: Trip | None = None
        self.action_space = gymnasium.spaces.Box(0, 1, (len(self.network),), np.float64)
        self.observation_space = gymnasium.spaces.Dict(
            pair=gymnasium.spaces.Discrete(len(self.pairs)), time_of_day=gymnasium.spaces.Box(0, DAY, (1,), np.float64)
        )
        self._traffic_schedule = TrafficSchedule(prepared.traffic, self.network)
        self._round_count = settings.trips

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: The seed of the departures and the traffic. By default, one is drawn.
            options: Must be empty.

        Returns:
            The first observation, and an info dictionary with the `seed`.
        """
        if options:
            raise UserError(f"reset() takes no options, but received {sorted(options)}. Give them to ReplayEnv().")
        if seed is not None and seed > MAX_SEED:
            raise UserError(f"seed ({seed}) must be at most {MAX_SEED}.")
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        job = Job((LEARNER_NAME,), self.pairs, seed, self._round_count, fleet=True)
        self._events = ReplayWorld(self._traffic_schedule, Timetable(job, job.agents)).generate_events()
        self._take_request(0)
        return _create_observation(self._get_pending_trip()), {"seed": seed}

    def step(self, action: ArrayLike) -> Step:
        """Drive the shortest path under the given costs.

        Args:
            action: A cost for each edge. Only the ratios matter, so seconds work as well as numbers from 0 to 1.

        Returns:
            The observation, the reward, `terminated` (always false), `truncated` and the info dictionary.
        """
        trip = self._get_pending_trip()
        return self.drive(self.network.shortest_path(action, trip.origin, trip.destination))

    def drive(self, route: ArrayLike) -> Step:
        """Drive a given route. An illegal one raises `ValueError`, and the trip stays pending.

        Args:
            route: The edge indices, from the pending trip's origin to its destination.

        Returns:
            The same as `step`.
        """
        trip = self._get_pending_trip()
        learner = self._request.learner
        edges = self.network.check_route(route, trip.origin, trip.destination)
        chosen = RouteChosen(learner=trip.learner, number=trip.number, route=edges)
        self._request.apply_route(trip, chosen)
        ended = next(event for event in self._events if isinstance(event, TripEnded))
        model = self._traffic_schedule.get_model(learner.seed, trip.round)
        [score] = score_trips([TripRecord(learner, trip, chosen, ended)], self.network, lambda _: model)
        assert score
        self._take_request(trip.number + 1)
        info = {
            "route": edges.tolist(),  # a list, since vector environments stack arrays and routes differ in length
            "edge_times": ended.edge_times.tolist(),
            "expected_time": score.expected_time,
            "best_time": score.best_time,
            "regret": score.expected_time - score.best_time,
        }
        return _create_observation(self.trip or trip), -float(ended.edge_times.sum()), False, self.trip is None, info

    def _get_pending_trip(self) -> Trip:
        if self.trip is None:
            raise gymnasium.error.ResetNeeded("No trip is waiting for a route. Call reset().")
        return self.trip

    def _take_request(self, trip_number: int) -> None:
        event = next(self._events, None)
        self.trip = None
        if isinstance(event, RouteRequest):
            self._request = event
            self.trip = replace(event.create_trip(trip_number), learner=LEARNER_NAME)


def _create_observation(trip: Trip) -> Observation:
    return {"pair": np.int64(trip.pair), "time_of_day": np.array([trip.depart])}


gymnasium.register("cosim/Replay-v0", entry_point="cosim.replay.gym:ReplayEnv")
