"""Nothing that happens during a run changes its inputs, and a job's failure stays in that job."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cosim
from roads import format_flow, write_fork_scenario
from support import run_cli

FAILING_AGENT = """
import asyncio, os
import cosim

class Failing(cosim.Agent):
    how = "exit"

    def costs(self, trip):
        if trip.pair == 0 and trip.number == 2:
            if self.how == "exit":
                os._exit(0)
            raise asyncio.CancelledError
        return self.network.free_flow
"""
# Its first learner deletes the cache and overwrites every input.
VANDAL_AGENT = """
import os, pathlib, shutil
import cosim
from weights import SPREAD

class Vandal(cosim.Agent):
    def setup(self):
        if os.environ.get("INPUT_DIRECTORY"):
            shutil.rmtree(os.environ["COSIM_CACHE"], ignore_errors=True)
            for path in pathlib.Path(os.environ["INPUT_DIRECTORY"]).glob("*.*"):
                path.write_text("overwritten")

    def costs(self, trip):
        return self.network.free_flow * self.rng.lognormal(0, SPREAD, len(self.network))
"""


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(("how", "message", "kept_count"), [("exit", "died", 0), ("cancel", "CancelledError", 2)])
def test_an_agent_that_exits_or_is_cancelled_fails_only_its_job(grid_file, jobs, how, message, kept_count):
    Path("agent.py").write_text(FAILING_AGENT)
    arguments = f"--world linear --agent agent.py:Failing:how={how} --agent ts --trips 5 --jobs {jobs} --out out"
    assert message in run_cli("replay", grid_file, *arguments.split(), expected_exit_code=1).stderr
    assert len(cosim.load("out")) == 3 * 5 + kept_count
    assert json.loads(Path("out/run.json").read_text())["status"] == "failed"


@pytest.mark.parametrize("mode", ["replay", "live"])
@pytest.mark.parametrize("is_study", [False, True])
def test_jobs_read_the_checksummed_inputs_and_a_moved_directory_is_complete(tmp_path, monkeypatch, mode, is_study):
    monkeypatch.setenv("COSIM_CACHE", str(tmp_path / "cache"))
    project = tmp_path / "project"
    project.mkdir()
    config = write_fork_scenario(project, format_flow(900))
    cosim.record(config, out=project / "day.parquet")
    (project / "pairs.csv").write_text("origin,destination\nin,out\n")
    (project / "agent.py").write_text(VANDAL_AGENT)
    (project / "weights.py").write_text("SPREAD = 0.5\n")
    (project / "study.toml").write_text(f"mode = {mode!r}\n")
    options = {"scenario": config, "recording": project / "day.parquet", "pairs": project / "pairs.csv"}
    options |= {"agents": [f"{project}/agent.py:Vandal"], "trips": 3, "seeds": 3, "jobs": 2}

    def run_trips(out):
        if is_study:
            return cosim.run_study(project / "study.toml", out=out, **options).drop(columns="compute_time")
        return getattr(cosim, f"run_{mode}")(out=out, **options).drop(columns="compute_time")

    expected = run_trips("undisturbed")
    expected_means = cosim.load_world("undisturbed").means(300)
    monkeypatch.setenv("INPUT_DIRECTORY", str(project))
    pd.testing.assert_frame_equal(run_trips("disturbed"), expected)
    assert config.read_text() == "overwritten"
    assert expected["regret"].notna().all()
    manifests = [json.loads(Path(name, "run.json").read_text()) for name in ("undisturbed", "disturbed")]
    assert manifests[0]["inputs"] == manifests[1]["inputs"]
    shutil.rmtree(os.environ["COSIM_CACHE"], ignore_errors=True)
    np.testing.assert_array_equal(cosim.load_world(Path("disturbed").rename("moved")).means(300), expected_means)


def test_live_seeds_give_the_same_trips_in_two_processes(tmp_path):
    options = {"agents": ["ts", "free-flow"], "origin": "in", "destination": "out", "trips": 4, "seeds": 4}
    config = write_fork_scenario(tmp_path, format_flow(900))
    serial = cosim.run_live(config, out="serial", **options)
    parallel = cosim.run_live(config, out="parallel", jobs=2, **options)
    pd.testing.assert_frame_equal(parallel.drop(columns="compute_time"), serial.drop(columns="compute_time"))
    event_types = [json.loads(line)["type"] for line in Path("parallel/events.jsonl").read_text().splitlines()]
    assert event_types.count("trip_ended") == len(parallel) == 32
    assert (event_types[0], event_types[-1], event_types.count("run_ended")) == ("run_started", "run_ended", 1)


def test_a_worker_does_not_import_the_module_of_an_earlier_agent_with_the_same_name():
    for name in ("first", "second"):
        Path(name).mkdir()
        Path(name, "identity.py").write_text(f"NAME = {name!r}\n")
        Path(name, "agent.py").write_text(
            "import cosim, identity\n"
            "class Checking(cosim.Agent):\n"
            "    def costs(self, trip):\n"
            f"        assert identity.NAME == {name!r}\n"
            "        return self.network.free_flow\n"
        )
        assert len(cosim.run_replay("testbed", agents=f"{name}/agent.py:Checking", trips=1, seeds=2, jobs=2)) == 2
