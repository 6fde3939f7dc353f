"""SIGTERM at seeded random moments loses no finished trip, and leaves nothing that blocks a retry."""

import ctypes
import json
import random
import signal
import time
from pathlib import Path

import pandas as pd
import pytest

import cosim
from processes import start_process
from roads import format_flow, write_fork_scenario
from support import COSIM_COMMAND, run_cli

# It logs each trip whose end it can infer: a replay ends a trip before it asks the same learner for the next route.
AGENT = """
import os
import cosim

class Logging(cosim.Agent):
    def setup(self):
        self.seed = self.rng.bit_generator.seed_seq.entropy

    def costs(self, trip):
        if trip.number:
            with open(os.environ["TRIP_LOG"], "a", buffering=1) as file:
                file.write(f"{self.seed} {trip.number - 1}\\n")
        return self.network.free_flow * self.rng.lognormal(0, 0.5, len(self.network))
"""
SIGNAL_COUNTS = {"replay": 14, "live": 14, "study": 12, "record": 10}
KEYS = ["seed", "trip"]


def build_arguments(command, config, jobs):
    if command == "record":
        return ["record", config]
    if command == "study":
        return ["study", "study.toml", "--jobs", jobs]
    size = "--trips 1500 --recording day.parquet" if command == "replay" else "--trips 60 --every 60"
    return [command, config, *f"--from in --to out --agent agent.py:Logging --seeds 2 --jobs {jobs} {size}".split()]


def read_finished_keys(command, output_directory):
    """Return the (seed, trip) of each finished trip, from the agent's log or from the journal."""
    if command != "live":
        return {tuple(map(int, line.split())) for line in Path("trips.log").read_text().splitlines()}
    journal = output_directory / "events.jsonl"
    events = [json.loads(line) for line in journal.read_text().splitlines()] if journal.exists() else []
    seeds = {event["learner"]: event["seed"] for event in events if event["type"] == "learner_started"}
    return {(seeds[event["learner"]], event["number"]) for event in events if event["type"] == "trip_ended"}


def check_interrupted_run(command, output_directory, expected):
    finished_keys = read_finished_keys(command, output_directory)
    if not (output_directory / "run.json").exists():
        assert not finished_keys
        assert not output_directory.exists()
        return 0
    status = json.loads((output_directory / "run.json").read_text())["status"]
    assert status in ("interrupted", "finished")
    assert (output_directory / "trips.parquet").exists()
    assert (output_directory / "report.html").exists()
    trips = cosim.load(output_directory).set_index(KEYS).query("status != 'unfinished'")
    assert finished_keys <= set(trips.index)
    assert status == "interrupted" or len(trips) == len(expected)
    assert trips["regret"].notna().all()
    columns = ["route", "edge_times"] if command == "live" else ["route", "edge_times", "regret"]
    pd.testing.assert_frame_equal(trips[columns], expected.loc[trips.index, columns])
    return len(trips)


@pytest.mark.parametrize("command", SIGNAL_COUNTS)
def test_sigterm_at_random_moments_loses_no_finished_trip(tmp_path, monkeypatch, command):
    config = write_fork_scenario(tmp_path, format_flow(20_000 if command == "record" else 5_000))
    cosim.record(config, out="day.parquet")
    Path("agent.py").write_text(AGENT)
    Path("study.toml").write_text(
        f'scenario = "{config}"\nrecording = "day.parquet"\nfrom = "in"\nto = "out"\n'
        'agents = ["agent.py:Logging"]\nseeds = 6\ntrips = 500\n'
    )
    monkeypatch.setenv("TRIP_LOG", str(tmp_path / "trips.log"))
    suffix = ".parquet" if command == "record" else ""
    for name in ("cold", "expected"):  # the second run has a warm cache, as the interrupted ones do
        start_time = time.monotonic()
        run_cli(*build_arguments(command, config, 2), "--out", name + suffix)
        duration = time.monotonic() - start_time
    expected = pd.read_parquet("expected.parquet") if suffix else cosim.load("expected").set_index(KEYS)
    rng = random.Random(command)
    signal_count = SIGNAL_COUNTS[command]
    exit_codes = []
    for index in range(signal_count):
        out = tmp_path / f"out{index}{suffix}"
        Path("trips.log").write_text("")
        arguments = build_arguments(command, config, rng.choice([1, 2]))
        with start_process(*COSIM_COMMAND, *arguments, "--out", out) as process:
            time.sleep(duration * (index + rng.random()) / signal_count)  # one moment in each part of the run
            process.send_signal(signal.SIGTERM)
            stderr = process.communicate(timeout=120)[1]
        assert process.returncode in (0, 130, -signal.SIGTERM), stderr
        assert "Traceback" not in stderr and "failed" not in stderr, stderr
        exit_codes.append(process.returncode)
        if command != "record":
            check_interrupted_run(command, out, expected)
        elif out.exists():
            pd.testing.assert_frame_equal(pd.read_parquet(out), expected)
        assert not [*tmp_path.rglob("*.tmp"), *tmp_path.rglob(".cosim*")]
    assert 130 in exit_codes


def test_a_signal_during_scoring_keeps_the_trips_and_the_report_command_scores_them(monkeypatch):
    options = {"agents": "ts", "trips": 50}
    expected = cosim.run_replay("testbed", out="expected", **options).drop(columns="compute_time")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cosim.io.interrupts.REPEAT_INTERVAL", 0)
        patch.setattr(cosim.Network, "cost_via", lambda *_: signal.raise_signal(signal.SIGTERM))
        cosim.run_replay("testbed", out="out", **options)
    assert len(cosim.load("out")) == 50
    assert cosim.load("out")["regret"].isna().all()
    run_cli("report", "out")
    pd.testing.assert_frame_equal(cosim.load("out").drop(columns="compute_time"), expected)


@pytest.mark.parametrize("replacement", [None, SystemError])
def test_an_interrupt_that_an_agent_swallows_or_wraps_still_ends_the_run(replacement):
    class Swallowing(cosim.Agent):
        def costs(self, trip):
            try:
                if trip.number == 3:
                    signal.raise_signal(signal.SIGTERM)
            except KeyboardInterrupt:
                if replacement:
                    raise replacement from None
            return self.network.free_flow

    with pytest.raises(KeyboardInterrupt):
        cosim.run_replay("testbed", agents=[Swallowing], trips=50, out="out")
    assert json.loads(Path("out/run.json").read_text())["status"] == "interrupted"
    assert len(cosim.load("out")) in (3, 4)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_interrupt_inside_a_c_callback_ends_the_run_without_a_traceback(monkeypatch):
    class CallingBack(cosim.Agent):
        def costs(self, trip):
            if trip.number == 3:
                ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()
            return self.network.free_flow

    unraisable_errors = []
    monkeypatch.setattr("sys.unraisablehook", unraisable_errors.append)
    with pytest.raises(KeyboardInterrupt):
        cosim.run_replay("testbed", agents=[CallingBack], trips=50, out="out")
    assert len(cosim.load("out")) in (3, 4)
    assert not unraisable_errors
