"""SUMO's outputs and warnings reach the user."""

import gzip
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import cosim
from cosim.io.progress import Progress
from cosim.live.record import create_recording
from cosim.run.settings import RecordSettings
from cosim.sumo import binaries
from cosim.sumo.finished_run import read_header
from roads import PAIR, format_flow, write_fork_scenario

ROUTE = 'from="in" to="out"'
UNSORTED = "".join(f'<trip id="t{time}" depart="{time}" {ROUTE}/>' for time in (0, 90, 10, 20, 30))


class NoteCollector(Progress):
    def __init__(self):
        self.text = ""

    def show_note(self, message):
        self.text += message + "\n"


def record_with_notes(config, *sumo_options):
    notes = NoteCollector()
    create_recording(RecordSettings.parse(scenario=config, out="day.parquet", sumo_options=sumo_options), notes)
    return notes.text


def count_elements(path, tag):
    return len(list(ElementTree.parse(path).iter(tag)))


def test_record_keeps_every_output_and_writes_nothing_beside_the_config(tmp_path):
    detectors = '<inductionLoop id="a" lane="a_0" pos="5" period="900" file="one/out.xml"/>'
    detectors += '<inductionLoop id="b" lane="b_0" pos="5" period="900" file="two/out.xml"/>'
    config = write_fork_scenario(
        tmp_path / "city", format_flow(100), detectors, tripinfo_output="out.xml", summary_output="NUL"
    )
    before = set(config.parent.iterdir())
    notes = record_with_notes(config, "--save-state.times", "20,40", "--save-state.files", "a/s.xml,b/s.xml")
    assert set(config.parent.iterdir()) == before
    assert ElementTree.parse("day.sumo/out.xml").find("interval").get("id") == "a"
    assert ElementTree.parse("day.sumo/2-out.xml").find("interval").get("id") == "b"
    assert count_elements("day.sumo/3-out.xml", "tripinfo") == 10
    assert [float(ElementTree.parse(f"{name}/s.xml").getroot().get("time")) for name in "ab"] == [20, 40]
    assert "day.sumo" in notes
    assert "a/s.xml" in notes


def test_each_simulation_keeps_its_outputs(tmp_path):
    options = ["--tripinfo-output", "trips.xml", "--save-state.period", "50"]
    cosim.run_live(
        write_fork_scenario(tmp_path, format_flow(100)),
        agents="free-flow",
        trips=1,
        seeds=2,
        sumo_options=options,
        out="r",
        **PAIR,
    )
    assert [count_elements(path, "tripinfo") > 0 for path in Path("r/sumo").glob("*/trips.xml")] == [True, True]
    assert len(list(Path("r/sumo").glob("*/state_50*"))) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"output.format": "parquet"},
        {"output.format": "csv"},
        {"vehroute_output": "v.parquet"},
        {"vehroute_output": "v.xml.gz", "vehroute_output.dua": "true", "human_readable_time": "true"},
        {"precision": 0, "output_prefix": "x_", "output_suffix": "_y"},
    ],
)
def test_output_options_do_not_change_the_recording(tmp_path, options):
    expected = pd.read_parquet(
        cosim.record(write_fork_scenario(tmp_path, format_flow(100), step_length=0.5), out="plain.parquet").path
    )
    recorded = cosim.record(
        write_fork_scenario(tmp_path, format_flow(100), step_length=0.5, **options), out="day.parquet"
    )
    pd.testing.assert_frame_equal(pd.read_parquet(recorded.path), expected)


def test_outputs_have_the_requested_format(tmp_path):
    detector = '<inductionLoop id="a" lane="a_0" pos="5" period="900" file="loop.out"/>'
    options = {"output.format": "parquet", "tripinfo_output": "trips.out", "vehroute_output": "routes.out"}
    config = write_fork_scenario(tmp_path, format_flow(100), detector, **options)
    record_with_notes(config)
    binaries.run_program("sumo", ["-c", config, "--seed", "1", "--vehroute-output.exit-times"])
    for name in ("loop.out", "trips.out", "routes.out"):
        actual = pd.read_parquet(f"day.sumo/{name}")
        expected = pd.read_parquet(name)
        assert (len(actual), list(actual.columns)) == (len(expected), list(expected.columns))


