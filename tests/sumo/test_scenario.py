"""cosim reads a scenario as SUMO does. Expected values come from a plain SUMO run of the same files."""

import gzip
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import cosim
from cosim.errors import UserError
from cosim.scenario.resolve import open_scenario
from cosim.sumo import binaries
from cosim.sumo.demand import get_probe_type, read_demand
from cosim.sumo.interval import SimulationInterval
from roads import PAIR, format_flow, write_fork_scenario

ROUTE = 'from="in" to="out"'


def run_sumo(config, *options):
    """Return the attributes of each trip in a plain SUMO run."""
    path = Path("expected.xml").absolute()
    binaries.run_program("sumo", ["-c", config, "--tripinfo-output", path, *options])
    return [trip.attrib for trip in ElementTree.parse(path).iter("tripinfo")]


def get_departures(config):
    return [float(trip["depart"]) - float(trip["departDelay"]) for trip in run_sumo(config)]


def get_interval(config, begin=None, end=None, warmup=0):
    scenario = open_scenario(str(config))
    return SimulationInterval.from_scenario(scenario, read_demand(scenario), begin, end, warmup)


def test_nested_and_gzipped_includes_are_read_and_fingerprinted(tmp_path):
    config = write_fork_scenario(tmp_path, '<include href="sub/outer.xml.gz"/>')
    inner = tmp_path / "sub" / "inner.xml"
    inner.parent.mkdir()
    inner.with_name("outer.xml.gz").write_bytes(gzip.compress(b'<routes><include href="inner.xml"/></routes>'))
    inner.write_text(f"<routes>{format_flow(begin=7200, end=7300)}</routes>")
    scenario = open_scenario(str(config))
    departures = get_departures(config)
    demand = read_demand(scenario)
    assert (demand.first_departure, demand.vehicle_count) == (departures[0], len(departures))
    assert inner in scenario.all_files
    fingerprint = scenario.fingerprint
    inner.write_text(f"<routes>{format_flow(begin=7200, end=7400)}</routes>")
    assert open_scenario(str(config)).fingerprint != fingerprint


@pytest.mark.parametrize(("href", "message"), [("r.rou.xml", "includes itself"), ("missing.xml", "does not exist")])
def test_invalid_include_is_rejected(tmp_path, href, message):
    with pytest.raises(UserError, match=message):
        read_demand(open_scenario(str(write_fork_scenario(tmp_path, f'<include href="{href}"/>'))))


def test_inputs_include_definition_files_and_weights(tmp_path):
    additional = '<variableSpeedSign id="v" lanes="b_0" file="steps.xml"/>'
    additional += '<edgeData id="d" file="out.xml" edgesFile="edges.txt"/>'
    config = write_fork_scenario(tmp_path, format_flow(), additional, weight_files="weights.xml")
    contents = {"steps.xml": '<vss><step time="0" speed="5"/></vss>', "edges.txt": "edge:b", "weights.xml": "<w/>"}
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    names = {path.name for path in open_scenario(str(config)).all_files}
    assert names == {"s.sumocfg", "n.net.xml", "r.rou.xml", "a.add.xml", *contents}


def test_file_lists_take_spaces_variables_and_percent_escapes(tmp_path, monkeypatch):
    monkeypatch.setenv("DEMAND", str(tmp_path))
    config = write_fork_scenario(
        tmp_path / "my city", format_flow(50), route_files="r.rou.xml, b%20c.xml , ${DEMAND}/d.xml"
    )
    config.with_name("b c.xml").write_text(f'<routes><trip id="b" depart="60" {ROUTE}/></routes>')
    (tmp_path / "d.xml").write_text(f'<routes><trip id="d" depart="70" {ROUTE}/></routes>')
    assert cosim.record(config, out="day.parquet").counts["vehicles"] == len(run_sumo(config)) == 7


@pytest.mark.parametrize(
    ("routes", "options"),
    [
        (f'<flow id="f" begin="100" number="20" period="10" {ROUTE}/>', {}),
        (f'<flow id="f" begin="100" end="300" number="20" {ROUTE}/>', {}),
        (f'<flow id="f" begin="0:01:40" end="300" perHour="360" {ROUTE}/>', {}),
        (f'<flow id="f" begin="0" end="300" period="10" {ROUTE}/>', {"begin": 100}),
        (f'<flow id="f" end="300" period="20" {ROUTE}/>', {"begin": 100, "scale": 2}),
        (f'<interval begin="100" end="300"><flow id="f" number="20" {ROUTE}/></interval>', {}),
        (f'<trip id="early" depart="5" {ROUTE}/><trip id="t" depart="begin" {ROUTE}/>', {"begin": 100}),
    ],
)
def test_demand_matches_sumo(tmp_path, routes, options):
    config = write_fork_scenario(tmp_path, routes, **options)
    departures = get_departures(config)
    demand = read_demand(open_scenario(str(config)))
    assert demand.first_departure == min(departures)
    assert demand.last_departure == pytest.approx(max(departures), abs=20)
    assert demand.vehicle_count == pytest.approx(len(departures))


