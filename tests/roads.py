"""Builders of small SUMO scenarios, and readers of SUMO's own output for expected values."""

import socket
import subprocess
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import sumolib

import cosim
from cosim.sumo import binaries

# A network with two routes from `in` to `out`. Edge `c` takes less than one simulation step.
NODES = {"0": (0, 0), "1": (150, 0), "2": (300, 0), "3": (500, 0), "4": (518, 0), "5": (700, 0), "6": (410, 200)}
EDGES = {"in": "01", "a": "12", "b": "23", "c": "34", "out": "45", "up": "26", "down": "64"}
SHORT_ROUTE = ["in", "a", "b", "c", "out"]
LONG_ROUTE = ["in", "a", "up", "down", "out"]
PAIR = {"origin": "in", "destination": "out"}


def write_fork_scenario(directory, routes="", additional="", **options):
    """Write a scenario on the two-route network.

    Args:
        directory: The scenario's directory. It is created if necessary.
        routes: The XML elements of the route file.
        additional: The XML elements of the additional file.
        **options: SUMO options, with underscores for hyphens.

    Returns:
        The path of the config.
    """
    directory = Path(directory)
    directory.mkdir(exist_ok=True)
    nodes = "".join(f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in NODES.items())
    edges = "".join(f'<edge id="{name}" from="{start}" to="{end}" speed="15"/>' for name, (start, end) in EDGES.items())
    (directory / "n.nod.xml").write_text(f"<nodes>{nodes}</nodes>")
    (directory / "n.edg.xml").write_text(f"<edges>{edges}</edges>")
    binaries.run_program(
        "netconvert", ["-n", directory / "n.nod.xml", "-e", directory / "n.edg.xml", "-o", directory / "n.net.xml"]
    )
    return write_config(directory, "n.net.xml", routes, additional, **options)


def write_config(directory, network_file, routes="", additional="", **options):
    """Write a config, a route file and an additional file for an existing network.

    Args:
        directory: An existing directory.
        network_file: The network's path, absolute or relative to `directory`.
        routes: The XML elements of the route file.
        additional: The XML elements of the additional file.
        **options: SUMO options, with underscores for hyphens.

    Returns:
        The path of the config.
    """
    (directory / "r.rou.xml").write_text(f"<routes>{routes}</routes>")
    (directory / "a.add.xml").write_text(f"<additional>{additional}</additional>")
    options = {"net_file": network_file, "route_files": "r.rou.xml", "additional_files": "a.add.xml"} | options
    elements = "".join(f'<{name.replace("_", "-")} value="{value}"/>' for name, value in options.items())
    (directory / "s.sumocfg").write_text(f"<configuration>{elements}</configuration>", "utf-8")
    return directory / "s.sumocfg"


def format_flow(end=600, period=10, begin=0):
    """Return the XML of a flow from `in` to `out`.

    Args:
        end: The end of its departures, in seconds.
        period: The seconds between departures.
        begin: Its first departure, in seconds.
    """
    return f'<flow id="f" from="in" to="out" begin="{begin}" end="{end}" period="{period}"/>'


def format_parked_vehicle(edge, position, duration, depart=0):
    """Return the XML of a vehicle that stops on an edge and blocks it.

    Args:
        edge: The edge's id.
        position: The position on the edge, in meters.
        seconds: The duration of the stop.
        depart: The vehicle's departure, in seconds.
    """
    return (
        f'<vehicle id="parked" depart="{depart}" departPos="{position}"><route edges="{edge}"/>'
        f'<stop lane="{edge}_0" endPos="{position}" duration="{duration}"/></vehicle>'
    )


def format_random_trips(network_file, count, begin, end):
    """Return the XML of seeded random trips between connected edges, sorted by departure.

    Args:
        network_file: The network's path.
        count: The number of trips.
        begin: The earliest departure, in seconds.
        end: The latest departure, in seconds.
    """
    network = cosim.Network.read(network_file)
    rng = np.random.default_rng(0)
    trips = []
    for index, depart in enumerate(np.sort(rng.uniform(begin, end, count)).round()):
        origin = rng.integers(len(network))
        destination = rng.choice(np.flatnonzero(network.reachable(origin)))
        endpoints = f'from="{network.edge_ids[origin]}" to="{network.edge_ids[destination]}"'
        trips.append(f'<trip id="{index}" depart="{depart}" {endpoints}/>')
    return "".join(trips)


def read_edge_times(vehroutes):
    """Read SUMO's vehroute output.

    Args:
        vehroutes: The path of a vehroute file with exit times.

    Returns:
        By vehicle id: its departure, its edge ids and its time on each edge.
    """
    vehicles = {}
    for vehicle in ElementTree.parse(vehroutes).iter("vehicle"):
        route = vehicle.find(".//route[@exitTimes]")
        times = [sumolib.miscutils.parseTime(time) for time in (vehicle.get("depart"), *route.get("exitTimes").split())]
        edge_times = [round(exit_time - entry_time, 3) for entry_time, exit_time in pairwise(times)]
        vehicles[vehicle.get("id")] = times[0], route.get("edges").split(), edge_times
    return vehicles


def assert_matches_vehroutes(trips, vehroutes):
    """Assert that each trip's departure, route and edge times equal those in SUMO's vehroute output.

    Args:
        trips: A run's trip table.
        vehroutes: The path of the run's vehroute file.
    """
    expected = read_edge_times(vehroutes)
    for trip in trips.itertuples():
        assert (trip.depart, trip.route, trip.edge_times) == expected[trip.vehicle]


@contextmanager
def start_sumo_server(config, *options):
    """Start a SUMO that waits for TraCI clients, and kill it when the block exits.

    Args:
        config: The path of the scenario's config.
        *options: Further command-line arguments for SUMO.

    Yields:
        SUMO's port and its process.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    arguments = ["-c", config, "--remote-port", str(port), "--no-step-log", *map(str, options)]
    with binaries.start_program("sumo", arguments, stdout=subprocess.DEVNULL) as process:
        try:
            yield port, process
        finally:
            process.kill()


class FeedbackCollector(cosim.Agent):
    """Agent that drives the free-flow route and appends all feedback to a list on its class."""

    feedback_log = None

    def costs(self, trip):
        return self.network.free_flow

    def observe(self, feedback):
        self.feedback_log.append(feedback)


def create_feedback_collector():
    """Return a subclass of the feedback-collecting agent with an empty list of its own."""
    return type("FeedbackCollector", (FeedbackCollector,), {"feedback_log": []})


def get_observed_edges(agent, config):
    """List the edges of all feedback that an agent class has collected.

    Args:
        agent: The feedback-collecting agent class.
        config: The path of a config on the two-route network.

    Returns:
        The edge ids, in the order of observation.
    """
    network = cosim.Network.read(config.with_name("n.net.xml"))
    return [network.edge_ids[edge] for feedback in agent.feedback_log for edge in feedback.edges]
