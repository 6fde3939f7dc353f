"""Reading, storing and searching a network."""

import gzip
import pickle
import signal
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
import sumolib
from hypothesis import given
from hypothesis import strategies as st

import cosim
from cosim.network import netxml
from cosim.sumo import binaries
from roads import write_fork_scenario

NETWORKS = ["luxembourg/luxembourg.net.xml.gz", "bologna/joined_buslanes.net.xml", "wildau/Netzmodell2.net.xml"]


@pytest.mark.parametrize(("name", "vclass"), [*((name, "passenger") for name in NETWORKS), (NETWORKS[1], "bus")])
def test_edges_and_turns_match_sumolib(data, name, vclass):
    network = cosim.Network.read(data / name, vclass=vclass)
    edges = [edge for edge in sumolib.net.readNet(str(data / name)).getEdges() if edge.allows(vclass)]
    assert network.edge_ids == tuple(edge.getID() for edge in edges)
    turns = {(edge.getID(), successor.getID()) for edge in edges for successor in edge.getAllowedOutgoing(vclass)}
    assert {(network.edge_ids[a], network.edge_ids[b]) for a, b in network.turns} == turns
    assert network.free_flow == pytest.approx([edge.getLength() / edge.getSpeed() for edge in edges])


@given(seed=st.integers(0, 10**6), has_ties=st.booleans())
def test_search_matches_networkx(grid, seed, has_ties):
    rng = np.random.default_rng(seed)
    costs = rng.integers(1, 4, len(grid)).astype(float) if has_ties else rng.lognormal(0, 2, len(grid))
    origin, destination, via = rng.choice(len(grid), 3, replace=False)
    graph = grid.to_networkx()
    ids = grid.edge_ids

    def get_distance(start, end):
        return nx.shortest_path_length(graph, ids[start], ids[end], weight=lambda _, to, __: costs[grid.index[to]])

    route = grid.shortest_path(costs, origin, destination)
    assert all(graph.has_edge(ids[a], ids[b]) for a, b in pairwise(route))
    assert costs[route[1:]].sum() == pytest.approx(get_distance(origin, destination))
    expected_cost = get_distance(origin, via) + get_distance(via, destination) - costs[destination]
    assert grid.cost_via(costs, origin, destination)[via] == pytest.approx(expected_cost)


def test_extreme_costs_still_give_a_route(grid):
    for cost in (-np.inf, -1, 0, np.inf):
        grid.check_route(grid.shortest_path(np.full(len(grid), cost), 0, 50), 0, 50)


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ([0, 50], "no legal turn"),
        ([1, 50], "leads from"),
        ([0, -1, 50], "not an edge"),
        (["A0A1"], "indices"),
        (None, "indices"),
    ],
)
def test_illegal_route_is_explained(grid, route, message):
    with pytest.raises(ValueError, match=message):
        grid.check_route(route, 0, 50)


def test_network_is_read_only(grid):
    for network in (grid, pickle.loads(pickle.dumps(grid))):  # as it reaches a worker
        with pytest.raises(ValueError, match="read-only"):
            network.free_flow[0] = 1
        network.features(0)[:] = -1
        assert network.features(90_000)[0, network.feature_names.index("time_of_day")] == 3600
        assert network.features(0, scaled=True).min() == 0 and network.features(0, scaled=True).max() == 1


def test_signal_wait_and_programs_in_additional_files(tmp_path, grid_file, grid):
    links = len(sumolib.net.readNet(str(grid_file)).getTLS("C2").getConnections())
    phases = "".join(f'<phase duration="{s}" state="{c * links}"/>' for s, c in [(10, "r"), (50, "G"), (30, "r")])
    (tmp_path / "tls.xml").write_text(f'<additional><tlLogic id="C2" programID="x">{phases}</tlLogic></additional>')
    replaced = cosim.Network.read(grid_file, [tmp_path / "tls.xml"])
    signalized_edge = grid.index["B2C2"]
    unsignalized_edge = grid.index["C2B2"]
    assert replaced.feature("signal_wait")[signalized_edge] == pytest.approx(40**2 / (2 * 90))
    assert grid.feature("signal_wait")[signalized_edge] != pytest.approx(40**2 / (2 * 90))
    assert list(grid.feature("stop")[[signalized_edge, unsignalized_edge]]) == [1, 0]


