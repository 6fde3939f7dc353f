"""A relocated scenario simulates like the original, without the original's files."""

import gzip
import pickle
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cosim.errors import UserError
from cosim.io import xml
from cosim.io.progress import Progress
from cosim.io.snapshot import InputSnapshot
from cosim.scenario.resolve import open_scenario
from cosim.sumo import binaries, launch, outputs, references
from cosim.sumo.demand import read_demand
from roads import format_flow, write_fork_scenario

SSM_TRIP = (
    '<trip id="ssm" depart="100" from="in" to="out"><param key="has.ssm.device" value="true"/>'
    '<param key="device.ssm.file" value="one/ssm.xml"/></trip>'
)


def create_config(root, second_output):
    """Write a scenario with every kind of reference below `root`."""
    directory = root / "my city"
    for name in ("my city/one", "my city/two", "my city/sub", "shared"):
        (root / name).mkdir(parents=True)
    routes = '<include href="sub/outer.xml.gz"/>'
    additional = '<inductionLoop id="a" lane="a_0" pos="5" period="900" file="one/out.xml"/>'
    additional += f'<include href="{root}/shared/signs.xml"/>'
    config = write_fork_scenario(directory, routes, additional, tripinfo_output="two/trips.xml", step_length=0.5)
    (directory / "sub/outer.xml.gz").write_bytes(gzip.compress(b'<routes><include href="../inner.xml"/></routes>'))
    (directory / "inner.xml").write_text(f"<routes>{format_flow(200)}</routes>")
    (root / "shared/signs.xml").write_text(
        '<additional><variableSpeedSign id="v" lanes="b_0" file="steps.xml"/>'
        f'<edgeData id="b" file="../my city/{second_output}" edgesFile="originals/shared/edges.txt"/></additional>'
    )
    (root / "shared/steps.xml").write_text('<vss><step time="0" speed="5"/></vss>')
    (root / "shared/edges.txt").write_text("edge:b")
    binaries.run_program("sumo", ["-c", config, "--save-state.times", "50", "--save-state.files", root / "state.xml"])
    (directory / "r.rou.xml").write_text(f"<routes>{routes}{SSM_TRIP}</routes>")
    return config


def simulate_scenario(scenario, directory):
    """Return the elements of each output that is kept in `directory`."""
    with launch.launch_sumo(launch.build_sumo_options(scenario, directory, 0, 1, False), directory) as sumo:
        sumo.simulationStep(400)
    outputs.finish_outputs(scenario, directory, Progress(), deliver=True)
    return {path.name: [item.attrib for item in ElementTree.parse(path).iter()] for path in directory.glob("*.xml")}


@pytest.mark.parametrize("delete_originals", [True, False], ids=["deleted", "edited"])
@pytest.mark.parametrize(("second_output", "second_name"), [("two/out.xml", "2-out.xml"), ("edge.xml", "edge.xml")])
def test_relocated_scenario_is_independent_of_the_originals(
    tmp_path, monkeypatch, second_output, second_name, delete_originals
):
    root = tmp_path / "originals"
    config = create_config(root, second_output)
    arguments = ["--load-state", str(root / "state.xml"), "--summary-output", "summary.xml"]
    scenario = open_scenario(str(config), arguments)
    expected = simulate_scenario(scenario, tmp_path / "expected")
    expected_demand = read_demand(scenario)
    Path("summary.xml").unlink()
    snapshot = InputSnapshot.create(tmp_path / "snapshot", scenario.checksums)
    for path in scenario.checksums:
        path.write_text("edited")
    if delete_originals:
        shutil.rmtree(root)
    monkeypatch.setenv("COSIM_CACHE", str(tmp_path / "empty-cache"))

    relocated = pickle.loads(pickle.dumps(scenario)).relocate(snapshot.locate, tmp_path / "50% relocated")

    assert simulate_scenario(relocated, tmp_path / "actual") == expected
    assert set(expected) == {"out.xml", second_name, "trips.xml", "ssm.xml"}
    assert len(expected["trips.xml"]) > 15
    assert Path("summary.xml").is_file()
    assert relocated.fingerprint == scenario.fingerprint
    assert relocated.begin == 50
    assert read_demand(relocated) == expected_demand
    assert len(relocated.read_network()) == 7
    assert root.exists() != delete_originals


@pytest.mark.parametrize("read_file", [read_demand, lambda scenario: references.scan_files(scenario.all_files[-1:])])
def test_file_edited_during_parsing_is_not_cached(tmp_path, monkeypatch, read_file):
    scenario = open_scenario(str(write_fork_scenario(tmp_path, format_flow(100))))
    routes = scenario.all_files[-1]
    content = routes.read_text()
    monkeypatch.setenv("COSIM_CACHE", str(tmp_path / "empty-cache"))
    open_file = xml.open_file

    def edit_and_open(path):
        routes.write_text(f'<routes>{format_flow(200)}<include href="a.add.xml"/></routes>')
        return open_file(path)

    with monkeypatch.context() as patch:
        patch.setattr(xml, "open_file", edit_and_open)
        with pytest.raises(UserError, match=r"r\.rou\.xml changed"):
            read_file(scenario)
    routes.write_text(content)
    assert read_demand(scenario).vehicle_count == 10
    assert references.scan_files([routes]).definitions == [routes]
