"""When a simulation starts, when the probes depart, and when it stops."""

import math
from dataclasses import dataclass, replace
from typing import Self

from cosim.errors import UserError
from cosim.io.clock import DAY, format_time
from cosim.sumo.demand import DemandSummary
from cosim.sumo.scenario import Scenario

DRAIN_SECONDS = 7200.0  # for the last vehicles to arrive, if nothing sets an end


@dataclass(frozen=True)
class SimulationInterval:
    """The simulation times of a run. Probes depart from `begin` until `end`."""

    start: float  # of the simulation; the time from here to `begin` is the warm-up
    begin: float
    end: float | None
    last_background_departure: float | None = None  # when the last of the other vehicles departs
    departure_rate: float | None = None  # their departures a second
    step_length: float = 0.001  # SUMO's time resolution, where the true value is unknown
    note: str | None = None  # for the user, if the interval is shorter than the scenario

    @classmethod
    def from_scenario(
        cls, scenario: Scenario, demand: DemandSummary, begin: float | None, end: float | None, warmup: float
    ) -> Self:
        """Choose a scenario's interval. `start` and `begin` lie on the steps that SUMO alone would take.

        Args:
            scenario: The scenario to simulate.
            demand: Its demand.
            begin: The end of the warm-up, or None for the first departure.
            end: The time at which to stop, or None for the scenario's end, but one day after `begin` at most.
            warmup: The seconds to simulate before `begin`.

        Returns:
            The interval.
        """
        earliest = scenario.begin
        step_length = scenario.step_length
        if begin is None:  # a loaded state has traffic before the first departure
            begin = earliest if scenario.get_paths("load-state") else max(earliest, demand.first_departure or 0.0)
        elif begin < earliest:
            raise UserError(f"{scenario.name} starts at {format_time(earliest)}. Give a `begin` from then on.")
        start = earliest
        if not scenario.get_paths("load-state") and not demand.depends_on_begin:
            step_count = math.floor(round((begin - warmup - earliest) / step_length, 6))
            start = round(earliest + max(step_count, 0) * step_length, 3)
        begin = _ceil_to_step(begin, earliest, step_length)
        last_departure = demand.last_departure
        note = None
        if end is None:
            end = scenario.get_time("end")
            if min(end or math.inf, last_departure or end or 0.0) > begin + DAY + DRAIN_SECONDS:
                end = begin + DAY
                note = f"The scenario lasts over a day, so the run ends at {format_time(end)}. `end` sets another time."
            elif end and last_departure and end > max(begin + DAY, last_departure) + DRAIN_SECONDS:
                end = None  # a configuration uses a very late end for none
        if end is not None and end <= begin:
            raise UserError(f"The run would end at {format_time(end)}, but begin at {format_time(begin)}. Move one.")
        if end is None and last_departure is not None and begin > last_departure + DRAIN_SECONDS:
            raise UserError(f"{scenario.name} has no departure after {format_time(last_departure)}. Begin earlier.")
        demand_duration = (last_departure or 0.0) - (demand.first_departure or 0.0)
        departure_rate = demand.vehicle_count / demand_duration if demand_duration else None
        if last_departure and end:
            last_departure = min(last_departure, end)
        return cls(start, begin, end, last_departure, departure_rate, step_length, note)

    def delay_for_warmup(self, warmup: float) -> Self:
        """Delay `begin`, for a scenario that has no earlier traffic to warm up on.

        Args:
            warmup: The delay in seconds. It is limited to a sixth of the time with traffic.

        Returns:
            The interval with the later `begin`.
        """
        traffic_end = min(filter(None, (self.end, self.last_background_departure)), default=self.begin)
        delay = math.floor(min(warmup, max(traffic_end - self.begin, 0) / 6))
        return replace(self, begin=self.align_time(self.begin + delay))

    def align_time(self, time: float) -> float:
        """Round a time up to a simulation step.

        Args:
            time: Seconds.

        Returns:
            The time of the first step at or after it.
        """
        return _ceil_to_step(time, self.start, self.step_length)


def _ceil_to_step(time: float, origin: float, step_length: float) -> float:
    return round(origin + math.ceil(round((time - origin) / step_length, 6)) * step_length, 3)
