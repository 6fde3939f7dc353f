"""The signatures of the Python functions, at run time and for a type checker."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cosim
from support import ROOT

VALID_CALLS = """
from pathlib import Path
cosim.run_live(Path("a.sumocfg"), begin="07:00", end=28_800, trips=None, agents="ts", sumo_options=["--scale", "2"])
cosim.run_replay(scenario="town", agents=Cautious, works=(2, None), works_edges="a", pairs=Path("p.csv"), jobs=2)
cosim.run_study("a.toml", out="run", scenario="lust", world=["kde", "linear"], mode="live", days=2, agents=[Cautious])
cosim.ReplayEnv("testbed", trips=5, render_mode=None)
"""
INVALID_CALLS = {
    "cosim.run_live(tripz=5)": "call-arg",
    "cosim.run_live(works='1:')": "call-arg",
    "cosim.run_replay(trips='many')": "arg-type",
    "cosim.run_replay(bandwidth='scott')": "arg-type",
    "cosim.run_replay(agents=[int])": "list-item",
    "cosim.record('town')": "call-arg",
    "cosim.record(out='day.csv').rows": "attr-defined",
    "cosim.run_study('a.toml', broker='mqtt://host')": "call-arg",
    "cosim.ReplayEnv(seed=1)": "call-arg",
}


@pytest.mark.parametrize("name", ["run_live", "run_replay", "record", "run_study"])
def test_every_parameter_is_explicit_and_documented(name):
    function = getattr(cosim, name)
    first, *others = inspect.signature(function).parameters.values()
    assert first.kind is first.POSITIONAL_OR_KEYWORD
    assert {parameter.kind for parameter in others} == {first.KEYWORD_ONLY}
    documented = re.findall(r"^    (\w+): \S", function.__doc__.partition("Returns:")[0], re.MULTILINE)
    assert documented == [parameter.name for parameter in (first, *others)]


def test_signatures_show_the_defaults():
    parameters = inspect.signature(cosim.run_replay).parameters
    assert [parameters[name].default for name in ("scenario", "trips", "jobs")] == ["town", 1000, 1]
    assert inspect.signature(cosim.run_study).parameters["trips"].default is None


def test_an_unknown_keyword_gets_a_suggestion():
    with pytest.raises(cosim.UserError, match="Did you mean 'trips'"):
        cosim.run_replay("testbed", tripz=2)
    with pytest.raises(cosim.UserError, match="Did you mean 'trips'"):
        cosim.run_study("testbed", tripz=2)


def test_mypy_accepts_the_manual_and_rejects_wrong_calls():
    example = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL | re.MULTILINE)
    lines = [*"".join([*example, VALID_CALLS]).splitlines(), *INVALID_CALLS]
    Path("script.py").write_text("\n".join(lines))
    # Analyzing the libraries would take most of the time, and cosim's parameters do not use their types.
    flags = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    command = [sys.executable, "-m", "mypy", *flags, "script.py"]
    output = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    errors = re.findall(r"script\.py:(\d+): error: .*\[([\w-]+)\]$", output, re.MULTILINE)
    assert {lines[int(number) - 1]: code for number, code in errors} == INVALID_CALLS, output
