"""SUMO's router for delegated probes. Its weights include signal waits, and apply to no other vehicle."""

from contextlib import suppress

import numpy as np
from traci import constants

from cosim.network.graph import Network
from cosim.sumo.launch import Sumo, get_exception_types

REROUTING_PERIOD = 60  # seconds


class Router:
    """Gives each probe its own edge weights, since `--weights.tls-penalty` would also reroute the background.

    Args:
        sumo: libsumo or a TraCI connection.
        network: The simulation's network.
    """

    def __init__(self, sumo: Sumo, network: Network) -> None:
        self._sumo = sumo
        self._network = network
        self._command_error = get_exception_types(sumo)[0]
        # Mesoscopic vehicles have no weights of their own; that model has its own signal penalty.
        self._is_mesoscopic = sumo.simulation.getOption("mesosim") == "true"
        signal_waits = network.feature("signal_wait")
        # Weights loaded from files take precedence over the current ones, unless the vehicle overrides them.
        has_weight_files = bool(sumo.simulation.getOption("weight-files"))
        edges = range(len(network)) if has_weight_files else np.flatnonzero(signal_waits).tolist()
        self._minimum_times = {
            network.edge_ids[edge]: float(network.free_flow[edge] + signal_waits[edge]) for edge in edges
        }
        self._weights: dict[str, float] = {}
        self._weights_time: float | None = None

    def configure_type(self, vtype: str) -> None:
        """Give a vehicle type a rerouting device that leaves the planning to `reroute_vehicle`.

        Args:
            vtype: The id of the delegated probes' type.
        """
        period = REROUTING_PERIOD if self._is_mesoscopic else 0
        self._sumo.vehicletype.setParameter(vtype, "has.rerouting.device", "true")
        self._sumo.vehicletype.setParameter(vtype, "device.rerouting.period", str(period))
        self._sumo.vehicletype.setParameter(vtype, "device.rerouting.pre-period", str(period))

    def start_adaptation(self, vtype: str, query_type: str) -> None:
        """Make SUMO average edge speeds from now on, which it otherwise does only from its first rerouting device.

        Args:
            vtype: The id of the probes' type.
            query_type: An unused type id, for the temporary vehicle of a route query.
        """
        if float(self._sumo.simulation.getOption("device.rerouting.probability")) > 0:
            return  # the background starts it, and a query would advance the random stream that assigns devices
        self._sumo.vehicletype.copy(vtype, query_type)
        self._sumo.vehicletype.setSpeedDeviation(query_type, 0.0)  # so that the query draws no speed factor
        edge = self._network.edge_ids[0]
        with suppress(self._command_error):  # the edge may be closed
            self._sumo.simulation.findRoute(edge, edge, query_type, routingMode=constants.ROUTING_MODE_AGGREGATED)

    def reroute_vehicle(self, vehicle_id: str, time: float) -> None:
        """Plan a route. An edge costs its averaged travel time, and at least free flow plus its signal's mean wait.

        Args:
            vehicle_id: The id of a delegated probe.
            time: The simulation time, in seconds.
        """
        vehicles = self._sumo.vehicle
        with suppress(self._command_error):  # every route is closed, or another client has removed the vehicle
            if self._is_mesoscopic:
                vehicles.rerouteTraveltime(vehicle_id)
                return
            if time != self._weights_time:
                self._weights = {
                    edge: max(minimum, float(vehicles.getParameter(vehicle_id, f"device.rerouting.edge:{edge}")))
                    for edge, minimum in self._minimum_times.items()
                }
                self._weights_time = time
            for edge, weight in self._weights.items():
                vehicles.setAdaptedTraveltime(vehicle_id, edge, weight)
            vehicles.setRoutingMode(vehicle_id, constants.ROUTING_MODE_AGGREGATED_CUSTOM)
            vehicles.rerouteTraveltime(vehicle_id, False)
