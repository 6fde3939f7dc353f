"""Class speeds, permissions and signal waits, against what SUMO does with the same files."""

from contextlib import contextmanager
from itertools import groupby

import libsumo
import numpy as np
import pytest

import cosim
from cosim.bus.protocol import NetworkChunk, join_network, split_network
from cosim.network.pairs import draw_pairs, read_pairs
from cosim.sumo import binaries
from roads import write_fork_scenario


@contextmanager
def start_sumo(*arguments):
    libsumo.start(["sumo", "--no-warnings", *map(str, arguments)])
    try:
        yield
    finally:
        libsumo.close()


def generate_network(directory, *options):
    binaries.run_program("netgenerate", ["--grid", *options, "-o", directory / "g.net.xml"])
    return directory / "g.net.xml"


def write_additional(directory, content):
    (directory / "x.add.xml").write_text(f"<additional>{content}</additional>")
    return directory / "x.add.xml"


def measure_wait(net, additional, duration=3600):
    """The mean time to the next green on the links from A1B1, over every second of a simulation."""
    with start_sumo("-n", net, "-a", additional):
        controlled = libsumo.trafficlight.getControlledLinks("B1")
        links = [index for index, link in enumerate(controlled) if link[0][0].startswith("A1B1")]
        states = []
        for _ in range(duration):
            libsumo.simulationStep()
            states.append(libsumo.trafficlight.getRedYellowGreenState("B1"))
    red_durations = [len(list(run)) for link in links for red, run in groupby(s[link] in "ruy" for s in states) if red]
    return np.square(red_durations).sum() / (2 * duration * len(links))


def get_wait(net, additional):
    network = cosim.Network.read(net, [additional])
    # Turn lanes split off the edge's last part, whose id then has a suffix.
    return network.feature("signal_wait")[[edge.startswith("A1B1") for edge in network.edge_ids]].max()


def format_program(name, *phases, kind="static"):
    content = "".join(
        f'<phase duration="{seconds}" state="{state * 16}" {attributes}/>' for seconds, state, attributes in phases
    )
    return f'<tlLogic id="B1" programID="{name}" type="{kind}">{content}</tlLogic>'


