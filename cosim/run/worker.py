"""The code that runs inside a local worker process."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from cosim.hosting.modules import set_added_directories
from cosim.io.interrupts import handle_interrupts
from cosim.io.progress import Progress
from cosim.run.executor import JobFunction, call_job
lazy from cosim.storage.trip_table import build_trip_table
lazy from cosim.traffic.testbed import create_testbed_network

SIGNALS = (signal.SIGINT, signal.SIGTERM)
PARENT_POLL_INTERVAL = 0.2  # seconds
GC_THRESHOLD = 100_000  # allocations; the default spends a fifth of the import time searching for cycles


class _PipeProgress(Progress):
    """Sends each call to the parent process as a method name and its arguments."""

    def __init__(self, connection: Connection, relays_stages: bool) -> None:
        self._connection = connection
        self._relays_stages = relays_stages

    def start_stage(self, description: str, total: float | None = None) -> None:
        if self._relays_stages:
            self._connection.send(("start_stage", (description, total)))

    def advance(self, amount: float = 1) -> None:
        if self._relays_stages:
            self._connection.send(("advance", (amount,)))

    def show_note(self, message: str) -> None:
        self._connection.send(("show_note", (message,)))


@dataclass
class _WorkerState:
    connection: Connection
    function: JobFunction[Any, Any] | None = None


_state: _WorkerState
_signal_handlers = ExitStack()  # open for the life of the process


def initialize_worker(connection: Connection, parent_pid: int, agent_directories: list[str]) -> None:
    """Prepare a new worker process, whose `SIGNALS` are blocked.

    Args:
        connection: The pipe for progress messages.
        parent_pid: The process whose end also ends this one.
        agent_directories: The entries that agents added to the parent's `sys.path`.
    """
    global _state
    gc.set_threshold(GC_THRESHOLD)
    _state = _WorkerState(connection)
    set_added_directories(agent_directories)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the parent forwards interrupts by it, so it may not be ignored
    _signal_handlers.enter_context(handle_interrupts())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def preload_libraries() -> None:
    """Import the libraries that every job uses, and load the compiled search, which initializes numba."""
    build_trip_table([], [], create_testbed_network())
    create_testbed_network().reachable(0)


def run_job(job: object, payload: bytes | None, relays_stages: bool) -> bytes:
    """Apply the worker's job function.

    Args:
        job: The job.
        payload: The pickled job function, until a job of this process has succeeded in loading it.
        relays_stages: Whether to send stages as well as notes.

    Returns:
        The pickled result or exception.
    """
    if payload:
        _state.function = pickle.loads(payload)
    assert _state.function
    result = call_job(_state.function, job, _PipeProgress(_state.connection, relays_stages))
    sys.stdout.flush()  # what an agent printed; the process is killed when the jobs are done
    return cloudpickle.dumps(result)


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_INTERVAL)
    os._exit(1)
