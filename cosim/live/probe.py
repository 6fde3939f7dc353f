"""Probes: the vehicles that cosim adds to a simulation."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from cosim.core.events import RouteChosen, Trip
from cosim.core.timetable import Timetable
from cosim.core.world import RouteRequest
from cosim.live.vehicle import TrackedVehicle
from cosim.live.world import LiveWorld
from cosim.sumo.launch import get_exception_types

type Color = tuple[int, int, int]

TIME_TOLERANCE = 1e-6  # seconds


class ProbeInserter:
    """Adds a vehicle to SUMO for each trip, and passes it to the tracker.

    Args:
        world: The world that the probes drive in.
        prefix: The prefix of the ids of all added vehicles, routes and types.
        vtype: The id of the vehicle type that the probes copy.
        colors: The RGB color of each learner's probes, by learner name.
        may_delegate: Whether any agent may delegate its probes to SUMO's router.
    """

    def __init__(
        self, world: LiveWorld, *, prefix: str, vtype: str, colors: Mapping[str, Color], may_delegate: bool = False
    ) -> None:
        self.world = world
        self._sumo = world.simulation.sumo
        self._prefix = prefix
        self._vtype = vtype
        self._colors = colors
        self._command_error = get_exception_types(self._sumo)[0]
        self._type_ids: set[str] = set()
        if may_delegate:
            world.router.start_adaptation(vtype, f"{prefix}query")

    def insert_probe(self, trip: Trip, chosen: RouteChosen) -> None:
        """Add a probe that departs now. This is the `apply_route` of a request for a new vehicle.

        Args:
            trip: The request.
            chosen: The probe's route.
        """
        world = self.world
        probe_id = f"{self._prefix}{trip.learner}.{trip.number}"
        probe = TrackedVehicle(probe_id, trip, chosen.route.tolist(), probe_id, chosen.delegated, is_probe=True)
        type_id = self._get_type_id(chosen.delegated)
        try:
            self._sumo.route.add(probe_id, [world.network.edge_ids[edge] for edge in probe.route])
            self._sumo.vehicle.add(probe_id, probe_id, type_id, departLane="best", departSpeed="max")
        except self._command_error:  # the first edge is closed
            world.tracker.reject_vehicle(probe)
            return
        self._sumo.vehicle.setColor(probe_id, (*self._colors[trip.learner], 255))
        world.tracker.track_vehicle(probe)
        if chosen.delegated:
            world.reroute_vehicle(probe)

    def _get_type_id(self, is_delegated: bool) -> str:
        """Create the probes' own type on first use, since the scenario may give any other a rerouting device."""
        type_id = f"{self._prefix}{'routed' if is_delegated else 'probe'}"
        if type_id not in self._type_ids:
            self._type_ids.add(type_id)
            self._sumo.vehicletype.copy(self._vtype, type_id)
            if is_delegated:
                self.world.router.configure_type(type_id)
            else:
                self._sumo.vehicletype.setParameter(type_id, "has.rerouting.device", "false")
        return type_id


class ProbeSource:
    """The request source of a timetable.

    Args:
        inserter: Adds the probes.
        timetable: The job's learners and requests.
        rounds: The number and the departure time of each round, in time order.
    """

    def __init__(self, inserter: ProbeInserter, timetable: Timetable, rounds: Iterable[tuple[int, float]]) -> None:
        self._inserter = inserter
        self._timetable = timetable
        self._rounds = deque(rounds)

    def poll_requests(self) -> Iterator[RouteRequest]:
        """Return the requests of the rounds whose departure time has been reached."""
        now = self._inserter.world.simulation.now
        while self._rounds and self._rounds[0][1] - TIME_TOLERANCE <= now:
            round_number, time = self._rounds.popleft()
            departures = [time] * len(self._timetable.job.pairs)
            yield from self._timetable.generate_requests(round_number, departures, self._inserter.insert_probe)

    def is_exhausted(self) -> bool:
        """Return whether all rounds have departed."""
        return not self._rounds
