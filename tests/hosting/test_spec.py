"""User-defined agents: their options, their source files and their errors."""

import pytest

import cosim
from cosim.hosting.spec import parse_spec
from support import run_cli

AGENT_SOURCE = """
import asyncio
import numpy as np
import cosim
from helper import FACTOR

class Plain(cosim.Agent):
    factor = 1
    label: str = "x"
    limit: int | None = None

    def costs(self, trip):
        return self.network.free_flow * self.factor * FACTOR

class Classic(Plain):
    def __init__(self, network, rng, timeout=3):
        super().__init__(network, rng)
        self.timeout = timeout

class Forwarding(Plain):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)

class Faulty(Plain):
    def choose(self, trip):
        if trip.number < 3:
            return super().choose(trip)
        if self.label == "raise":
            raise KeyError("oops")
        if self.label == "cancel":
            raise asyncio.CancelledError
        if self.label == "exit":
            raise SystemExit(0)
        return [trip.origin, trip.destination] if self.label == "jump" else super().choose(trip)

    def costs(self, trip):
        invalid = {"nan": np.full(len(self.network), np.nan), "short": [1.0], "nothing": None}
        return invalid[self.label] if trip.number >= 3 else super().costs(trip)
"""


@pytest.fixture(autouse=True)
def write_agent_files(tmp_path):
    (tmp_path / "mine.py").write_text(AGENT_SOURCE)
    (tmp_path / "helper.py").write_text("FACTOR = 2")


@pytest.mark.parametrize(
    ("spec", "name", "value"),
    [
        ("mine.py:Plain:factor=1.5", "factor", 1.5),
        ("mine.py:Plain:label=a:b,c, limit=4", "label", "a:b,c"),
        ("mine.py:Plain:label=none", "label", "none"),
        ("mine.py:Plain:limit=none", "limit", None),
        ("mine.py:Classic:timeout=7", "timeout", 7),
        ("mine.py:Classic:factor=3", "factor", 3),
        ("mine.py:Forwarding:limit=4", "limit", 4),
        ("ts:informed=True", "informed", True),
    ],
)
def test_options_reach_the_agent(grid, spec, name, value):
    actual = getattr(parse_spec(spec).create_agent(grid, None), name)
    assert (actual, type(actual)) == (value, type(value))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("bayes-ubc", "Did you mean 'bayes-ucb'"),
        ("ts:informd=true", "Did you mean 'informed'"),
        ("ts:informed=maybe", "cannot take informed=maybe"),
        ("ts:informed", "key=value"),
        ("ts:window=1,window=2", "each once"),
        ("mine.py:Plain:factor=nan", "cannot take"),
        ("mine.py:Plian", "Did you mean 'Plain'"),
        ("mine.py", "FILE.py:Class"),
        ("yours.py:Plain", "does not exist"),
        ("remote:name=", "name"),
        (42, "not an agent"),
    ],
)
def test_invalid_spec_raises_user_error(spec, message):
    with pytest.raises(cosim.UserError, match=message):
        parse_spec(spec)


def test_each_file_imports_the_current_module_of_its_own_directory(tmp_path, grid):
    def load_factor(directory):
        return parse_spec(f"{directory}/mine.py:Plain").create_agent(grid, None).costs(None)[0] / grid.free_flow[0]

    (tmp_path / "other").mkdir()
    (tmp_path / "other/mine.py").write_text(AGENT_SOURCE)
    (tmp_path / "other/helper.py").write_text("FACTOR = 4")
    assert (load_factor("."), load_factor("other")) == (2, 4)
    (tmp_path / "helper.py").write_text("FACTOR = 16")
    assert (load_factor("."), load_factor("other")) == (16, 4)


def test_import_error_names_the_file_and_line(tmp_path):
    (tmp_path / "broken.py").write_text("import cosim\nimport nowhere")
    with pytest.raises(cosim.UserError, match=r"No module named 'nowhere'.*broken\.py, line 2"):
        parse_spec("broken.py:X")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"KeyError.*mine\.py, line"),
        ("exit", "SystemExit"),
        ("cancel", "CancelledError"),
        ("jump", "illegal route"),
        ("nan", "NaN"),
        ("short", "one number for each"),
        ("nothing", "one number for each"),
    ],
)
def test_agent_error_names_the_agent_and_keeps_finished_trips(fault, message):
    spec = f"mine.py:Faulty:label={fault}"
    with pytest.raises(cosim.AgentError, match=f"'{spec}'.*trip 3.*{message}|'{spec}'.*{message}.*trip 3"):
        cosim.run_replay("testbed", agents=["free-flow", spec], trips=9, out="run")
    assert cosim.load("run").agent.value_counts().to_dict() == {"free-flow": 9, spec: 3}


def test_exit_code_is_1_for_agent_error_and_2_for_user_error():
    assert (
        "finished trips are in"
        in run_cli(
            "replay", "testbed", "--agent", "mine.py:Faulty:label=nan", "--out", "run", expected_exit_code=1
        ).stderr
    )
    assert "another run" in run_cli("replay", "testbed", "--out", "run", expected_exit_code=2).stderr