LONG_RED = format_program("long", (20, "G", ""), (80, "r", ""))
SKIPPING = [(300, "r", ""), (20, "G", 'next="3"'), (100, "r", ""), (40, "r", 'next="1"')]
WAUT = '<WAUT id="w" refTime="0" startProg="{}">{}</WAUT><wautJunction wautID="w" junctionID="B1"/>'
PROGRAMS = {
    "last loaded": format_program("short", (20, "G", ""), (20, "r", "")) + LONG_RED,
    "off": '<tlLogic id="B1" programID="off" type="static"/>',
    "next": format_program("x", *SKIPPING),
    "actuated": format_program("x", (90, "G", 'minDur="20" maxDur="20"'), (60, "r", ""), kind="actuated"),
    "delay based": format_program("x", (90, "G", 'minDur="20" maxDur="20"'), (60, "r", ""), kind="delay_based"),
    "WAUT start": LONG_RED + WAUT.format("0", '<wautSwitch time="90000" to="long"/>'),
    "WAUT switch": LONG_RED + WAUT.format("long", '<wautSwitch time="43200" to="0"/>'),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_signal_wait_matches_the_simulated_signal(tmp_path, name):
    net = generate_network(tmp_path, "--grid.number", "3", "--tls.set", "B1")
    additional = write_additional(tmp_path, PROGRAMS[name])
    assert get_wait(net, additional) == pytest.approx(measure_wait(net, additional, 86400), rel=0.06)


@pytest.mark.parametrize("turn_lanes", ["0", "1"])
def test_nema_wait_lies_between_minimum_and_maximum_green(tmp_path, turn_lanes):
    net = generate_network(tmp_path, "--turn-lanes", turn_lanes, "--tls.set", "B1", "--tls.default-type", "NEMA")
    additional = write_additional(tmp_path, "")
    estimate = get_wait(net, additional)
    minimum = measure_wait(net, additional)
    recall = '<param key="maxRecall" value="1,2,3,4,5,6,7,8"/></tlLogic>'
    net.write_text(net.read_text().replace("</tlLogic>", recall))
    maximum = measure_wait(net, additional)
    assert get_wait(net, additional) == pytest.approx(maximum, rel=0.1)
    assert estimate == pytest.approx((minimum + maximum) / 2, rel=0.15)


@pytest.mark.parametrize("in_additional_file", [False, True])
@pytest.mark.parametrize(
    ("vclass", "written", "speed"), [("passenger", "passenger", 5), ("bus", "public_transport", 20)]
)
def test_class_speed_replaces_the_limit_and_keeps_the_fingerprint(tmp_path, vclass, written, speed, in_additional_file):
    net = write_fork_scenario(tmp_path).with_name("n.net.xml")
    unrestricted = cosim.Network.read(net, vclass=vclass)
    edge_type = f'<type id="t"><restriction vClass="{written}" speed="{speed}"/></type>'
    text = net.read_text().replace('<edge id="b"', '<edge type="t" id="b"')
    net.write_text(text if in_additional_file else text.replace("<edge ", edge_type + "<edge ", 1))
    vtype = f'<vType id="v" vClass="{vclass}" speedDev="0"/><route id="r" edges="b"/>'
    additional = write_additional(tmp_path, vtype + (edge_type if in_additional_file else ""))
    with start_sumo("-n", net, "-a", additional):
        libsumo.vehicle.add("v", "r", "v")
        libsumo.simulationStep()
        expected = libsumo.lane.getLength("b_0") / libsumo.vehicle.getAllowedSpeed("v")
    network = cosim.Network.read(net, [additional], vclass)
    assert network.free_flow[network.index["b"]] == pytest.approx(expected)
    assert network.free_flow[network.index["b"]] != unrestricted.free_flow[network.index["b"]]
    received = join_network([NetworkChunk.model_validate_json(part) for part in split_network(network)])
    assert network.fingerprint == received.fingerprint == unrestricted.fingerprint


@pytest.mark.parametrize("permission", ['allow="public_transport"', 'disallow="transport"', 'disallow="all"'])
def test_permissions_match_sumo(tmp_path, permission):
    net = write_fork_scenario(tmp_path).with_name("n.net.xml")
    net.write_text(net.read_text().replace('<lane id="b_0"', f'<lane {permission} id="b_0"'))
    with start_sumo("-n", net):
        disallowed = libsumo.lane.getDisallowed("b_0")
    for vclass in ("bus", "truck", "passenger", "ignoring"):
        assert ("b" in cosim.Network.read(net, vclass=vclass).closed_ids) == (vclass in disallowed)


@pytest.mark.parametrize(("columns", "rows"), [("1", "1"), ("2", "1"), ("6", "1"), ("2", "2")])
def test_pairs_can_be_drawn_without_u_turns(tmp_path, columns, rows):
    size = ["--grid.x-number", columns, "--grid.y-number", rows]
    network = cosim.Network.read(generate_network(tmp_path, *size, "--grid.attach-length", "100", "--no-turnarounds"))
    pairs = draw_pairs(network, 3, 0)
    assert pairs[:1] == draw_pairs(network, 1, 0)
    assert all(network.reachable(pair.origin)[pair.destination] for pair in pairs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("origin,destination,Depart\nin,out,60\n", "column depart", id="depart"),
        pytest.param("origin,destination\n" + "in,out\n" * 100_001, "limit is 100,000", id="limit"),
    ],
)
def test_pairs_file_is_refused(tmp_path, text, message):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(cosim.UserError, match=message):
        read_pairs(cosim.Network.read(write_fork_scenario(tmp_path).with_name("n.net.xml")), tmp_path / "pairs.csv")
