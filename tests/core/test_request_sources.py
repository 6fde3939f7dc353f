"""Each new kind of route request needs only a new source. Expected values come from SUMO's vehroute output."""

from collections import deque
from contextlib import contextmanager
from functools import partial
from itertools import product

import libsumo
import pytest
import traci

import cosim
from cosim.analysis.trip_records import TripCollector
from cosim.core.bus import EventBus
from cosim.core.controller import Controller
from cosim.core.events import Feedback, LearnerEnded, LearnerStarted, Trip
from cosim.core.job import Job
from cosim.core.timetable import Timetable
from cosim.core.world import RouteRequest
from cosim.hosting.host import AgentHost
from cosim.hosting.spec import parse_spec
from cosim.io.progress import NULL_PROGRESS
from cosim.live.probe import ProbeInserter, ProbeSource
from cosim.live.world import LiveWorld
from cosim.network.pairs import create_pair
from cosim.sumo.simulation import Simulation
from roads import LONG_ROUTE, SHORT_ROUTE, format_flow, read_edge_times, start_sumo_server, write_fork_scenario

AGENT = "DetourAgent"


class DetourAgent(cosim.Agent):
    """Takes the long route if the request is at time 5 or later."""

    def costs(self, trip):
        costs = self.network.free_flow.copy()
        costs[self.network.index["b"]] += 1000 * (trip.depart >= 5)
        return costs


def create_learner(name):
    return LearnerStarted(learner=name, agent=AGENT, seed=0, pair=None, horizon=10)


def create_request(world, learner, origin_id, apply_route, trip_number=None):
    return RouteRequest(
        learner=learner,
        origin=world.network.index[origin_id],
        destination=world.network.index["out"],
        time=world.simulation.now,
        pair=0,
        round=0,
        apply_route=apply_route,
        trip_number=trip_number,
    )


class ScenarioVehicleSource:
    """Requests a route for a vehicle of the scenario, with a new learner, once it is on `edge_id` ("": loaded)."""

    def __init__(self, world, vehicle_id, edge_id):
        self.world = world
        self.vehicle_id = vehicle_id
        self.edge_id = edge_id
        self.has_requested = False

    def poll_requests(self):
        vehicles = self.world.simulation.sumo.vehicle
        if self.has_requested or self.world.simulation.now < 5 or self.vehicle_id not in vehicles.getLoadedIDList():
            return
        if vehicles.getRoadID(self.vehicle_id) == self.edge_id:
            self.has_requested = True
            apply_route = partial(self.world.tracker.assign_route, self.vehicle_id)
            yield create_request(self.world, create_learner(self.vehicle_id), self.edge_id or "in", apply_route)

    def is_exhausted(self):
        return self.has_requested


class ReplanningSource:
    """Requests a second route for each tracked vehicle that has reached edge `a`."""

    def __init__(self, world, learner):
        self.world = world
        self.learner = learner
        self.replanned_ids = set()

    def poll_requests(self):
        for vehicle in self.world.tracker.running.values():
            if vehicle.id not in self.replanned_ids and self.world.simulation.sumo.vehicle.getRoadID(vehicle.id) == "a":
                self.replanned_ids.add(vehicle.id)
                apply_route = partial(self.world.tracker.assign_route, vehicle.id)
                yield create_request(self.world, self.learner, "a", apply_route, vehicle.trip.number)

    def is_exhausted(self):
        return True


class ClientSource:
    """Serves a queue of client messages: a time, an origin, and whether to insert a vehicle."""

    def __init__(self, inserter, messages):
        self.inserter = inserter
        self.messages = deque(messages)
        self.replies = []

    def poll_requests(self):
        world = self.inserter.world
        while self.messages and self.messages[0][0] <= world.simulation.now:
            _, origin_id, should_drive = self.messages.popleft()
            yield create_request(world, create_learner("service"), origin_id, partial(self.send_reply, should_drive))

    def send_reply(self, should_drive, trip, chosen):
        self.replies.append(get_edge_ids(self.inserter.world, chosen.route))
        if should_drive:
            self.inserter.insert_probe(trip, chosen)

    def is_exhausted(self):
        return not self.messages


@contextmanager
def open_world(config, transport="libsumo", stop=300):
    options = ["--vehroute-output", str(config.with_name("vehroutes.xml")), "--vehroute-output.exit-times"]
    network = cosim.Network.read(config.with_name("n.net.xml"))
    if transport == "libsumo":
        libsumo.start(["sumo", "-c", str(config), "--no-step-log", *options])
        try:
            yield LiveWorld(Simulation(libsumo, NULL_PROGRESS), network, day=0, stop=stop)
        finally:
            libsumo.close()
        return
    with start_sumo_server(config, *options) as (port, process):
        connection = traci.connect(port, host="127.0.0.1", numRetries=600, waitBetweenRetries=0.05)
        yield LiveWorld(Simulation(connection, NULL_PROGRESS), network, day=0, stop=stop)
        connection.close()
        process.wait(60)


