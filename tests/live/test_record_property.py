"""Random scenarios, with each recorded row checked against SUMO's floating car data (FCD)."""

from collections import defaultdict
from itertools import groupby, pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sumolib.miscutils import parseTime

import cosim
from cosim.sumo import binaries
from cosim.sumo.vehroutes import EDGE_REASONS, VEHICLE_REASONS
from roads import write_config

END = 400
RING = [f"r{i}" for i in range(6)]  # `x` and `y` bypass r2 and r3. No edge can be crossed within one step.
TYPES = '<vType id="car"/><vType id="taxi" vClass="taxi"/><vType id="bike" vClass="bicycle"/>'


@pytest.fixture(scope="module")
def ring_network(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ring")
    positions = [(0, 0), (90, 0), (230, 60), (260, 230), (140, 300), (-40, 170), (380, 260)]
    nodes = "".join(f'<node id="{i}" x="{x}" y="{y}"/>' for i, (x, y) in enumerate(positions))
    ends = {edge: (i, (i + 1) % 6) for i, edge in enumerate(RING)} | {"x": (2, 6), "y": (6, 4)}
    edges = "".join(f'<edge id="{edge}" from="{a}" to="{b}" speed="14"/>' for edge, (a, b) in ends.items())
    (directory / "nodes.xml").write_text(f"<nodes>{nodes}</nodes>")
    (directory / "edges.xml").write_text(f"<edges>{edges}</edges>")
    net = directory / "ring.net.xml"
    binaries.run_program("netconvert", ["-n", directory / "nodes.xml", "-e", directory / "edges.xml", "-o", net])
    return net


def generate_vehicle(rng, number):
    first = rng.integers(6)
    edges = [RING[(first + i) % 6] for i in range(rng.integers(5, 10))]  # the longer ones loop
    attributes = f'id="v{number}" depart="{12 * number}" type="{rng.choice(["car"] * 6 + ["taxi", "bike"])}"'
    route = f'<route edges="{" ".join(edges)}"/>'
    stop = f'<stop edge="{edges[2]}" endPos="50" duration="15"'
    feature = rng.integers(12)
    attributes += {0: ' departEdge="2"', 1: ' arrivalEdge="2"', 2: ' departEdge="random"'}.get(feature, "")
    children = {
        3: f"{route}{stop}/>",
        4: f'{route}{stop} parking="true"/>',
        5: f'<route edges="{" ".join(edges[:3] + edges[4:] + [RING[(first + len(edges)) % 6]])}"/>{stop} jump="5"/>',
        6: f"<routeDistribution>{route}</routeDistribution>",
        7: f'<route edges="{" ".join(RING)}" repeat="1"/>',
    }
    return f"<vehicle {attributes}>{children.get(feature, route)}</vehicle>"


def generate_scenario(rng, directory, net):
    """Return a config, and the time from which it simulates."""
    routes = "".join(generate_vehicle(rng, number) for number in range(30))
    additional = TYPES + f'<route id="lap" edges="{" ".join(RING)}"/><route id="bypass" edges="r1 x y r4 r5 r0"/>'
    interval = '<interval begin="100" end="200">{}</interval>'
    extras = [
        f'<calibrator id="k" edge="r3" pos="5"><flow begin="50" end="300" vehsPerHour="{rng.choice([60, 500])}" '
        'speed="14" route="lap" type="car"/></calibrator>',
        f'<rerouter id="a" edges="r1">{interval.format('<routeProbReroute id="bypass"/>')}</rerouter>',
        '<vehicle id="blocker" type="car" depart="90"><route edges="r5"/><stop edge="r5" duration="900"/></vehicle>',
    ]
    additional += "".join(extra for extra in extras if rng.random() < 0.5)
    options = {"end": END, "time_to_teleport": rng.choice([-1, 25]), "step_length": rng.choice([1, 1, 0.5, 0.125])}
    flags = ["dua", "intended-depart", "sorted", "internal", "last-route"]
    optional = {f"vehroute-output.{flag}": "true" for flag in flags} | {
        "human-readable-time": "true",
        "time-to-teleport.remove": "true",
        "device.vehroute.probability": 0.5,
        "device.rerouting.probability": 0.5,
        "max-depart-delay": 5,
        "precision": 0,
    }
    options |= {name: value for name, value in optional.items() if rng.random() < 0.3}
    config = write_config(directory, net, routes, additional, **options)
    if rng.random() < 0.6:
        return config, 0
    options.pop("device.vehroute.probability", None)  # a state would keep vehicles without the device
    write_config(directory, net, routes, additional, **options)
    save_arguments = ["--save-state.times", "80", "--save-state.files", directory / "state.xml", "--end", "81"]
    save_arguments += ["--human-readable-time", "false"]  # SUMO cannot load such stops
    if rng.random() < 0.5:  # the state then holds the exit times so far
        save_arguments += ["--vehroute-output", directory / "before.xml", "--vehroute-output.exit-times"]
        save_arguments += ["--vehroute-output.internal", "false", "--vehroute-output.last-route", "false"]
    binaries.run_program("sumo", ["-c", config, *save_arguments])
    return write_config(directory, net, routes, additional, load_state="state.xml", **options), 80


def read_visits(fcd, step_length):
    """Return each car's visits as (edge, entered, left). A junction belongs to the edge after it."""
    samples = defaultdict(list)
    for timestep in ElementTree.parse(fcd).iter("timestep"):
        for vehicle in timestep.iter("vehicle"):
            if vehicle.get("type") != "bike":
                samples[vehicle.get("id")].append((parseTime(timestep.get("time")), vehicle.get("lane")[:-2]))
    visits = {}
    for vehicle, track in samples.items():
        entered = track[0][0]
        visits[vehicle] = []
        for edge, group in groupby(track, key=lambda sample: sample[1]):
            left = list(group)[-1][0] + step_length
            if edge and not edge.startswith(":"):
                visits[vehicle].append((edge, entered, left))
                entered = left
        if edge.startswith(":"):
            visits[vehicle].append((None, entered, left))
    return visits


def assert_rows_match(recorded, visits, start_time):
    """Check every row, and return those that are not lower bounds."""
    complete = set()
    entries = defaultdict(list)
    for track in visits.values():
        for (_, _, entered), (edge, _, left) in pairwise(track):
            entries[round(entered, 3)].append((edge, left))
        # A calibrator can remove a car as it enters an edge, so FCD may not show the next edge of its last visit.
        for (edge, entered, left), (next_edge, _, _) in pairwise([*track, (None, 0, 0)]):
            complete.add((edge, round(entered, 3), round(left - entered, 3), next_edge))
    rows = set()
    for row in pd.read_parquet(recorded).query("entered >= @start_time").itertuples():
        if row.censored:
            assert any(
                edge in (row.edge, None) and left >= row.entered + row.travel_time - 1e-6
                for edge, left in entries[row.entered]
            ), row
        else:
            key = row.edge, row.entered, row.travel_time
            assert (*key, row.next_edge) in complete or (*key, None) in complete, row
            rows.add(key)
    counts = defaultdict(int, recorded.counts)
    assert counts["vehicles"] == counts["vehicles used"] + sum(counts[reason] for reason in VEHICLE_REASONS)
    assert counts["edges driven"] == len(pd.read_parquet(recorded)) + sum(counts[reason] for reason in EDGE_REASONS)
    return rows


@pytest.mark.parametrize("seed", range(16))
def test_every_row_agrees_with_floating_car_data(tmp_path, ring_network, seed):
    config, start_time = generate_scenario(np.random.default_rng(seed), tmp_path, ring_network)
    step_length = float(ElementTree.parse(config).find("step-length").get("value"))
    outputs = ["--fcd-output", "fcd.xml", "--vehroute-output", "v.xml", "--statistic-output", "statistics.xml"]
    outputs += ["--vehroute-output.write-unfinished"]
    recorded = cosim.record(config, out="day.parquet", sumo_options=outputs)
    visits = read_visits(tmp_path / "fcd.xml", step_length)
    rows = assert_rows_match(recorded, visits, start_time)

    # No row is lost: a car that has no stop, in a run without teleports, has a row for each edge between two others.
    statistics = ElementTree.parse(tmp_path / "statistics.xml")
    stopping = {v.get("id") for v in ElementTree.parse(tmp_path / "r.rou.xml").iterfind("vehicle[stop]")}
    assert not recorded.counts.get("not aligned") and not recorded.counts.get("missing from the output")
    assert len(rows) > 5
    if statistics.find("teleports").get("total") == "0":
        for vehicle in visits.keys() - stopping:
            for edge, entered, left in visits[vehicle][1:-2]:
                assert (edge, round(entered, 3), round(left - entered, 3)) in rows, vehicle
    if not start_time:
        inserted_count = recorded.counts["vehicles"] - recorded.counts["never inserted"]
        assert inserted_count == int(statistics.find("vehicles").get("inserted"))

    # The file alone yields fewer rows, but those must be correct too.
    assert_rows_match(cosim.record(config, vehroutes="v.xml", out="from-file.parquet"), visits, start_time)
