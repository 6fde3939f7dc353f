"""The built wheel, run outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import cosim
from support import ROOT

PACKAGE_DIRECTORIES = {"cosim": "cosim", "cosim_agents": "agents/cosim_agents", "cosim_scenarios": "scenarios"}


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.*") if "__pycache__" not in path.parts}


def test_the_wheel_is_complete_and_its_demo_shows_learning(tmp_path):
    source_directory = tmp_path / "source"
    site_directory = tmp_path / "site"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "node_modules", "*.egg-info", "runs")
    shutil.copytree(ROOT, source_directory, ignore=ignored)
    build_command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", source_directory]
    subprocess.run(build_command, check=True)
    zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))).extractall(site_directory)
    for package, directory in PACKAGE_DIRECTORIES.items():
        assert list_files(site_directory / package) == list_files(ROOT / directory)

    # -S skips the .pth file that points at the checkout; the libraries come from this environment.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site_directory), sysconfig.get_path("purelib")])}
    demo_command = [sys.executable, "-S", "-m", "cosim", "demo", "--out", "run"]
    stdout = subprocess.check_output(demo_command, env=environment, text=True)
    assert stdout.splitlines()[-1].endswith(str(tmp_path / "run" / "report.html"))
    mean_times = cosim.load("run").pivot_table("travel_time", "agent", "day")
    first_day = mean_times.iloc[:, 0]
    last_day = mean_times.iloc[:, -1]
    assert last_day["ts"] < first_day["ts"]
    assert (last_day.drop(["free-flow", "sumo-router"]) < last_day["free-flow"]).all()
