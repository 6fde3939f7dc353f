"""Shared benchmark utilities: data paths, timing of whole commands, and Markdown tables."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
SHARED_DIRECTORY = Path(os.environ.get("COSIM_SHARED") or ROOT.parent / "shared")
DATA_DIRECTORY = SHARED_DIRECTORY / "data"
TOOLS_DIRECTORY = SHARED_DIRECTORY / "tools"
LUXEMBOURG_CONFIG = DATA_DIRECTORY / "luxembourg" / "luxembourg.sumocfg"
LUXEMBOURG_NETWORK = DATA_DIRECTORY / "luxembourg" / "luxembourg.net.xml.gz"
LUXEMBOURG_PAIRS = DATA_DIRECTORY / "luxembourg" / "pairs.csv"
LUXEMBOURG_DAY = DATA_DIRECTORY / "luxembourg" / "day.parquet"
LUXEMBOURG_BUSY_DAY = DATA_DIRECTORY / "luxembourg" / "busy-day.parquet"
BOLOGNA_CONFIG = DATA_DIRECTORY / "bologna" / "run.sumocfg"
WILDAU_CONFIG = DATA_DIRECTORY / "wildau" / "flow1_Spaet.sumocfg"

# The thesis's rules for the KDE fit, under which the published regret figures were measured.
THESIS_RULES = {"bandwidth": "silverman", "unrecorded": "free-flow"}

COSIM_COMMAND = (sys.executable, "-m", "cosim")
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
TIME_SLICE_SECONDS = 1.0
# A process inherits its parent's peak memory, so a minimal launcher process starts and measures the command.
LAUNCHER_SOURCE = """
import os, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\0", time.perf_counter() - start_time, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


class Measurement(NamedTuple):
    """A command's wall time, the peak memory of its largest process, and its combined stdout and stderr."""

    seconds: float
    megabytes: float
    output: str


def measure_command(*command: object, env: dict[str, str] | None = None) -> Measurement:
    """Run a command with single-threaded numerical libraries, and exit if it fails.

    Args:
        *command: The program's path and its arguments.
        env: Additional environment variables.

    Returns:
        The command's wall time, peak memory and output.
    """
    result = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER_SOURCE, *map(str, command)],
        env=os.environ | SINGLE_THREAD_ENVIRONMENT | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout[-3000:]}")
    output, _, figures = result.stdout.rpartition("\0")
    seconds, megabytes = map(float, figures.split())
    return Measurement(seconds, megabytes, output)


def measure_interleaved(*commands: Sequence[object]) -> list[float]:
    """Run commands round-robin on one core, so that drift in its speed affects all of them equally.

    Args:
        *commands: Each command's program and arguments.

    Returns:
        Each command's running time in seconds.
    """
    seconds = [0.0] * len(commands)
    processes = {}
    cores = {max(os.sched_getaffinity(0))}
    queue = deque(range(len(commands)))
    try:
        while queue:
            index = queue.popleft()
            start_time = time.perf_counter()
            if index not in processes:
                processes[index] = subprocess.Popen(
                    [str(part) for part in commands[index]],
                    env=os.environ | SINGLE_THREAD_ENVIRONMENT,
                    stdout=subprocess.DEVNULL,
                    process_group=0,
                )
                os.sched_setaffinity(processes[index].pid, cores)
            process = processes[index]
            os.killpg(process.pid, signal.SIGCONT)
            try:
                if process.wait(TIME_SLICE_SECONDS):
                    sys.exit(f"{commands[index]} failed.")
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGSTOP)
                queue.append(index)
            seconds[index] += time.perf_counter() - start_time
    finally:
        for process in processes.values():
            process.kill()
    return seconds


def format_options(options: dict[str, object]) -> list[object]:
    """Convert Python keywords to command-line arguments.

    Args:
        options: Values by option name.

    Returns:
        A flag and a value for each option.
    """
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table.

    Args:
        *cells: The row's values.
    """
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    """Begin a Markdown table.

    Args:
        *titles: The column titles.
    """
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
