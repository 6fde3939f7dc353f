"""Argument parsing, help, messages and exit codes of the generated commands."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cosim.cli.commands import create_command_group
from cosim.cli.flags import replace_keywords
from cosim.run.settings import LiveSettings
from support import run_cli

# Runs the command in `sys.argv` and replaces `execute_live` with the statement in the first argument.
PATCHED_COMMAND = """
import json, os, signal, sys, types
statement = sys.argv.pop(1)
module = sys.modules["cosim.live.run"] = types.ModuleType("cosim.live.run")
module.execute_live = lambda settings, progress: exec(statement)
from cosim.errors import RunError
from cosim.cli.main import main
main()
"""


def run_python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120)


def parse_live_arguments(*arguments):
    statement = "print(json.dumps(settings.to_stored() | {'agents': settings.agents})); sys.exit()"
    return json.loads(run_python(PATCHED_COMMAND, statement, "live", *arguments).stdout)


def test_values_with_hyphens_repeated_agents_and_sumo_options_reach_the_settings():
    arguments = "city.sumocfg --from --32278#1 --to=-12 --agent ts --agent greedy --fleet -- --seed 3 --help"
    values = parse_live_arguments(*arguments.split())
    assert (values["scenario"], values["origin"], values["destination"]) == ("city.sumocfg", "--32278#1", "-12")
    assert values["agents"] == ["ts", "greedy"]
    assert values["sumo_options"] == ["--seed", "3", "--help"]
    assert (values["fleet"], values["share"], values["seed"]) == (True, False, 0)


def test_jobs_is_automatic_unless_given():
    assert parse_live_arguments()["jobs"] is None
    assert parse_live_arguments("--jobs", "2")["jobs"] == 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("replay --recording a.csv --recording=b.csv", "--recording is given 2 times"),
        ("replay --switch-to a.csv --switch-at 400 --trips 300", "--switch-at (400) must be less than --trips (300)."),
        ("replay --trip 3", "--trips"),
        ("replay -- --step-length 2", "unexpected extra argument"),
        ("live --from a", "Give both --from and --to"),
        ("live --jobs 2 --gui", "--jobs (2) must be 1 with --gui"),
        ("record", "--out"),
        ("agents --check", "Name the agent"),
        ("report missing", "missing"),
    ],
)
def test_invalid_input_exits_2_and_names_the_flag(arguments, expected):
    assert expected in run_cli(*arguments.split(), expected_exit_code=2).stderr


def test_a_study_error_names_a_key_of_the_file_and_the_flag_of_an_override():
    Path("study.toml").write_text("seeds = 0")
    stderr = run_cli("study", "study.toml", "--trips", 0, expected_exit_code=2).stderr
    assert "`seeds` (0)" in stderr
    assert "--trips (0)" in stderr


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`pair_seed`, `origin`, `agents`", "--pair-seed, --from, --agent"),
        ("`begin='07:00'` or `days=2`", "--begin 07:00 or --days 2"),
        ("`fleet=True`", "--fleet"),
        ("`scenario` and `sumo_options`", "SCENARIO and -- SUMO_OPTIONS"),
        ("`works`, `cosim report`, `costs(trip)`", "`works`, `cosim report`, `costs(trip)`"),
    ],
)
def test_only_keywords_of_the_command_become_flags(message, expected):
    assert replace_keywords(message, LiveSettings.get_options()) == expected


@pytest.mark.parametrize(
    ("statement", "exit_code", "expected"),
    [
        (
            "progress.show_note('See `vtype`.'); raise RunError('Lower `days`.')",
            1,
            "See --vtype.\nError: Lower --days.",
        ),
        ("raise MemoryError", 1, "Error: out of memory."),
        ("signal.raise_signal(signal.SIGTERM)", 130, "Interrupted."),
        ("try: signal.raise_signal(signal.SIGINT)\nexcept BaseException: raise ImportError", 130, "Interrupted."),
        (
            "class Finalized:\n def __del__(self): signal.raise_signal(signal.SIGTERM)\nFinalized(); raise ValueError",
            130,
            "Interrupted.",
        ),
    ],
)
def test_failures_and_signals_exit_without_a_traceback(statement, exit_code, expected):
    process = run_python(PATCHED_COMMAND, statement, "live")
    assert (process.returncode, process.stderr.strip()) == (exit_code, expected)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["click", "pydantic", "cosim.replay.run"])
def test_a_signal_during_imports_terminates_silently(signal_number, module):
    script = f"""
import signal, sys
def send_signal(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        signal.raise_signal({signal_number})
sys.addaudithook(send_signal)
from cosim.cli.main import main
main()
"""
    process = run_python(script, "replay", "testbed")
    assert (process.returncode, process.stderr) == (-signal_number, "")


def test_help_shows_the_declared_defaults():
    text = " ".join(run_cli("replay", "--help").stdout.split())
    assert "--trips N The number of trips for each agent, pair and seed. Default: 1000." in text
    assert "Default: pooled, free-flow. Repeatable." in text


@pytest.mark.parametrize("command", [[], *([name] for name in create_command_group().commands)], ids=str)
def test_help_imports_no_heavy_library(command):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from cosim.cli.main import main; main()"
    process = run_python(script, *command, "--help")
    assert process.stdout.startswith("Usage: cosim")
    assert not {"numpy", "pandas", "pydantic", "rich"} & set(process.stdout.splitlines()[-1].split())


def test_version():
    assert run_cli("--version").stdout.startswith("cosim 0.")
