"""The reader and the report handle every state in which a signal or a kill can leave an output directory."""

import json
import shutil
from itertools import zip_longest

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cosim
from cosim.report.formatting import format_notes
from cosim.report.writer import write_report
from cosim.storage.manifest import read_manifest
from cosim.storage.result_tables import read_table
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
STATUSES = ["running", "interrupted", "failed", "finished"]
SCORE_COLUMNS = ["best_route", "expected_time", "best_time", "regret", "unrecorded_share"]
JOURNAL_COLUMNS = ["agent", "pair", "seed", "trip", "status", "depart", "route", "edge_times", "chosen_route"]


@pytest.fixture
def copy_without_table(tmp_path):
    """Return a function that copies a fixture directory without its derived files, and sets its status."""

    def copy_fixture(name, status="running"):
        ignore = shutil.ignore_patterns("trips.parquet", "summary.csv", "by_pair.csv")
        directory = shutil.copytree(FIXTURES / name, tmp_path / "copy", ignore=ignore)
        (directory / "parts").mkdir(exist_ok=True)
        read_manifest(directory).model_copy(update={"status": status}).write(directory)
        return directory

    return copy_fixture


def read_fixture_trips(name):
    return pq.read_table(FIXTURES / name / "trips.parquet")


def read_journal_lines():
    return (FIXTURES / "v1/run/events.jsonl").read_text().splitlines(keepends=True)


def assert_trips_equal(directory, fixture_name, columns=None):
    pd.testing.assert_frame_equal(cosim.load(directory, columns), cosim.load(FIXTURES / fixture_name, columns))


def write_and_read_summary(directory, paper=False):
    write_report(directory, paper=paper)
    return read_table(directory / "summary.csv")


@pytest.mark.parametrize("status", STATUSES)
@pytest.mark.parametrize("has_table", [False, True])
def test_trips_in_journal_parts_and_table_are_read_once(copy_without_table, status, has_table):
    directory = copy_without_table("v1/run", status)
    trips = read_fixture_trips("v1/run")
    pq.write_table(trips, directory / "parts/job0.parquet")
    if has_table:
        pq.write_table(trips, directory / "trips.parquet")
    assert_trips_equal(directory, "v1/run")
    assert write_and_read_summary(directory)["trips"].tolist() == [3, 3]


@pytest.mark.parametrize("status", STATUSES)
def test_journal_alone_gives_unscored_trips(copy_without_table, status):
    directory = copy_without_table("v1/run", status)
    assert_trips_equal(directory, "v1/run", JOURNAL_COLUMNS)
    assert write_and_read_summary(directory)["unscored"].tolist() == [3, 3]


def test_journal_adds_only_trips_without_part(copy_without_table):
    directory = copy_without_table("v1/run")
    pq.write_table(read_fixture_trips("v1/run")[:2], directory / "parts/job0.partial.parquet")
    assert_trips_equal(directory, "v1/run", JOURNAL_COLUMNS)
    assert cosim.load(directory)["regret"].count() == 2


@pytest.mark.parametrize("name", ["v1/run", "v1/study", "v2/run"])
@pytest.mark.parametrize("status", STATUSES)
def test_manifest_alone_gives_no_trips(tmp_path, name, status):
    manifest = read_manifest(FIXTURES / name).model_copy(update={"status": status})
    manifest.write(tmp_path)
    if manifest.kind == "live":
        (tmp_path / "events.jsonl").touch()
    trips = cosim.load(tmp_path)
    assert trips.empty
    assert list(trips.columns) == read_fixture_trips(name).column_names
    assert write_and_read_summary(tmp_path, paper=True).empty
    assert "No trip has finished." in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("status", STATUSES)
