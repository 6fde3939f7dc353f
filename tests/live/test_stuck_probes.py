"""Lower bounds from stuck probes, SUMO's router, and origins in queues, in the real simulator."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import cosim
from cosim.sumo import binaries
from roads import (
    LONG_ROUTE,
    PAIR,
    SHORT_ROUTE,
    create_feedback_collector,
    format_flow,
    format_parked_vehicle,
    read_edge_times,
    start_sumo_server,
    write_config,
    write_fork_scenario,
)


def get_bounds(agent, config):
    network = cosim.Network.read(config.with_name("n.net.xml"))
    bounds = [feedback for feedback in agent.feedback_log if feedback.censored.any()]
    return [(network.edge_ids[bound.edges[0]], bound.travel_times[0]) for bound in bounds]


def read_trip_ends(trips):
    with Path(trips.attrs["out"], "events.jsonl").open() as file:
        return [event for event in map(json.loads, file) if event["type"] == "trip_ended"]


def build_signalized_fork(directory, routes, **options):
    """The short route has a signal with a mean wait of 36 s; the long one takes 14 s more and has none."""
    write_fork_scenario(directory)
    files = ["-n", directory / "n.nod.xml", "-e", directory / "n.edg.xml", "-o", directory / "n.net.xml"]
    binaries.run_program("netconvert", [*files, "--tls.set", "3"])
    phases = '<phase duration="15" state="G"/><phase duration="85" state="r"/>'
    program = f'<tlLogic id="3" programID="x" type="static">{phases}</tlLogic>'
    return write_config(directory, "n.net.xml", routes, program, **options)


@pytest.mark.parametrize("remove", ["false", "true"])
def test_wait_that_ends_in_a_teleport_is_a_lower_bound(tmp_path, remove):
    agent = create_feedback_collector()
    config = write_fork_scenario(
        tmp_path, format_parked_vehicle("b", 100, 900), time_to_teleport=100, **{"time_to_teleport.remove": remove}
    )
    trips = cosim.run_live(config, agents=[agent], trips=1, begin=5, **PAIR)
    [(edge, bound)] = get_bounds(agent, config)
    [end] = read_trip_ends(trips)
    assert edge == "b"
    assert 100 < bound < 120
    assert 100 < end["stuck_time"] <= bound
    assert not end["reached_destination"]


@pytest.mark.parametrize(("end", "bound_count"), [(75, 0), (200, 1), (500, 2)])
def test_only_long_unfinished_waits_are_reported(tmp_path, end, bound_count):
    agent = create_feedback_collector()
    config = write_fork_scenario(tmp_path, format_parked_vehicle("b", 100, 900), time_to_teleport=-1, end=end)
    cosim.run_live(config, agents=[agent], trips=1, begin=5, **PAIR)
    bounds = get_bounds(agent, config)
    assert [edge for edge, _ in bounds] == ["b"] * bound_count
    assert all(100 < bound < end for _, bound in bounds)


@pytest.mark.parametrize("time_to_teleport", [-1, 300])
def test_agents_learn_to_avoid_a_blocked_edge(tmp_path, time_to_teleport):
    class Latest(cosim.Agent):
        def setup(self):
            self.times = self.network.free_flow.copy()

        def costs(self, trip):
            return self.times

        def observe(self, feedback):
            self.times[feedback.edges] = feedback.travel_times

    config = write_fork_scenario(
        tmp_path, format_parked_vehicle("b", 100, 9000), time_to_teleport=time_to_teleport, end=3000
    )
    trips = cosim.run_live(config, agents=[Latest, "pooled"], trips=5, begin=5, every=500, isolate=True, **PAIR)
    assert trips[trips.trip == 0].chosen_route.tolist()[0] == SHORT_ROUTE
    assert trips[trips.trip >= 2].route.tolist() == [LONG_ROUTE] * 6


def test_router_includes_signal_waits_without_affecting_the_background(tmp_path):
    routes = '<flow id="f" from="in" to="out" begin="0" end="600" period="50"/>'
    config = build_signalized_fork(tmp_path, routes, **{"device.rerouting.period": 20})
    output = ["--vehroute-output", str(tmp_path / "actual.xml")]
    trips = cosim.run_live(config, agents=["sumo-router"], trips=3, begin=25, every=200, sumo_options=output, **PAIR)
    assert trips.route.tolist() == [LONG_ROUTE] * 3

    def read_routes(path):
        vehicles = [v for v in ElementTree.parse(path).iter("vehicle") if v.get("id") in ("f.0", "f.1", "f.2")]
        return {vehicle.get("id"): vehicle.findall(".//route")[-1].get("edges") for vehicle in vehicles}

    for name, penalty in (("plain", "0"), ("penalized", "1")):
        output = ["--vehroute-output", tmp_path / f"{name}.xml", "--weights.tls-penalty", penalty]
        binaries.run_program("sumo", ["-c", config, *output])
    assert read_routes(tmp_path / "actual.xml") == read_routes(tmp_path / "plain.xml")
    assert read_routes(tmp_path / "actual.xml") != read_routes(tmp_path / "penalized.xml")


def test_starting_weight_adaptation_changes_no_other_vehicle(tmp_path):
    routes = f'<flow id="f" begin="0" end="300" probability="0.2"><route edges="{" ".join(SHORT_ROUTE)}"/></flow>'
    config = write_fork_scenario(tmp_path, routes)
    traffic = []
    for agent in ("free-flow", "sumo-router"):
        output = ["--vehroute-output", str(tmp_path / f"{agent}.xml")]
        cosim.run_live(config, agents=[agent], trips=1, begin=500, sumo_options=output, **PAIR)
        traffic.append({name: times for name, times in read_edge_times(output[1]).items() if name.startswith("f.")})
    assert len(traffic[0]) > 30
    assert traffic[0] == traffic[1]


def test_router_weights_include_recent_congestion(tmp_path):
    config = write_fork_scenario(tmp_path, format_parked_vehicle("b", 100, 380), time_to_teleport=-1, end=900)
    assert cosim.run_live(config, agents=["sumo-router"], trips=1, begin=420, **PAIR).route[0] == LONG_ROUTE


def test_router_includes_signal_waits_in_a_joined_simulation(tmp_path):
    with start_sumo_server(build_signalized_fork(tmp_path, format_flow(1), end=600)) as (port, _):
        trips = cosim.run_live(connect=f"127.0.0.1:{port}", agents=["sumo-router"], trips=1, begin=300, **PAIR)
    assert trips.route[0] == LONG_ROUTE


def test_drawn_origin_moves_out_of_a_standing_queue(tmp_path):
    options = {"agents": ["free-flow"], "trips": 1, "begin": 100}
    free = cosim.run_live(write_fork_scenario(tmp_path / "free", end=600), pairs=2, **options)
    assert "in" in free.origin.tolist()
    blocked = cosim.run_live(
        write_fork_scenario(tmp_path / "blocked", format_parked_vehicle("in", 6, 900), end=600), pairs=2, **options
    )
    assert "in" not in blocked.origin.tolist()
    assert blocked.destination.tolist() == free.destination.tolist()
    assert np.all(blocked.status == "arrived")
