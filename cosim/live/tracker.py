"""Tracking of vehicles in a running SUMO: their edge times, and how their trips end."""

from contextlib import suppress

import numpy as np
from traci import constants

from cosim.core.events import Feedback, RouteChosen, Status, Trip, TripEnded
from cosim.live.bounds import LowerBounds
from cosim.live.vehicle import TrackedVehicle
from cosim.network.graph import Network
from cosim.sumo.launch import get_exception_types, is_in_process
from cosim.sumo.simulation import Simulation

SUBSCRIBED_VARIABLES = (
    constants.VAR_ROAD_ID,
    constants.VAR_ROUTE_INDEX,
    constants.VAR_ROUTE_ID,
    constants.VAR_WAITING_TIME,
)
MAX_SPEED = 100.0  # m/s, an upper bound for any car
MAX_ACCELERATION = 10.0  # m/s², likewise


class VehicleTracker:
    """Tracks any vehicle by its id, whether cosim added it or the scenario did.

    Args:
        simulation: The running SUMO.
        network: Its network.
        day: The simulated day's index.

    Attributes:
        pending: The tracked vehicles that SUMO has not yet inserted, by id.
        running: The tracked vehicles on the road, by id.
    """

    def __init__(self, simulation: Simulation, network: Network, day: int) -> None:
        self.pending: dict[str, TrackedVehicle] = {}
        self.running: dict[str, TrackedVehicle] = {}
        self._simulation = simulation
        self._sumo = simulation.sumo
        self._network = network
        self._day = day
        self._command_error = get_exception_types(self._sumo)[0]
        self._uses_subscriptions = not is_in_process(self._sumo)  # libsumo fails if a subscribed vehicle is removed
        self._is_mesoscopic = self._sumo.simulation.getOption("mesosim") == "true"
        self._lengths = network.feature("length")
        self._bounds = LowerBounds(network)
        self._events: list[Feedback | TripEnded] = []

    def track_vehicle(self, vehicle: TrackedVehicle) -> None:
        """Track a vehicle that SUMO has loaded, but not yet inserted.

        Args:
            vehicle: Its id, its trip, and the route that it has in SUMO.
        """
        self.pending[vehicle.id] = vehicle

    def reject_vehicle(self, vehicle: TrackedVehicle) -> None:
        """End the trip of a vehicle that SUMO did not accept, with the status `no_route`.

        Args:
            vehicle: A vehicle that is not tracked.
        """
        self._events.append(vehicle.end_trip("no_route", self._day, self._simulation.now))

    def assign_route(self, vehicle_id: str, trip: Trip, chosen: RouteChosen) -> None:
        """Replace the route of a vehicle in SUMO, and track the vehicle from now on if it is new.

        Args:
            vehicle_id: A loaded vehicle. If it is on the road, it must be on the route's first edge.
            trip: The request. A vehicle that is already tracked keeps its first one.
            chosen: The route.
        """
        vehicles = self._sumo.vehicle
        route = chosen.route.tolist()
        vehicles.setRoute(vehicle_id, [self._network.edge_ids[edge] for edge in route])
        route_id = vehicles.getRouteID(vehicle_id)
        if vehicle_id in self.running:
            self._read_route(self.running[vehicle_id], route_id, is_requested=True)
            return
        if vehicle_id in self.pending:
            self.pending[vehicle_id].route = route
            self.pending[vehicle_id].route_id = route_id
            return
        vehicle = TrackedVehicle(vehicle_id, trip, route, route_id, chosen.delegated)
        if vehicles.getRoadID(vehicle_id):
            vehicle.index_offset = -vehicles.getRouteIndex(vehicle_id)
            self._start_trip(vehicle)
        else:
            self.track_vehicle(vehicle)

    def remove_unroutable_vehicles(self) -> None:
        """Remove the pending vehicles whose route has been closed, since inserting one would abort SUMO."""
        for vehicle in list(self.pending.values()):
            try:
                if not self._sumo.vehicle.isRouteValid(vehicle.id):
                    self._remove_vehicle(vehicle, "no_route")
            except self._command_error:  # another client has removed it
                self._end_trip(vehicle, "removed")

    def update_vehicles(self) -> None:
        """Read the state of all tracked vehicles. Call it after every simulation step."""
        if self.pending:
            self._update_pending_vehicles()
        if self.running:
            self._update_running_vehicles()

    def end_all_trips(self) -> None:
        """End the trips in progress, and remove the probes among their vehicles."""
        for vehicle in [*self.pending.values(), *self.running.values()]:
            status: Status = "not_inserted"
            if vehicle.times:
                self._report_bound(vehicle)
                status = vehicle.failure or "unfinished"
            if vehicle.is_probe:
                self._remove_vehicle(vehicle, status)
            else:
                self._end_trip(vehicle, status)

    def take_events(self) -> list[Feedback | TripEnded]:
        """Return the events since the last call, in the order in which they occurred."""
        events = self._events
        self._events = []
        return events

    def _update_pending_vehicles(self) -> None:
        for vehicle_id in self._sumo.simulation.getDepartedIDList():
            if vehicle_id in self.pending:
                self._start_trip(self.pending.pop(vehicle_id))
        if not self.pending:
            return
        # SUMO discards a vehicle that has waited longer than max-depart-delay, and reports no event for that.
        queued_ids = set(self._sumo.simulation.getPendingVehicles())
        for vehicle in list(self.pending.values()):
            # If SUMO's begin is not a multiple of the step length, a new vehicle is not queued until its second step.
            if vehicle.id not in queued_ids and vehicle.id not in self._sumo.vehicle.getLoadedIDList():
                self._remove_vehicle(vehicle, "not_inserted")

    def _start_trip(self, vehicle: TrackedVehicle) -> None:
        vehicle.times.append(self._simulation.last_step_time)
        self.running[vehicle.id] = vehicle
        self._update_arrival_zone(vehicle)
        if self._uses_subscriptions and vehicle.id not in self._sumo.simulation.getArrivedIDList():
            self._sumo.vehicle.subscribe(vehicle.id, SUBSCRIBED_VARIABLES)

    def _update_running_vehicles(self) -> None:
        vehicles = self._sumo.vehicle
        for vehicle_id in self._simulation.teleported_vehicle_ids:
            if vehicle_id in self.running:
                self._handle_teleport(self.running[vehicle_id])
        arrived_ids = self._sumo.simulation.getArrivedIDList()
        subscriptions = vehicles.getAllSubscriptionResults() if self._uses_subscriptions else {}
        for vehicle_id, vehicle in list(self.running.items()):
            if vehicle_id in arrived_ids:
                self._handle_vehicle_exit(vehicle)
                continue
            values = subscriptions.get(vehicle_id)
            try:
                if values:
                    road_id, sumo_index, route_id, waiting_time = (values[key] for key in SUBSCRIBED_VARIABLES)
                else:
                    road_id = vehicles.getRoadID(vehicle_id)
                    sumo_index = vehicles.getRouteIndex(vehicle_id)
                    route_id = vehicles.getRouteID(vehicle_id)
                    waiting_time = vehicles.getWaitingTime(vehicle_id)
            except self._command_error:
                self._end_trip(vehicle, vehicle.failure or "removed")
                continue
            vehicle.waiting_time = waiting_time
            if route_id != vehicle.route_id:
                self._read_route(vehicle, route_id)
            self._update_position(vehicle, road_id, sumo_index)

    def _read_route(self, vehicle: TrackedVehicle, route_id: str, *, is_requested: bool = False) -> None:
        vehicle.route_id = route_id
        sumo_route = [self._network.index[edge_id] for edge_id in self._sumo.vehicle.getRoute(vehicle.id)]
        vehicle.update_route(sumo_route, is_requested=is_requested)
        self._update_arrival_zone(vehicle)

    def _update_position(self, vehicle: TrackedVehicle, road_id: str, sumo_index: int) -> None:
        # On a junction, SUMO's route index still refers to the preceding edge.
        vehicle.is_on_junction = road_id.startswith(":")
        exited_edge_count = vehicle.index_offset + sumo_index + vehicle.is_on_junction
        if exited_edge_count >= len(vehicle.times):
            self._report_exits(vehicle, exited_edge_count)
        if vehicle.waiting_time >= vehicle.next_bound_waiting_time:  # without teleports, the wait may never end
            vehicle.next_bound_waiting_time *= 2
            self._report_bound(vehicle)
        if vehicle.is_teleporting and road_id:
            vehicle.is_teleporting = False
            vehicle.first_feedback_index = exited_edge_count + 1
        is_in_arrival_zone = exited_edge_count >= vehicle.arrival_zone_index and bool(road_id)
        vehicle.is_about_to_arrive = is_in_arrival_zone and self._can_arrive_in_one_step(vehicle)

    def _handle_teleport(self, vehicle: TrackedVehicle) -> None:
        self._report_bound(vehicle, is_teleported=vehicle.waiting_time > 0)  # a moving vehicle has collided
        vehicle.mark_stuck(self._simulation.last_step_time)
        vehicle.failure = "teleported"
        vehicle.is_teleporting = True

    def _handle_vehicle_exit(self, vehicle: TrackedVehicle) -> None:
        """SUMO also lists removed vehicles as arrived, so the last observed position decides the status."""
        if not vehicle.is_about_to_arrive or vehicle.is_teleporting:
            self._report_bound(vehicle, is_teleported=vehicle.waiting_time > 0)  # as under time-to-teleport.remove
            self._end_trip(vehicle, vehicle.failure or "removed")
            return
        self._report_exits(vehicle, len(vehicle.route))
        status: Status = "arrived" if vehicle.route[-1] == vehicle.trip.destination else "diverted"
        self._end_trip(vehicle, vehicle.failure or status)

    def _update_arrival_zone(self, vehicle: TrackedVehicle) -> None:
        remaining_distances = np.cumsum(self._lengths[vehicle.route[:0:-1]])  # after each edge, in reverse order
        edge_count = int((remaining_distances < MAX_SPEED * self._simulation.step_length).sum())
        vehicle.arrival_zone_index = len(vehicle.route) - 1 - edge_count

    def _can_arrive_in_one_step(self, vehicle: TrackedVehicle) -> bool:
        if self._is_mesoscopic:  # its vehicles have no exact position
            return True
        vehicles = self._sumo.vehicle
        last_edge = vehicle.route[-1]
        step_length = self._simulation.step_length
        end_position = self._lengths[last_edge] - 0.01
        distance = vehicles.getDrivingDistance(vehicle.id, self._network.edge_ids[last_edge], end_position)
        return distance <= (vehicles.getSpeed(vehicle.id) + MAX_ACCELERATION * step_length) * step_length + 0.2

    def _report_bound(self, vehicle: TrackedVehicle, *, is_teleported: bool = False) -> None:
        feedback = self._bounds.create_feedback(vehicle, self._simulation.last_step_time, is_teleported=is_teleported)
        if feedback:
            self._events.append(feedback)

    def _report_exits(self, vehicle: TrackedVehicle, exited_edge_count: int) -> None:
        feedback = vehicle.record_exits(exited_edge_count, self._simulation.last_step_time)
        if feedback:
            self._bounds.add_feedback(feedback)
            self._events.append(feedback)

    def _remove_vehicle(self, vehicle: TrackedVehicle, status: Status) -> None:
        with suppress(self._command_error):  # it may already have been removed
            if self._uses_subscriptions and vehicle.times:
                self._sumo.vehicle.unsubscribe(vehicle.id)
            self._sumo.vehicle.remove(vehicle.id)
        self._end_trip(vehicle, status)

    def _end_trip(self, vehicle: TrackedVehicle, status: Status) -> None:
        del (self.running if vehicle.times else self.pending)[vehicle.id]
        self._events.append(vehicle.end_trip(status, self._day, self._simulation.last_step_time))