def test_unscored_replay_has_no_regret_totals(copy_without_table, status):
    directory = copy_without_table("v2/run", status)
    trips = read_fixture_trips("v2/run")
    for name in SCORE_COLUMNS:
        field = trips.schema.field(name)
        trips = trips.set_column(trips.schema.get_field_index(name), field, pa.nulls(len(trips), field.type))
    pq.write_table(trips, directory / "parts/job0.partial.parquet")
    summary = write_and_read_summary(directory, paper=status == "running")
    assert summary["trips"].tolist() == [6, 6]
    assert summary[["cumulative_regret", "gap"]].isna().all(axis=None)


def test_journal_truncated_after_any_event_keeps_ended_trips(copy_without_table):
    directory = copy_without_table("v1/run")
    lines = read_journal_lines()
    for count, next_line in enumerate(lines):
        (directory / "events.jsonl").write_text("".join(lines[:count]) + next_line[:-5])
        event_types = [json.loads(line)["type"] for line in lines[:count]]
        summary = write_and_read_summary(directory)
        assert summary["trips"].sum() == event_types.count("route_chosen")
        assert summary["arrived"].sum() == event_types.count("trip_ended")


@pytest.mark.parametrize("lag", [0, 1, 5, 100])
def test_interleaved_learners_give_same_trips(copy_without_table, lag):
    directory = copy_without_table("v1/run")
    lines_by_learner = {}
    for line in read_journal_lines():
        lines_by_learner.setdefault(json.loads(line).get("learner"), []).append(line)
    run_started, _ = lines_by_learner.pop(None)
    first_lines, second_lines = lines_by_learner.values()
    rows = zip_longest([""] * lag + first_lines, second_lines, fillvalue="")
    (directory / "events.jsonl").write_text(run_started + "".join(map("".join, rows)))
    assert_trips_equal(directory, "v1/run", JOURNAL_COLUMNS)


def test_retried_job_gives_each_trip_once(copy_without_table):
    directory = copy_without_table("v1/run")
    lines = read_journal_lines()
    for count in range(len(lines)):
        for attempts in (lines[:count] + lines, lines + lines[:count]):
            (directory / "events.jsonl").write_text("".join(attempts))
            assert_trips_equal(directory, "v1/run", JOURNAL_COLUMNS)


def test_second_choice_for_vehicle_under_way_adds_no_trip(copy_without_table):
    directory = copy_without_table("v1/run")
    lines = []
    for line in read_journal_lines():
        lines.append(line)
        event = json.loads(line)
        if event["type"] == "route_chosen":
            lines.append(json.dumps(event | {"route": event["route"][1:]}) + "\n")
    (directory / "events.jsonl").write_text("".join(lines))
    assert_trips_equal(directory, "v1/run", JOURNAL_COLUMNS)


def test_complete_part_supersedes_partial_part(copy_without_table):
    directory = copy_without_table("v1/study")
    for path in list(directory.glob("parts/*.parquet")):
        pq.write_table(pq.read_table(path)[:1], path.with_suffix(".partial.parquet"))
    (directory / "parts/.0123.tmp").write_bytes(b"PAR1")
    assert_trips_equal(directory, "v1/study")
    summary = write_and_read_summary(directory)
    assert "The study has unfinished jobs" in " ".join(format_notes(summary, read_manifest(directory)))


@pytest.mark.parametrize("suffix", ["", ".partial"])
def test_study_reads_journal_of_job_without_part(copy_without_table, suffix):
    directory = copy_without_table("v1/study")
    shutil.rmtree(directory / "parts")
    key = read_manifest(directory).worlds["piecewise"].key + "-0123"
    job_directory = directory / "parts" / f"{key}{suffix}"
    job_directory.mkdir(parents=True)
    shutil.copy(FIXTURES / "v1/run/events.jsonl", job_directory)
    assert_trips_equal(directory, "v1/run", JOURNAL_COLUMNS)
    assert set(cosim.load(directory)["world"]) == {"piecewise"}

    part = read_fixture_trips("v1/run").append_column("world", pa.repeat("piecewise", 6))
    pq.write_table(part, directory / "parts" / f"{key}.partial.parquet")
    assert cosim.load(directory)["regret"].notna().tolist() == [True] * 6
