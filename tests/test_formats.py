"""Files written in each earlier format remain readable. The fixtures are never regenerated."""

import json
import shutil

import pandas as pd
import pytest

import cosim
from cosim.report.writer import write_report
from cosim.storage.manifest import read_manifest
from support import ROOT, run_cli

FIXTURES = ROOT / "tests" / "fixtures"
V1 = FIXTURES / "v1"
V2 = FIXTURES / "v2"
FORK_OPTIONS = {"origin": "in", "destination": "out", "recording": V1 / "day.parquet"}
DIRECTORIES = ["v1/run", "v1/study", "v2/run"]


def assert_best_times_match(directory, trips, **world_options):
    edge_indices = cosim.Network.load(directory / "network.npz").index
    traffic = cosim.load_world(directory, **world_options)
    for trip in trips.itertuples():
        best_route = [edge_indices[edge] for edge in trip.best_route]
        assert traffic.means(trip.depart)[best_route].sum() == pytest.approx(trip.best_time, rel=1e-3)


def test_format_1_live_run(tmp_path):
    trips = cosim.load(V1 / "run")
    assert trips.agent.value_counts().to_dict() == {"ts": 3, "free-flow": 3}
    assert trips.query("agent == 'free-flow'").route.tolist() == [["in", "a", "b", "c", "out"]] * 3
    assert_best_times_match(V1 / "run", trips.head(1))

    copy = shutil.copytree(V1 / "run", tmp_path / "run")
    assert "free-flow" in run_cli("report", copy).stdout
    (copy / "trips.parquet").unlink()  # after a kill, only the journal holds the trips
    (copy / "run.json").write_text((copy / "run.json").read_text().replace('"finished"', '"running"'))
    assert cosim.load(copy).edge_times.tolist() == trips.edge_times.tolist()


def test_format_1_study():
    trips = cosim.load(V1 / "study")
    assert trips.world.tolist() == ["linear"] * 6 + ["piecewise"] * 6
    assert trips.agent.tolist() == (["ts"] * 3 + ["free-flow"] * 3) * 2
    for world, world_trips in trips.groupby("world"):
        assert_best_times_match(V1 / "study", world_trips, world=world)


def test_format_2_replay(monkeypatch):
    monkeypatch.chdir(V1)  # the manifest has the relative path of this directory's recording
    trips = cosim.load(V2 / "run")
    assert trips.agent.value_counts().to_dict() == {"ts": 6, "free-flow": 6}
    assert_best_times_match(V2 / "run", trips)


@pytest.mark.parametrize("name", DIRECTORIES)
def test_report_reproduces_stored_tables(tmp_path, name):
    copy = shutil.copytree(FIXTURES / name, tmp_path / "copy")
    write_report(copy)
    for file_name in ("summary.csv", "by_pair.csv"):
        expected = pd.read_csv(FIXTURES / name / file_name)
        if name == "v1/run":  # in format 1, live differences exclude the insertion delay
            expected = expected.filter(regex="^(?!difference|gap)")
        pd.testing.assert_frame_equal(pd.read_csv(copy / file_name)[expected.columns], expected)


@pytest.mark.parametrize("name", DIRECTORIES)
def test_manifest_keys_are_unchanged(tmp_path, name):
    read_manifest(FIXTURES / name).write(tmp_path)
    assert json.loads((tmp_path / "run.json").read_text()) == json.loads((FIXTURES / name / "run.json").read_text())


def test_format_1_recording():
    trips = cosim.run_replay(V1 / "fork.net.xml", agents="free-flow", trips=5, **FORK_OPTIONS)
    assert trips.expected_time.between(40, 60).all()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/agents/*.npz")), ids=lambda path: path.parts[-3] + path.stem)
def test_checkpoint(path):
    """Each agent was trained with congestion on the short route, so it avoids that route only if its state loads."""
    trips = cosim.run_replay(V1 / "fork.net.xml", agents=f"{path.stem}:load={path}", trips=1, **FORK_OPTIONS)
    assert trips.route[0] == ["in", "a", "up", "down", "out"]
