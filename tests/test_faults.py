"""A full disk, caused by a limit on the size of files."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import cosim
from cosim.core.events import LearnerEnded
from cosim.storage.journal import open_journal, read_journal
from roads import format_flow, write_fork_scenario
from support import run_cli

# Between its second and third trip, SUMO's vehroute file cannot grow. The journal is smaller than the limit.
LIMITING_AGENT = """
import resource
import cosim

class Limiting(cosim.Agent):
    fail = False

    def costs(self, trip):
        limit = 20_000 if trip.number == 1 else resource.RLIM_INFINITY
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        assert not (self.fail and trip.number == 3)
        return self.network.free_flow
"""
JOURNAL_WRITER = """
import pathlib, sys
from cosim.core.events import LearnerEnded
from cosim.storage.journal import open_journal

with open_journal(pathlib.Path()) as journal:
    for index in range(2000):
        journal(LearnerEnded(learner=f"{sys.argv[1]}{index}"))
"""


def create_size_limiter(size):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit_file_size


def test_full_disk_ends_a_live_run_and_preserves_its_trips(tmp_path):
    command = [
        "live",
        write_fork_scenario(tmp_path, format_flow(10**6, 600)),
        *"--from in --to out --agent free-flow --every 60".split(),
    ]
    run_cli(*command, "--trips", 1)  # fills the caches
    stderr = run_cli(*command, "--out", "run", expected_exit_code=1, preexec_fn=create_size_limiter(200_000)).stderr
    assert "File too large" in stderr
    assert "finished trips are in" in stderr
    ended_count = sum("trip_ended" in line for line in Path("run/events.jsonl").read_text().split("\n")[:-1])
    assert ended_count > 50
    # The write that failed may have been the end of a trip, which the table still gets.
    assert (cosim.load("run").status == "arrived").sum() in (ended_count, ended_count + 1)


def test_full_disk_leaves_no_partial_recording(tmp_path):
    config = write_fork_scenario(tmp_path, format_flow(20_000))
    run_cli("record", config, "--end", 100, "--out", "short.parquet")
    stderr = run_cli(
        "record", config, "--out", "day.parquet", expected_exit_code=1, preexec_fn=create_size_limiter(100_000)
    ).stderr
    assert "disk" in stderr
    assert not [*tmp_path.glob("day*"), *tmp_path.glob(".cosim*")]


@pytest.mark.parametrize("agent_fails", [False, True])
def test_output_of_a_temporarily_full_disk_is_never_scored(tmp_path, agent_fails):
    Path("agent.py").write_text(LIMITING_AGENT)
    arguments = f"--from in --to out --agent agent.py:Limiting:fail={agent_fails} --begin 0 --every 1500 --trips 4"
    stderr = run_cli(
        "live",
        write_fork_scenario(tmp_path, format_flow(5000)),
        *arguments.split(),
        "--out",
        "run",
        expected_exit_code=1,
    ).stderr
    assert "disk full" in stderr
    assert ("AssertionError" in stderr) == agent_fails
    assert json.loads(Path("run/run.json").read_text())["status"] == "failed"
    run_cli("report", "run")
    trips = cosim.load("run")
    assert list(trips.status) == ["arrived"] * (3 if agent_fails else 4)
    assert trips.regret.isna().all()
    with pytest.raises(cosim.UserError, match="not scored"):
        cosim.load_world("run")


def test_short_write_does_not_damage_the_lines_of_other_writers(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", JOURNAL_WRITER, "a"],
        preexec_fn=create_size_limiter(1000),
        capture_output=True,
        text=True,
    )
    assert "File too large" in result.stderr
    expected = [json.loads(line)["learner"] for line in Path("events.jsonl").read_text().splitlines()]
    assert expected[-1] == f"a{len(expected) - 1}"
    with Path("events.jsonl").open("a") as file:
        file.write('{"type":"learner_en')  # as left by a writer that was killed during a write
    assert [event.learner for event in read_journal(tmp_path)] == expected
    with open_journal(tmp_path) as journal:
        journal(LearnerEnded(learner="b"))
    assert [json.loads(line)["learner"] for line in Path("events.jsonl").read_text().splitlines()] == [*expected, "b"]


def test_concurrent_writers_append_whole_lines(tmp_path):
    processes = [subprocess.Popen([sys.executable, "-c", JOURNAL_WRITER, prefix]) for prefix in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    names = [event.learner for event in read_journal(tmp_path)]
    for prefix in "ab":
        assert [name for name in names if name[0] == prefix] == [f"{prefix}{index}" for index in range(2000)]
