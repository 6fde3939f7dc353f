"""The live world: it steps a running SUMO, polls the request sources, and reports on the tracked vehicles."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from cosim.core.world import RouteRequest, WorldEvent
from cosim.io.interrupts import raise_if_interrupted
from cosim.live.router import REROUTING_PERIOD, Router
from cosim.live.tracker import VehicleTracker
from cosim.live.vehicle import TrackedVehicle
from cosim.network.graph import Network
from cosim.sumo.simulation import Simulation

COUNT_INTERVAL = 10.0  # seconds between samples of the number of vehicles on the road


class RequestSource(Protocol):
    """A source of route requests. Their callbacks pass the vehicles to the world's tracker."""

    def poll_requests(self) -> Iterable[RouteRequest]:
        """Return the requests that are due. Called before the first simulation step, and after every step."""

    def is_exhausted(self) -> bool:
        """Return whether the world may end, as far as this source is concerned, once all tracked trips have ended."""


class LiveWorld:
    """The world of one simulation. It modifies no vehicle other than those that its sources pass to the tracker.

    Args:
        simulation: The running SUMO.
        network: Its network.
        day: The simulated day's index.
        stop: The simulation time at which trips in progress end as unfinished, in seconds.

    Attributes:
        tracked_vehicle_count: The number of tracked vehicles on the road, summed over periodic samples.
        total_vehicle_count: The number of all vehicles on the road, summed over the same samples.
    """

    def __init__(self, simulation: Simulation, network: Network, *, day: int, stop: float) -> None:
        self.simulation = simulation
        self.network = network
        self.tracker = VehicleTracker(simulation, network, day)
        self.router = Router(simulation.sumo, network)
        self.tracked_vehicle_count = 0
        self.total_vehicle_count = 0
        self._stop = stop
        self._sources: list[RequestSource] = []
        self._next_count_time = 0.0

    def add_source(self, source: RequestSource) -> None:
        """Add a source of requests.

        Args:
            source: Polled after the sources that were added before it.
        """
        self._sources.append(source)

    def generate_events(self) -> Iterator[WorldEvent]:
        """Step the simulation until `stop`, or until the sources are exhausted and all trips have ended.

        Returns:
            The sources' requests and the tracker's events, in time order.
        """
        while True:
            for source in self._sources:
                yield from source.poll_requests()
            if self._is_finished():
                break
            self._step_simulation()
            yield from self.tracker.take_events()
        self.tracker.end_all_trips()
        yield from self.tracker.take_events()

    def reroute_vehicle(self, vehicle: TrackedVehicle) -> None:
        """Let SUMO's router plan a vehicle's route, and schedule the next such call.

        Args:
            vehicle: A tracked vehicle whose agent delegates to SUMO.
        """
        vehicle.next_reroute_time = self.simulation.now + REROUTING_PERIOD
        self.router.reroute_vehicle(vehicle.id, self.simulation.now)

    def _is_finished(self) -> bool:
        if self.simulation.now >= self._stop:
            return True
        if self.tracker.pending or self.tracker.running:
            return False
        return all(source.is_exhausted() for source in self._sources)

    def _step_simulation(self) -> None:
        raise_if_interrupted()
        simulation = self.simulation
        tracker = self.tracker
        for vehicle in (*tracker.pending.values(), *tracker.running.values()):
            if vehicle.is_delegated and simulation.now >= vehicle.next_reroute_time and not vehicle.is_teleporting:
                self.reroute_vehicle(vehicle)
        tracker.remove_unroutable_vehicles()
        simulation.step()
        tracker.update_vehicles()
        if tracker.running and simulation.now >= self._next_count_time:
            self._next_count_time = simulation.now + COUNT_INTERVAL
            self.tracked_vehicle_count += len(tracker.running)
            self.total_vehicle_count += simulation.sumo.vehicle.getIDCount()