def create_inserter(world, learner_name):
    return ProbeInserter(world, prefix="cosim.", vtype="DEFAULT_VEHTYPE", colors={learner_name: (0, 0, 255)})


def run_sources(world, *sources):
    """Run the world, and return its trip records and all published events."""
    collector = TripCollector()
    events = []
    controller = Controller(
        EventBus({AGENT: AgentHost(parse_spec(DetourAgent), world.network)}, [collector, events.append])
    )
    for source in sources:
        world.add_source(source)
    controller.run_world(world)
    controller.end_learners()
    return collector.records, events


def get_edge_ids(world, edges):
    return [world.network.edge_ids[edge] for edge in edges]


def assert_matches_sumo(world, ended, directory):
    expected = read_edge_times(directory / "vehroutes.xml")[ended.vehicle]
    assert ended.status == "arrived"
    assert (ended.depart, get_edge_ids(world, ended.route), ended.edge_times.tolist()) == expected


@pytest.mark.parametrize(("transport", "edge_id"), list(product(["libsumo", "traci"], ["", "in"])))
def test_scenario_vehicle_is_routed_by_a_learner_started_on_demand(tmp_path, transport, edge_id):
    vehicle = f'<vehicle id="own" depart="20"><route edges="{" ".join(SHORT_ROUTE)}"/></vehicle>'
    with open_world(write_fork_scenario(tmp_path, vehicle), transport) as world:
        [record], events = run_sources(world, ScenarioVehicleSource(world, "own", edge_id))
    assert_matches_sumo(world, record.ended, tmp_path)
    assert get_edge_ids(world, record.ended.route) == LONG_ROUTE
    assert [type(event) for event in (*events[:2], events[-1])] == [LearnerStarted, Trip, LearnerEnded]
    observed_edges = [edge for event in events if isinstance(event, Feedback) for edge in event.edges]
    assert get_edge_ids(world, observed_edges) == LONG_ROUTE[1:-1]


def test_scenario_vehicle_is_tracked_from_the_middle_of_its_route(tmp_path):
    with open_world(write_fork_scenario(tmp_path, format_flow(1))) as world:
        [record], _ = run_sources(world, ScenarioVehicleSource(world, "f.0", "a"))
    _, expected_route, expected_times = read_edge_times(tmp_path / "vehroutes.xml")["f.0"]
    assert expected_route == LONG_ROUTE
    assert get_edge_ids(world, record.ended.route) == LONG_ROUTE[1:]
    assert record.ended.edge_times.tolist()[1:] == expected_times[2:]


def test_scenario_vehicle_stays_in_the_simulation_when_the_world_ends(tmp_path):
    with open_world(write_fork_scenario(tmp_path, format_flow(1)), stop=20) as world:
        [record], _ = run_sources(world, ScenarioVehicleSource(world, "f.0", "in"))
        assert libsumo.vehicle.getIDList() == ("f.0",)
    assert record.ended.status == "unfinished"


@pytest.mark.parametrize("transport", ["libsumo", "traci"])
def test_second_request_changes_the_route_of_the_same_trip(tmp_path, transport):
    with open_world(write_fork_scenario(tmp_path), transport) as world:
        timetable = Timetable(Job((AGENT,), (create_pair(world.network, 0, "in", "out"),), 0, 1), [AGENT])
        [learner] = timetable.learners
        probes = ProbeSource(create_inserter(world, learner.learner), timetable, [(0, 0.0)])
        [record], events = run_sources(world, probes, ReplanningSource(world, learner))
    requests = [event for event in events if isinstance(event, Trip)]
    assert [(trip.number, world.network.edge_ids[trip.origin]) for trip in requests] == [(0, "in"), (0, "a")]
    assert get_edge_ids(world, record.chosen.route) == SHORT_ROUTE
    assert get_edge_ids(world, record.ended.route) == LONG_ROUTE
    assert_matches_sumo(world, record.ended, tmp_path)


def test_external_client_receives_routes_with_and_without_a_vehicle(tmp_path):
    with open_world(write_fork_scenario(tmp_path, format_flow(60))) as world:
        client = ClientSource(create_inserter(world, "service"), [(2, "a", False), (33, "in", True)])
        [query, driven], _ = run_sources(world, client)
    assert client.replies == [SHORT_ROUTE[1:], LONG_ROUTE]
    assert query.ended is None
    assert (driven.trip.depart, driven.ended.vehicle) == (33, "cosim.service.1")
    assert_matches_sumo(world, driven.ended, tmp_path)
