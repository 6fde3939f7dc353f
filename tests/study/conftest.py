import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

AGENT = """
import os, pathlib, time
import cosim
from beside import SPREAD

class Mine(cosim.Agent):
    '''Logs each start, and from the fourth on waits while a file named block exists.'''

    fail_on: int = -1

    def setup(self):
        directory = pathlib.Path(os.environ["STUDY_TEST_DIRECTORY"])
        with (directory / "starts").open("a") as file:
            print(os.getpid(), file=file)
        while (directory / "block").exists() and len((directory / "starts").read_text().split()) > 3:
            time.sleep(0.05)

    def costs(self, trip):
        is_fixed = pathlib.Path(os.environ["STUDY_TEST_DIRECTORY"], "fixed").exists()
        if trip.pair == self.fail_on and trip.number == 2 and not is_fixed:
            raise ValueError("no idea")
        return self.network.free_flow * self.rng.lognormal(0, SPREAD, len(self.network))
"""


@pytest.fixture
def project(tmp_path, monkeypatch, grid_file, grid):
    """A user's directory with a city, a recording and an agent in two files. Call it to write its study file."""
    directory = tmp_path / "my project"
    rng = np.random.default_rng(0)
    directory.mkdir()
    monkeypatch.setenv("STUDY_TEST_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))  # every test's project has a module of this name
    sys.modules.pop("beside", None)
    shutil.copy(grid_file, directory / "city.net.xml")
    rows = (f"{edge},{rng.uniform(0, 86400)},{rng.uniform(5, 40)}\n" for edge in grid.edge_ids * 9)
    (directory / "day.csv").write_text("edge,entered,travel_time\n" + "".join(rows))
    (directory / "mine.py").write_text(AGENT)
    (directory / "beside.py").write_text("SPREAD = 0.5\n")
    Path("starts").touch()

    def write_study(extra_lines="", **keys):
        defaults = {"scenario": "city.net.xml", "recording": "day.csv", "trips": 8, "agents": ["mine.py:Mine", "ts"]}
        lines = (f"{key} = {value!r}\n" for key, value in (defaults | keys).items() if value is not None)
        (directory / "study.toml").write_text("".join(lines) + extra_lines)
        return directory / "study.toml"

    return write_study


@pytest.fixture
def starts():
    """A function that lists the process id of each learner of the user's agent so far."""
    return lambda: [int(line) for line in Path("starts").read_text().split()]


@pytest.fixture(autouse=True)
def skip_pdf_figures(monkeypatch):
    """They take most of a tiny study's time. The command still draws them, and the report's tests look at them."""
    monkeypatch.setattr("cosim.report.writer.write_paper", lambda *_: None)
