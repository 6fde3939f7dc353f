"""Reading, resolving and drawing origin-destination pairs."""

from dataclasses import replace

import numpy as np
import pytest
import sumolib

import cosim
from cosim.network.pairs import Pair, create_pair, draw_pairs, read_pairs, resolve_edge_index
from roads import write_fork_scenario


@pytest.fixture
def unusual_id_grid(grid):
    """The grid, with ids that spreadsheets and parsers tend to convert."""
    return replace(grid, edge_ids=("007", "-12", "--3#1", "1e3", "NA", "=A1", "7", *grid.edge_ids[7:]))


@pytest.mark.parametrize(
    "text",
    [
        "origin,destination\n007,-12\n--3#1,1e3\nNA,=A1\n",
        "\ufeffOrigin;DESTINATION\r\n007;-12\r\n\r\n;\r\n--3#1;1e3\r\nNA;=A1",
        "My pairs, 2027\n\nnote\tdestination\torigin\nx\t-12\t007\n\t1e3\t--3#1\ny\t=A1\tNA\n",
        "origin, destination\n\"007\", '-12\n --3#1 , 1e3\nNA,'=A1\n",
    ],
)
def test_common_csv_dialects_are_read(tmp_path, unusual_id_grid, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert read_pairs(unusual_id_grid, tmp_path / "p.csv") == [Pair(0, 0, 1), Pair(1, 2, 3), Pair(2, 4, 5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"from,to\n007,-12\n", "no header row"),
        (b"origin,destination\n", "no pair"),
        (b"origin,destination\n007,-12\n\n007,\n", "line 4: destination is empty"),
        (b"origin,destination\n007,-12,7\n", "does not match its header"),
        (b"origin,destination\n007,007\n", "line 2: .* same edge"),
        (b"origin,destination\n007,C2C3x\n", "no edge 'C2C3x'. Did you mean"),
        (b"origin,origin,destination\n", "two columns"),
        ("origin,destination\n".encode("utf-16"), "UTF-8"),
        pytest.param(b"origin,destination\n" + b"007,-12\n" * 10**5 + b"007,\xe9\n", "UTF-8", id="late-latin-1"),
        (b"origin,destination\n007,-12\n007\n", "line 3: destination is empty"),
    ],
)
def test_invalid_pairs_file_is_explained(tmp_path, unusual_id_grid, text, message):
    (tmp_path / "p.csv").write_bytes(text)
    with pytest.raises(cosim.UserError, match=message):
        read_pairs(unusual_id_grid, tmp_path / "p.csv")


def test_pair_without_a_route_is_refused(tmp_path):
    with pytest.raises(cosim.UserError, match="No route"):
        create_pair(cosim.Network.read(write_fork_scenario(tmp_path).with_name("n.net.xml")), 0, "out", "in")


def test_drawn_pairs_are_long_connected_and_repeatable(luxembourg):
    pairs = draw_pairs(luxembourg, 20, 3)
    assert pairs[:5] == draw_pairs(luxembourg, 5, 3) != draw_pairs(luxembourg, 5, 4)
    for pair in pairs:
        assert luxembourg.reachable(pair.origin)[pair.destination]
        assert np.hypot(*(luxembourg.middles[pair.origin] - luxembourg.middles[pair.destination])) > 2000


def test_one_way_corridors_have_few_pairs(tmp_path):
    network = cosim.Network.read(write_fork_scenario(tmp_path).with_name("n.net.xml"))
    assert len(draw_pairs(network, 2, 0)) == 2
    with pytest.raises(cosim.UserError, match="Only"):
        draw_pairs(network, 30, 0)


def test_lon_lat_resolves_to_the_nearest_edge(data, grid):
    path = data / "wildau" / "Netzmodell2.net.xml"
    network = cosim.Network.read(path)
    sumolib_network = sumolib.net.readNet(str(path))
    for edge in np.flatnonzero(network.feature("length") > 100)[::20]:
        lon, lat = sumolib_network.convertXY2LonLat(*network.shape(edge)[:2].mean(axis=0))
        assert resolve_edge_index(network, f"{lon:.8f},{lat:.8f}") == edge
    with pytest.raises(cosim.UserError, match="order is lon,lat"):
        resolve_edge_index(network, f"{lat},{lon}")
    with pytest.raises(cosim.UserError, match="no projection"):
        resolve_edge_index(grid, "6.1,49.6")
    with pytest.raises(cosim.UserError, match="closed to the vehicle class"):
        resolve_edge_index(network, "255228348")