def test_minor_road_yields(tmp_path):
    network = cosim.Network.read(write_fork_scenario(tmp_path).with_name("n.net.xml"))
    assert [edge for edge, yields in zip(network.edge_ids, network.feature("yields"), strict=True) if yields] in (
        ["down"],
        ["c"],
    )


def test_cache_is_keyed_by_content(tmp_path):
    path = write_fork_scenario(tmp_path).with_name("n.net.xml")
    first = cosim.Network.read(path)
    (tmp_path / "n.net.xml.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.write_text(path.read_text().replace('speed="15.00"', 'speed="30.00"'))
    assert cosim.Network.read(path).free_flow == pytest.approx(first.free_flow / 2)
    assert cosim.Network.read(tmp_path / "n.net.xml.gz").fingerprint == first.fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cut off"),
        ("<routes/>", "no edge"),
        ("<net><edge", "cut off"),
        ('<net><edge id="e"><lane/></edge></net>', "not a complete"),
    ],
)
def test_invalid_network_file_is_explained(tmp_path, text, message):
    (tmp_path / "x.net.xml").write_text(text)
    with pytest.raises(cosim.UserError, match=message):
        cosim.Network.read("x.net.xml")


@pytest.mark.parametrize("changed_name", ["n.net.xml", "included.xml"])
def test_file_changed_during_parsing_is_not_cached(tmp_path, monkeypatch, changed_name):
    monkeypatch.setenv("COSIM_CACHE", str(tmp_path / "cache"))
    path = write_fork_scenario(tmp_path).with_name("n.net.xml")
    path.write_text(path.read_text().replace('<edge id="b"', '<include href="included.xml"/><edge type="t" id="b"'))
    path.with_name("included.xml").write_text(
        '<a><type id="t"><restriction vClass="passenger" speed="15.00"/></type></a>'
    )
    changed_path = path.with_name(changed_name)
    original_text = changed_path.read_text()
    parse_network = netxml.parse_network

    def change_and_parse(*arguments):
        changed_path.write_text(original_text.replace('speed="15.00"', 'speed="30.00"'))
        return parse_network(*arguments)

    with monkeypatch.context() as patch, pytest.raises(cosim.UserError, match=f"{changed_name} changed"):
        patch.setattr(netxml, "parse_network", change_and_parse)
        cosim.Network.read(path)
    changed_path.write_text(original_text)
    assert cosim.Network.read(path).feature("speed_limit").max() == 15


def test_stored_keys_are_fixed(tmp_path, grid):
    grid.save(tmp_path / "network.npz")
    with np.load(tmp_path / "network.npz") as arrays:
        assert set(arrays) == {
            *("edge_ids", "turns", "attributes", "shape_points", "shape_starts", "closed_ids"),
            *("vclass", "projection", "offset", "unrestricted_fingerprint"),
        }


@pytest.mark.parametrize("method", ["shortest_path", "cost_via"])
def test_signal_during_a_search_raises_keyboard_interrupt(grid, method):
    search = getattr(grid, method)
    search(grid.free_flow, 0, 50)  # loads the compiled code
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(50):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
                for _ in range(100_000):
                    search(grid.free_flow, 0, 50)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def test_network_above_the_edge_limit_is_refused(tmp_path, monkeypatch):
    binaries.run_program("netgenerate", ["--grid", "--grid.number", "3", "-o", "x.net.xml"])
    monkeypatch.setattr(netxml, "MAX_EDGES", 23)
    with monkeypatch.context() as patch, pytest.raises(cosim.UserError, match="more than 23 edges"):
        patch.delattr(netxml, "_parse_files")  # the check precedes parsing
        cosim.Network.read("x.net.xml")
    monkeypatch.setattr(netxml, "MAX_EDGES", 24)
    assert len(cosim.Network.read("x.net.xml")) == 24
