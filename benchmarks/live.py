"""Measure a live run against a plain TraCI script on the town, and against SUMO alone on Luxembourg.

usage: python benchmarks/live.py [town|luxembourg ...]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

lazy import networkx as nx
lazy import numpy as np
lazy import sumolib
lazy import traci

from common import (
    COSIM_COMMAND,
    LUXEMBOURG_CONFIG,
    LUXEMBOURG_DAY,
    LUXEMBOURG_PAIRS,
    format_options,
    measure_command,
    measure_interleaved,
    print_header,
    print_row,
)
lazy import cosim
lazy from cosim.scenario.resolve import open_scenario
lazy from cosim.sumo.binaries import get_sumo_home

AGENT = "ts:informed=true"
# Luxembourg runs from 07:20 to 08:00, and starts with empty roads.
BEGIN = 26_400
END = 28_800
TOWN_OPTIONS = {"begin": 25_200, "end": 32_400, "every": 60, "trips": 110, "pairs": 4}


def _report_luxembourg(directory: Path) -> None:
    sumo_command = [get_sumo_home() / "bin" / "sumo", "-c", LUXEMBOURG_CONFIG, "-b", BEGIN, "-e", END]
    sumo_command += ["--seed", 1, "--no-step-log", "--no-warnings"]
    vehroute_options = ["--vehroute-output", directory / "v.xml", "--vehroute-output.exit-times"]
    options = {"begin": BEGIN, "end": END, "warmup": 0, "every": 50, "trips": 36, "pairs": LUXEMBOURG_PAIRS}
    live_command = [*COSIM_COMMAND, "live", LUXEMBOURG_CONFIG, "--agent", AGENT, *format_options(options)]
    warmup_options = {"recording": LUXEMBOURG_DAY, "trips": 1, "out": directory / "warmup"}
    measure_command(*COSIM_COMMAND, "replay", LUXEMBOURG_CONFIG, *format_options(warmup_options))
    cases = [
        ("Luxembourg, scored against its own traffic; SUMO writing vehroutes", [], vehroute_options),
        ("Luxembourg, scored against a recording; SUMO alone", ["--recording", LUXEMBOURG_DAY], []),
    ]
    for index, (label, live_options, sumo_options) in enumerate(cases):
        output_directory = directory / f"luxembourg{index}"
        sumo_seconds, live_seconds = measure_interleaved(
            [*sumo_command, *sumo_options], [*live_command, *live_options, "--out", output_directory, "--", "--seed", 1]
        )
        trips = cosim.load(output_directory)
        probe_count = trips.travel_time.fillna(END - trips.depart).sum() / (END - BEGIN)
        ratio = f"{live_seconds / sumo_seconds:.3f} times as long, with {probe_count:.0f} probes on the road on average"
        print_row(label, f"{live_seconds:.1f} s", f"{sumo_seconds:.1f} s", ratio)


def _run_baseline(config: Path, pairs_file: Path) -> None:
    """Run Thompson sampling in the style of SUMO's tutorials: a socket, one query per probe and step, and networkx."""
    edges = sumolib.net.readNet(str(config.with_name("town.net.xml"))).getEdges()
    graph = nx.DiGraph(
        (edge.getID(), successor.getID()) for edge in edges for successor in edge.getAllowedOutgoing("passenger")
    )
    pairs = json.loads(pairs_file.read_text())
    rng = np.random.default_rng(0)
    probes = {}
    # For each pair and edge: the count and the sum of the observed times.
    statistics_by_pair = [{edge.getID(): [1, edge.getLength() / edge.getSpeed()] for edge in edges} for _ in pairs]
    now = TOWN_OPTIONS["begin"]
    departures = range(now, now + TOWN_OPTIONS["every"] * TOWN_OPTIONS["trips"], TOWN_OPTIONS["every"])
    traci.start([str(get_sumo_home() / "bin" / "sumo"), "-c", str(config), "-b", str(now), "--no-step-log"])
    while now <= departures[-1] or probes:
        if now in departures:
            for index, (pair, statistics) in enumerate(zip(pairs, statistics_by_pair, strict=True)):
                costs = {
                    edge: max(rng.normal(total / count, 5 / count**0.5), 0.01)
                    for edge, (count, total) in statistics.items()
                }
                vehicle = f"probe{index}.{now}"
                route = nx.shortest_path(graph, *pair, weight=lambda _, target, __, costs=costs: costs[target])
                traci.route.add(vehicle, route)
                traci.vehicle.add(vehicle, vehicle, departSpeed="max")
                probes[vehicle] = statistics, None, now
        traci.simulationStep()
        now += 1
        for vehicle in traci.simulation.getArrivedIDList():
            probes.pop(vehicle, None)
        for vehicle, (statistics, previous_edge, entry_time) in probes.items():
            edge = traci.vehicle.getRoadID(vehicle)
            if edge != previous_edge and edge in statistics:
                if previous_edge:
                    statistics[previous_edge][0] += 1
                    statistics[previous_edge][1] += now - entry_time
                probes[vehicle] = statistics, edge, now
    traci.close()


def _report_town(directory: Path) -> None:
    command = [*COSIM_COMMAND, "live", "town", *format_options(TOWN_OPTIONS), "--warmup", 0, "--agent", AGENT]
    measure_command(*command, "--out", directory / "first")  # generates the town and compiles the kernels
    live = measure_command(*command, "--out", directory / "town")
    pairs = cosim.load(directory / "town").groupby("pair")[["origin", "destination"]].first()
    pairs_file = directory / "pairs.json"
    pairs_file.write_text(pairs.to_json(orient="values"))
    baseline = measure_command(sys.executable, __file__, "--baseline", open_scenario("town").config, pairs_file)
    ratio = f"{baseline.seconds / live.seconds:.1f} times as fast"
    print_row("`town`, 440 trips; a plain TraCI script", f"{live.seconds:.1f} s", f"{baseline.seconds:.1f} s", ratio)


def main() -> None:
    """Run the parts that the command line selects, or both."""
    parts = {"town": _report_town, "luxembourg": _report_luxembourg}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--baseline", nargs=2, type=Path, metavar=("CONFIG", "PAIRS"), help="run only the plain script")
    arguments = parser.parse_args()
    if arguments.baseline:
        _run_baseline(*arguments.baseline)
        return
    print_header("Live run; baseline", "cosim", "Baseline", "Ratio")
    with tempfile.TemporaryDirectory() as directory:
        for name in arguments.parts or parts:
            parts[name](Path(directory))


if __name__ == "__main__":
    main()
