import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import distributed
import pandas as pd
import pytest

import cosim
from cosim.scenario.resolve import open_scenario
from processes import start_process
from support import COSIM_COMMAND, run_cli, wait_until

DASK = (sys.executable, "-m", "dask")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
NO_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
LIVE = {"mode": "live", "scenario": "town.sumocfg", "recording": None, "begin": "03:00", "end": "03:25", "warmup": 0}
LIVE |= {"trips": 2, "seeds": 2}


def drop_variable_columns(trips):
    return trips.drop(columns=["compute_time", "world"], errors="ignore")


@pytest.fixture
def live_project(project):
    """The project with a copy of the town, whose configuration names its files by absolute paths."""
    directory = project().parent
    town = open_scenario("town")
    net, routes = (path.copy_into(directory) for path in (town.net, *town.get_paths("route-files")))
    options = f'<net-file value="{net}"/><route-files value="{routes}"/>'
    (directory / "town.sumocfg").write_text(f"<configuration>{options}</configuration>")
    (directory / "slow.add.xml").write_text('<additional><vType id="slow" maxSpeed="9"/></additional>')
    options = 'vtype = "slow"\nsumo-options = ["-a", "slow.add.xml", "--tripinfo-output", "info.xml"]\n'
    return lambda more="", **keys: project(options + more, **LIVE | keys)


def test_workers_of_a_separate_scheduler_need_none_of_the_users_files(project, live_project, starts, tmp_path):
    path = live_project()
    live = path.rename(path.with_name("live.toml"))
    studies = {"live": live, "replay": project(seeds=3)}
    expected = {name: cosim.run_study(path, out=f"local-{name}") for name, path in studies.items()}
    Path("starts").write_text("")
    with ExitStack() as stack:
        stack.enter_context(
            start_process(*DASK, "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", "at.json", **NO_OUTPUT)
        )
        wait_until(lambda: Path("at.json").exists() and Path("at.json").read_text().endswith("}"))
        address = json.loads(Path("at.json").read_text())["address"]
        commands = [
            (*COSIM_COMMAND, "study", path, "--out", name, "--scheduler", address) for name, path in studies.items()
        ]
        running = [stack.enter_context(start_process(*command)) for command in commands]
        client = stack.enter_context(distributed.Client(address))
        wait_until(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) == 2 + 12)
        live.parent.rename("moved away")
        workers = []
        for name in ("one", "two"):
            home = tmp_path / name
            home.mkdir()
            environment = os.environ | {"COSIM_CACHE": str(home), "TMPDIR": str(home)}
            worker = start_process(
                *DASK, "worker", address, *LOOPBACK, "--no-nanny", cwd=home, env=environment, **NO_OUTPUT
            )
            workers.append(stack.enter_context(worker).pid)
        for study in running:
            stderr = study.communicate(timeout=300)[1]
            assert study.returncode == 0, stderr
        plugins = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    assert not [name for name in plugins if name.startswith("cosim")]
    assert starts() and set(starts()) <= set(workers)
    for name, trips in expected.items():
        pd.testing.assert_frame_equal(drop_variable_columns(cosim.load(name)), drop_variable_columns(trips))


def test_an_absent_scheduler_is_a_user_error(project, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "0.3s")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        stderr = run_cli("study", project(), "--scheduler", address, expected_exit_code=2).stderr
    assert f"No Dask scheduler answers at {address}" in stderr


def test_a_live_study_has_the_trips_of_a_live_run_and_knows_who_shares_a_simulation(live_project, starts):
    path = live_project()
    trips = cosim.run_study(path, out="out", jobs=2)
    options = {key: value for key, value in LIVE.items() if key not in ("mode", "scenario")}
    options |= {"vtype": "slow", "sumo_options": ["-a", path.with_name("slow.add.xml")]}
    local = cosim.run_live(path.with_name("town.sumocfg"), agents=[f"{path.parent}/mine.py:Mine", "ts"], **options)
    pd.testing.assert_frame_equal(
        drop_variable_columns(trips).drop(columns="agent"), drop_variable_columns(local).drop(columns="agent")
    )
    means = [cosim.load_world(directory, seed=1).means(11_000) for directory in ("out", local.attrs["out"])]
    assert (means[0] == means[1]).all()
    assert len(list(Path("out/parts").glob("*/sumo/*/info.xml"))) == 2
    assert "Probes were" in Path("out/report.html").read_text()
    more = {"agents": ["mine.py:Mine", "ts", "greedy"]}
    assert "0 done, 2 to do" in run_cli("study", live_project(**more), "--out", "out", "--dry-run").stdout


def test_isolated_live_agents_are_added_one_by_one(live_project, starts):
    cosim.run_study(live_project("isolate = true", agents=["mine.py:Mine"], seeds=1), out="out")
    trips = cosim.run_study(live_project("isolate = true", seeds=1), out="out")
    assert len(starts()) == 2
    assert trips.groupby("agent").size().to_dict() == {"mine.py:Mine": 4, "ts": 4}