def test_later_begin_does_not_compress_a_flow_without_begin(tmp_path):
    config = write_fork_scenario(tmp_path, f'<flow id="f" end="1000" number="20" {ROUTE}/>')
    expected = get_departures(config)
    cosim.record(config, begin=500, warmup=0, out="day.parquet", sumo_options=["--tripinfo-output", "trips.xml"])
    assert [float(trip.get("depart")) for trip in ElementTree.parse("trips.xml").iter("tripinfo")] == expected


@pytest.mark.parametrize("options", [{}, {"end": "1e9"}])
def test_endless_flow_runs_for_one_day_unless_end_is_given(tmp_path, options):
    config = write_fork_scenario(tmp_path, format_flow(begin=100, end="1e9"), **options)
    interval = get_interval(config)
    assert (interval.end, interval.last_background_departure) == (86_500, 86_500)
    assert "`end`" in interval.note
    assert get_interval(config, end=200_000).end == 200_000


@pytest.mark.parametrize("options", [{}, {"step_length": 0.4}, {"begin": 0.37}])
def test_departures_off_the_step_grid_arrive(tmp_path, options):
    config = write_fork_scenario(tmp_path, format_flow(begin=100.37, end=400, period=60), **options)
    trips = cosim.run_live(config, agents="free-flow", trips=2, every=20.3, begin=150.5, warmup=100.25, **PAIR)
    assert list(trips.status) == ["arrived"] * 2


def test_config_seed_counts_as_a_command_line_seed(tmp_path):
    routes = f'<flow id="f" begin="0" end="200" probability="0.1" {ROUTE}/>'
    recordings = []
    for seed in (1, 2):
        config = write_fork_scenario(tmp_path, routes, seed=seed)
        recorded = cosim.record(config, out=f"{seed}.parquet")
        assert recorded.counts["vehicles"] == len(run_sumo(config))
        recordings.append(pd.read_parquet(recorded.path))
    assert not recordings[0].equals(recordings[1])


TRUCK = '<vType id="truck" vClass="transport" maxSpeed="3" probability="0.9"/>'
CAR = '<vType id="car" sigma="0" probability="0.1"/>'


@pytest.mark.parametrize(
    ("routes", "vtype", "source_id", "vclass"),
    [
        (f'<vTypeDistribution id="DEFAULT_VEHTYPE">{TRUCK}{CAR}</vTypeDistribution>', None, "car", "passenger"),
        (f'<vTypeDistribution id="DEFAULT_VEHTYPE">{TRUCK}</vTypeDistribution>', None, "DEFAULT_VEHTYPE", "passenger"),
        (f'{TRUCK}<vTypeDistribution id="mix" vTypes="truck"/>', "mix", "truck", "truck"),
        (
            f'{CAR}<vType id="b"/><vTypeDistribution id="m" vTypes="b car" probabilities="1 3"/>',
            "m",
            "car",
            "passenger",
        ),
        ('<vType id="DEFAULT_VEHTYPE" vClass="bus"/>', None, "DEFAULT_VEHTYPE", "bus"),
        ("", "DEFAULT_BIKETYPE", "DEFAULT_BIKETYPE", "bicycle"),
    ],
)
def test_probe_type(tmp_path, routes, vtype, source_id, vclass):
    probe_type = get_probe_type(open_scenario(str(write_fork_scenario(tmp_path, routes))), vtype)
    assert (probe_type.source_id, probe_type.vclass) == (source_id, vclass)


def test_probe_is_the_same_car_in_every_seed(tmp_path):
    config = write_fork_scenario(
        tmp_path, f'<vTypeDistribution id="DEFAULT_VEHTYPE">{TRUCK}{CAR}</vTypeDistribution>', end=900
    )
    trips = cosim.run_live(config, agents="free-flow", trips=1, seeds=4, **PAIR)
    assert trips.travel_time.nunique() == 1
    assert trips.travel_time.max() < 60  # 700 m at 15 m/s; the truck needs 230 s


def test_probes_use_a_type_that_sumo_loads_late(tmp_path):
    routes = "".join(f'<trip id="{time}" depart="{time}" {ROUTE}/>' for time in (0, 900, 1800))
    config = write_fork_scenario(tmp_path, routes + '<vType id="late" maxSpeed="5" sigma="0"/>')
    trips = cosim.run_live(config, agents="free-flow", trips=1, begin=100, vtype="late", **PAIR)
    assert trips.travel_time[0] == pytest.approx(700 / 5, abs=5)
