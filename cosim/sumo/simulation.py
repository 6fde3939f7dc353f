"""Stepping a SUMO simulation, and recording its teleports."""

import math
from collections import defaultdict

from cosim.io.interrupts import raise_if_interrupted
from cosim.io.progress import Progress
from cosim.sumo.finished_run import get_teleport_timeout
from cosim.sumo.launch import Sumo
from cosim.sumo.traffic_log import TrafficLog

PROGRESS_INTERVAL = 10.0  # simulated seconds between two progress updates

type Spans = dict[str, list[tuple[float, float]]]  # start and end times, by vehicle id


class Simulation:
    """A running SUMO and its clock.

    Args:
        sumo: libsumo or a TraCI connection.
        progress: Receives the simulated seconds.
        track_vehicles: Whether to keep the `traffic_log` that a reader of the vehroute output needs.
    """

    def __init__(self, sumo: Sumo, progress: Progress, track_vehicles: bool = False) -> None:
        self.sumo = sumo
        self.progress = progress
        self.step_length: float = sumo.simulation.getDeltaT()
        self.now: float = sumo.simulation.getTime()
        self.last_step_time = self.now  # the time that SUMO gives to what happened in the last step
        self.teleports: Spans = defaultdict(list)
        self.teleported_vehicle_ids: tuple[str, ...] = ()  # the vehicles whose teleport began in the last step
        self.traffic_log = TrafficLog(sumo) if track_vehicles else None
        self.unreported_teleport_timeout = math.inf  # a longer wait may end in a teleport that SUMO does not report
        self._teleporting_ids: set[str] = set()
        self._reported_time = self.now
        if track_vehicles:
            for vehicle_id in sumo.vehicle.getTeleportingIDList():  # in a loaded state
                self.teleports[vehicle_id].append((-math.inf, math.inf))
                self._teleporting_ids.add(vehicle_id)
            if sumo.simulation.getOption("mesosim") == "true":
                option = "time-to-teleport"
                self.unreported_teleport_timeout = get_teleport_timeout({option: sumo.simulation.getOption(option)})

    def step(self) -> None:
        """Advance by one step. If a signal is pending, raise `KeyboardInterrupt` instead."""
        raise_if_interrupted()
        self.sumo.simulationStep()
        if self.traffic_log:
            self.traffic_log.update()
        self.last_step_time = self.now
        self.now = round(self.now + self.step_length, 3)
        self._update_teleports()
        if self.now - self._reported_time >= PROGRESS_INTERVAL:
            self.progress.advance(self.now - self._reported_time)
            self._reported_time = self.now

    def _update_teleports(self) -> None:
        simulation = self.sumo.simulation
        self.teleported_vehicle_ids = simulation.getStartingTeleportIDList()
        for vehicle_id in self.teleported_vehicle_ids:
            self.teleports[vehicle_id].append((self.last_step_time, math.inf))
            self._teleporting_ids.add(vehicle_id)
        if self._teleporting_ids:
            ended_ids = (*simulation.getEndingTeleportIDList(), *simulation.getArrivedIDList())
            for vehicle_id in self._teleporting_ids.intersection(ended_ids):
                start_time = self.teleports[vehicle_id][-1][0]
                self.teleports[vehicle_id][-1] = (start_time, self.last_step_time)
                self._teleporting_ids.remove(vehicle_id)
