"""Scores after an interrupt or a kill, and the traffic model of a stored run."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cosim
from cosim.storage.scoring import complete_scoring
from faults import send_sigterm_at
from roads import PAIR, format_flow, write_fork_scenario
from support import ROOT

SCORE_COLUMNS = ["best_route", "expected_time", "best_time", "regret", "unrecorded_share"]
CLOSURE = '<rerouter id="r" edges="in a"><interval begin="150"><closingReroute id="b"/></interval></rerouter>'
LIVE_OPTIONS = {"agents": ["ts", "free-flow"], "begin": 0, "every": 100, "trips": 6, "days": 2, **PAIR}
# It kills itself at the second call of a function, which is on the second day.
KILLED_RUN = """
import json, pkgutil, signal, sys
from unittest import mock
import cosim

function = pkgutil.resolve_name(sys.argv[1])
calls = []

def kill_or_call(*arguments, **keywords):
    calls.append(None)
    if len(calls) == 2:
        signal.raise_signal(signal.SIGKILL)
    return function(*arguments, **keywords)

with mock.patch(sys.argv[1], kill_or_call):
    cosim.run_live("s.sumocfg", out="killed", **json.loads(sys.argv[2]))
"""


def load_trips(directory):
    return cosim.load(directory).drop(columns="compute_time")


def remove_scores(directory):
    """Set the scores of two trips in three to null in every table, and the status to `interrupted`."""
    for path in [Path(directory, "trips.parquet"), *Path(directory).glob("parts/*.parquet")]:
        table = pq.read_table(path)
        indices = pa.array(np.arange(len(table)), mask=np.arange(len(table)) % 3 > 0)
        for name in SCORE_COLUMNS:
            table = table.set_column(table.schema.get_field_index(name), name, table[name].take(indices))
        pq.write_table(table, path)
    manifest_path = Path(directory, "run.json")
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"status": "interrupted"}))
    assert cosim.load(directory).regret.isna().mean() > 0.5


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("target", "condition"),
    [
        (
            "cosim.analysis.trip_records.TripCollector.__call__",
            lambda _, event: event.type == "trip_ended" and event.number == 2,
        ),
        ("cosim.live.runner.store_recording", lambda *_: True),
        ("cosim.storage.evidence.score_live_trips", lambda *_: True),
        ("cosim.storage.directory.OutputDirectory.write_part", lambda *_: True),
    ],
)
@pytest.mark.parametrize("is_study", [False, True])
def test_sigterm_while_storing_a_trip_leaves_it_complete_and_scored(tmp_path, target, condition, is_study):
    options = {
        "scenario": write_fork_scenario(tmp_path, format_flow(300)),
        "agents": ["free-flow"],
        "begin": 0,
        "every": 100,
        "trips": 3,
    }
    Path("study.toml").write_text('mode = "live"\n')
    with send_sigterm_at(target, condition), pytest.raises(KeyboardInterrupt):
        if is_study:
            cosim.run_study("study.toml", out="run", **options, **PAIR)
        else:
            cosim.run_live(out="run", **options, **PAIR)
    trips = cosim.load("run")
    assert list(trips.status) == ["arrived"] * 3
    assert trips.regret.notna().all()


@pytest.mark.parametrize(
    ("target", "has_recording", "scored_days"),
    [
        ("cosim.live.runner.store_recording", False, [0]),
        ("cosim.live.runner.score_simulation", False, [0, 1]),
        ("cosim.live.runner.score_simulation", True, [0, 1]),
    ],
)
def test_killed_live_run_gets_the_scores_of_an_uninterrupted_one(tmp_path, target, has_recording, scored_days):
    options = dict(LIVE_OPTIONS)
    if has_recording:
        options["recording"] = str(
            cosim.record(write_fork_scenario(tmp_path / "open", format_flow()), out="day.parquet").path
        )
    cosim.run_live(write_fork_scenario(tmp_path, format_flow(), CLOSURE), out="expected", **options)
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, target, json.dumps(options)]).returncode == -signal.SIGKILL
    assert cosim.load("killed").regret.isna().all()
    for name in ("day.parquet", "a.add.xml"):
        Path(name).unlink(missing_ok=True)
    complete_scoring(Path("killed"))
    trips = load_trips("killed")
    expected = load_trips("expected")
    is_scored = expected.day.isin(scored_days)
    assert "diverted" in set(expected.status)
    assert expected.regret.notna().all()
    pd.testing.assert_frame_equal(trips[is_scored], expected[is_scored])
    assert trips.regret[~is_scored].isna().all()
    modification_times = read_modification_times("killed")
    complete_scoring(Path("killed"))
    assert read_modification_times("killed") == modification_times


@pytest.mark.parametrize("mode", ["replay", "live"])
def test_study_scores_are_completed_for_each_world(tmp_path, monkeypatch, mode):
    monkeypatch.setattr("cosim.storage.scoring.BATCH_SIZE", 7)
    config = write_fork_scenario(tmp_path, format_flow())
    cosim.record(config, out="day.parquet")
    settings = "isolate = true\nevery = 100\n" if mode == "live" else ""
    other_world = "" if mode == "live" else 'world = "linear"\nworks = "1:3"\n'
    Path("study.toml").write_text(
        f'mode = "{mode}"\n{settings}[worlds.recorded]\nrecording = "day.parquet"\n[worlds.other]\n{other_world}'
    )
    cosim.run_study("study.toml", scenario=config, agents=["ts", "free-flow"], trips=4, seeds=2, out="study", **PAIR)
    expected = load_trips("study")
    remove_scores("study")
    Path("day.parquet").unlink()
    moved = Path("study").rename("moved")
    complete_scoring(moved)
    pd.testing.assert_frame_equal(load_trips(moved), expected, check_exact=True)
    (moved / "trips.parquet").unlink()  # so the parts are read
    pd.testing.assert_frame_equal(load_trips(moved), expected, check_exact=True)


def test_study_job_without_a_part_is_scored_from_its_journal(tmp_path):
    Path("study.toml").write_text('mode = "live"\n')
    cosim.run_study(
        "study.toml", scenario=write_fork_scenario(tmp_path, format_flow(), CLOSURE), out="study", **LIVE_OPTIONS
    )
    expected = load_trips("study")
    remove_scores("study")
    for path in [Path("study/trips.parquet"), *Path("study").glob("parts/*.parquet")]:
        path.unlink()
    complete_scoring(Path("study"))
    pd.testing.assert_frame_equal(load_trips("study"), expected, check_exact=True)


def test_directory_of_a_running_run_is_not_modified(tmp_path):
    class ScoringAgent(cosim.Agent):
        def costs(self, trip):
            if trip.number == 4:  # the first day could be scored by now
                modification_times = read_modification_times("run")
                code = "import pathlib, cosim.storage.scoring as s; s.complete_scoring(pathlib.Path('run'))"
                subprocess.run([sys.executable, "-c", code], check=True)
                assert read_modification_times("run") == modification_times
            return self.network.free_flow

    assert (
        len(
            cosim.run_live(
                write_fork_scenario(tmp_path, format_flow()), out="run", **LIVE_OPTIONS | {"agents": [ScoringAgent]}
            )
        )
        == 6
    )


def test_format_1_scores_are_not_modified(tmp_path):
    directory = shutil.copytree(ROOT / "tests/fixtures/v1/run", tmp_path / "run")
    remove_scores(directory)
    modification_times = read_modification_times(directory)
    complete_scoring(directory)
    assert read_modification_times(directory) == modification_times


def test_load_world_uses_the_original_recording_without_a_stored_copy(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow())
    recording = cosim.record(config, out="day.parquet").path
    cosim.run_replay(config, recording=recording, agents="free-flow", trips=1, out="run", **PAIR)
    expected = cosim.load_world("run").means(300)
    shutil.rmtree("run/inputs")
    np.testing.assert_array_equal(cosim.load_world("run").means(300), expected)
    recording.write_text("edited")
    with pytest.raises(cosim.UserError, match=r"day\.parquet has changed"):
        cosim.load_world("run")
    recording.unlink()
    with pytest.raises(cosim.UserError, match=r"day\.parquet does not exist.*Put the original"):
        cosim.load_world("run")
