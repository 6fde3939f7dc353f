"""Paths and utilities that several test modules use."""

import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = ROOT.parent / "shared" / "data"
COSIM_COMMAND = (sys.executable, "-m", "cosim")


def run_cli(*arguments, expected_exit_code=0, **options):
    """Run the `cosim` command in a subprocess, and assert its exit code and that it prints no traceback.

    Args:
        *arguments: The command-line arguments.
        expect: The expected exit code.
        **options: Keywords for `subprocess.run`.

    Returns:
        The completed process, with its output as text.
    """
    result = subprocess.run(
        [*COSIM_COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == expected_exit_code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def wait_until(condition, timeout=120):
    """Poll a condition until it is true.

    Args:
        condition: A function without parameters.
        seconds: The timeout.

    Returns:
        The first true value that `condition` returns.
    """
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)
