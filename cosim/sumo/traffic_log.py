"""Per-vehicle facts that SUMO's vehroute output omits, queried from a running simulation."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from cosim.sumo.launch import Sumo, get_exception_types

# SUMO gives these classes the same default length, acceleration and speed. They differ only in lane permissions.
CAR_CLASSES = frozenset({"passenger", "private", "vip", "hov", "taxi", "evehicle"})


class Departure(NamedTuple):
    """Where a vehicle was when it first appeared in the simulation."""

    vclass: str
    time: float  # a route replaced at this time or later was still valid when SUMO was asked
    edge: str
    remaining_count: int  # edges from `edge` to the end of the route
    from_state: bool
    on_junction: bool  # past the end of `edge`
    has_vehroute_device: bool  # whether SUMO writes it to the vehroute output


class TrafficLog:
    """Each vehicle's class and first edge.

    Args:
        sumo: A simulation before its first step.
    """

    def __init__(self, sumo: Sumo) -> None:
        self._sumo = sumo
        self.departures: dict[str, Departure] = {}
        self._not_departed = set(sumo.vehicle.getLoadedIDList())
        self._disallowed_classes: dict[str, set[frozenset[str]]] = defaultdict(set)  # by edge: one set for each lane
        for lane in sumo.lane.getIDList():
            if not lane.startswith(":"):
                disallowed = CAR_CLASSES.intersection(sumo.lane.getDisallowed(lane))
                self._disallowed_classes[sumo.lane.getEdgeID(lane)].add(disallowed)
        for vehicle in (*sumo.vehicle.getIDList(), *sumo.vehicle.getTeleportingIDList()):
            self._add_departure(vehicle, from_state=True)

    def update(self) -> None:
        """Add the vehicles that were loaded or inserted in the last step."""
        self._not_departed.update(self._sumo.simulation.getLoadedIDList())
        for vehicle in self._sumo.simulation.getDepartedIDList():
            self._add_departure(vehicle, from_state=False)

    def count_never_inserted(self) -> int:
        """Count the vehicles that SUMO discarded or that still wait to enter. SUMO must still be running.

        Returns:
            The count, without the vehicles whose departure time has not come yet.
        """
        not_due = set(self._sumo.vehicle.getLoadedIDList()) - set(self._sumo.simulation.getPendingVehicles())
        return len(self._not_departed - not_due)

    def find_differing_edges(self, vclass: str, other_vclass: str) -> frozenset[str]:
        """Find the edges with a lane that only one of two car classes may use.

        Args:
            vclass: A member of `CAR_CLASSES`.
            other_vclass: Another member.

        Returns:
            The edge ids.
        """
        return frozenset(
            edge
            for edge, lanes in self._disallowed_classes.items()
            if any((vclass in disallowed) != (other_vclass in disallowed) for disallowed in lanes)
        )

    def _add_departure(self, vehicle: str, from_state: bool) -> None:
        self._not_departed.discard(vehicle)
        vehicles = self._sumo.vehicle
        with suppress(get_exception_types(self._sumo)[0]):  # it was removed in the step of its insertion
            route_index = vehicles.getRouteIndex(vehicle)
            route = vehicles.getRoute(vehicle)
            self.departures[vehicle] = Departure(
                vclass=vehicles.getVehicleClass(vehicle),
                time=self._sumo.simulation.getTime(),
                edge=route[route_index],
                remaining_count=len(route) - route_index,
                from_state=from_state,
                on_junction=from_state and vehicles.getRoadID(vehicle).startswith(":"),
                has_vehroute_device=vehicles.getParameter(vehicle, "has.vehroute.device") == "true",
            )