def test_user_vehroutes_omit_unfinished_vehicles_as_sumo_does(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow(200), vehroute_output="v.xml.gz", end=150, seed=3)
    record_with_notes(config)
    binaries.run_program("sumo", ["-c", config])
    with gzip.open("day.sumo/v.xml.gz") as actual, gzip.open("v.xml.gz") as expected:
        vehicles = [
            [vehicle.attrib for vehicle in ElementTree.parse(file).iter("vehicle")] for file in (actual, expected)
        ]
    assert vehicles[0] == vehicles[1]
    assert 0 < len(vehicles[0]) < 15


@pytest.mark.parametrize("options", [{}, {"language": "de", "no_warnings": "true", "aggregate_warnings": 1}])
def test_lost_vehicles_are_reported(tmp_path, capfd, options):
    notes = record_with_notes(write_fork_scenario(tmp_path, UNSORTED, error_log="errors.txt", **options))
    assert "3 warnings of vehicles ignored" in notes
    for name in ("console.log", "errors.txt"):
        assert Path("day.sumo", name).read_text().count("should be sorted") == 3
    assert "Warning" not in capfd.readouterr().err


def test_ignored_route_errors_reach_the_manifest(tmp_path):
    routes = format_flow(100) + '<trip id="lost" depart="5" from="out" to="in"/>'
    cosim.run_live(
        write_fork_scenario(tmp_path, routes, ignore_route_errors="true"), agents="free-flow", trips=1, out="r", **PAIR
    )
    warnings = json.loads(Path("r/run.json").read_text())["measured"]["sumo_warnings"]
    assert "without a valid route" in warnings[0]


def test_vehicles_discarded_by_max_depart_delay_are_counted(tmp_path):
    config = write_fork_scenario(
        tmp_path, format_flow(100, period=0.5), max_depart_delay=5, tripinfo_output="trips.xml"
    )
    notes = record_with_notes(config)
    discarded_count = 200 - count_elements("day.sumo/trips.xml", "tripinfo")
    assert discarded_count > 0
    assert f"discarded {discarded_count} vehicles" in notes


@pytest.mark.parametrize("option", ["output_prefix", "output_suffix"])
def test_time_in_an_output_name_is_replaced_as_sumo_does(tmp_path, option):
    config = write_fork_scenario(tmp_path, format_flow(100), **{option: "_TIME_"})
    Path("expected").mkdir()
    binaries.run_program("sumo", ["-c", config, "--tripinfo-output", "expected/trips.xml"])
    record_with_notes(config, "--tripinfo-output", "actual/trips.xml")
    actual = [re.sub(r"\d", "0", path.name) for path in Path("actual").iterdir()]
    assert actual == [re.sub(r"\d", "0", path.name) for path in Path("expected").iterdir()]


def test_user_vehroutes_have_a_header_with_the_users_options(tmp_path):
    routes = '<vType id="bus" vClass="bus"/>' + format_flow(100) + f'<trip id="b" type="bus" depart="5" {ROUTE}/>'
    config = write_fork_scenario(tmp_path / "a--b", routes, vehroute_output="v.xml", time_to_teleport=77)
    record_with_notes(config)
    binaries.run_program("sumo", ["-c", config, "--vehroute-output.exit-times"])
    actual = read_header(Path("day.sumo/v.xml"))
    expected = read_header(config.with_name("v.xml"))
    assert expected["time-to-teleport"] == "77"
    assert expected.items() <= actual.items()
    assert not {"vehroute-output.write-unfinished", "no-warnings", "output-prefix", "error-log"} & actual.keys()
    counts = cosim.record(vehroutes="day.sumo/v.xml", out="again.parquet").counts
    assert (counts["vehicles used"], counts["other vehicle classes"]) == (10, 1)
