"""Fixtures for the tests that use a broker."""

import subprocess

import pytest

from bus.mosquitto import Mosquitto
from cosim.bus.config import CA_FILE_VARIABLE, PASSWORD_VARIABLE


@pytest.fixture(autouse=True)
def clear_broker_credentials(monkeypatch):
    for variable in (CA_FILE_VARIABLE, PASSWORD_VARIABLE):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


@pytest.fixture
def start_process():
    """Start a process that does not outlive the test. Its stderr is redirected to its stdout."""
    processes = []

    def start_command(*command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen([str(part) for part in command], **pipes | options))
        return processes[-1]

    yield start_command
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def grid_options(grid_file):
    """Settings for a replay with several learners for each agent."""
    return {"scenario": str(grid_file), "world": "linear", "pairs": 2, "seeds": 2}
