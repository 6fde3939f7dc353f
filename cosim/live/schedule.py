"""The departure times of the probes."""

import math
from dataclasses import dataclass

from cosim.errors import UserError
from cosim.io.clock import format_time
from cosim.run.plan import Plan
from cosim.run.settings import LiveSettings
from cosim.sumo.interval import DRAIN_SECONDS, SimulationInterval

DEFAULT_PROBE_SHARE = 0.02  # of all departures
MAX_DEFAULT_ROUNDS = 200  # a day
OPEN_ENDED_ROUNDS = 30  # the default in a joined simulation without an end
MIN_HEADWAY = 2.0  # seconds between two vehicles that enter one lane


@dataclass(frozen=True)
class DepartureSchedule:
    """The times of each day's rounds. In a round, one probe departs for every agent and pair.

    Attributes:
        interval: The simulated time span of each day.
        every: The seconds between rounds.
        trips: The number of rounds in all days.
        days: The number of days.
    """

    interval: SimulationInterval
    every: float
    trips: int
    days: int

    def list_rounds(self, day: int) -> list[tuple[int, float]]:
        """List a day's rounds. The rounds are divided evenly among the days.

        Args:
            day: The day's index.

        Returns:
            The number and the departure time of each round.
        """
        first_number = math.ceil(self.trips * day / self.days)
        round_count = math.ceil(self.trips * (day + 1) / self.days) - first_number
        times = (self.interval.begin + index * self.every for index in range(round_count))
        return list(enumerate(map(self.interval.align_time, times), first_number))

    @property
    def stop(self) -> float:
        """The time at which trips in progress end as unfinished."""
        return self.interval.end or self.list_rounds(0)[-1][1] + DRAIN_SECONDS


def create_departure_schedule(interval: SimulationInterval, plan: Plan, settings: LiveSettings) -> DepartureSchedule:
    """Choose the defaults of `trips` and `every`, and raise `UserError` if the rounds do not fit in the interval.

    Args:
        interval: The simulated time span of each day.
        plan: The network, agents and pairs.
        settings: The run's settings.

    Returns:
        The schedule.
    """
    days = settings.days
    if settings.trips and settings.trips < days:
        raise UserError(f"{settings.trips} trips cannot fill {days} days. Raise `trips`, which counts all days.")
    network = plan.network
    routes = (network.shortest_path(network.free_flow, pair.origin, pair.destination) for pair in plan.pairs)
    trip_duration = max(float(network.free_flow[route].sum()) for route in routes)
    max_span, default_span = _compute_departure_spans(interval, trip_duration)
    daily_rounds = math.ceil(settings.trips / days) if settings.trips else None
    agent_count = 1 if settings.isolate else len(plan.agents)
    every = settings.every or _choose_period(interval, default_span, daily_rounds, agent_count, len(plan.pairs))
    if daily_rounds is None:
        daily_rounds = int(max(default_span, 0) // every) + 1 if default_span < math.inf else OPEN_ENDED_ROUNDS
    if (daily_rounds - 1) * every > max_span:
        begin = format_time(interval.begin)
        end = format_time(interval.end or interval.begin + max_span)
        raise UserError(
            f"{daily_rounds} trips a day, one every {every:g} s, do not fit between {begin} and {end} "
            f"with at least {trip_duration:.0f} s to arrive: {max(int(max_span // every) + 1, 0)} do. "
            "Lower `trips` or `every`, widen `begin` and `end`, or raise `days`."
        )
    return DepartureSchedule(interval, every, settings.trips or daily_rounds * days, days)


def _compute_departure_spans(interval: SimulationInterval, trip_duration: float) -> tuple[float, float]:
    """Return the seconds after `begin` within which departures must lie, and the default that allows for delays."""
    max_span = interval.end - trip_duration - interval.begin if interval.end else math.inf
    default_span = max(max_span - 3 * trip_duration - 300, max_span / 2)
    if interval.last_background_departure and interval.last_background_departure > interval.begin:
        default_span = min(default_span, interval.last_background_departure - interval.begin)
        if not interval.end:
            max_span = default_span
    return max_span, default_span


def _choose_period(
    interval: SimulationInterval, span: float, daily_rounds: int | None, agent_count: int, pair_count: int
) -> float:
    """Return the default seconds between rounds."""
    if daily_rounds and span < math.inf:
        return max(math.floor(span / daily_rounds), MIN_HEADWAY * agent_count)
    lower_bounds: list[float] = [60, 15 * agent_count]
    if interval.departure_rate:
        lower_bounds.append(agent_count * pair_count / (DEFAULT_PROBE_SHARE * interval.departure_rate))
    if span < math.inf:
        lower_bounds.append(span / MAX_DEFAULT_ROUNDS)
    return math.ceil(max(lower_bounds))
