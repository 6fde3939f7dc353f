"""Measure a replay of Luxembourg's recorded day against the reference KDE and a plain NumPy and SciPy trip loop.

usage: python benchmarks/replay.py

The script also starts itself with the name of a step and a path, to measure that step in a separate process.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
lazy import pandas as pd

from common import (
    COSIM_COMMAND,
    LUXEMBOURG_DAY,
    LUXEMBOURG_NETWORK,
    LUXEMBOURG_PAIRS,
    THESIS_RULES,
    TOOLS_DIRECTORY,
    Measurement,
    format_options,
    measure_command,
    measure_interleaved,
    print_header,
    print_row,
)
lazy import cosim
lazy from cosim.traffic.kde import KdeTrafficModel

SCRIPT_COMMAND = (sys.executable, __file__)
QUERY_INTERVAL = 300
QUERY_TIMES = np.arange(0.0, 86_400, QUERY_INTERVAL)
COLD_START_COUNT = 10  # together they take about as long as one start of the reference
PAIR_COUNT = 8  # the rows of LUXEMBOURG_PAIRS
FEW_TRIPS = 250
MANY_TRIPS = 2500
# An agent that logs the system-wide monotonic clock whenever it has computed a route.
FIRST_TRIP_AGENT_SOURCE = """
import pathlib, time, cosim
class FirstTrip(cosim.Agent):
    def choose(self, trip):
        route = self.network.shortest_path(self.network.free_flow, trip.origin, trip.destination)
        with pathlib.Path({log_file!r}).open("a") as log:
            print(time.monotonic(), file=log)
        return route
"""


def _load_reference_model():
    sys.dont_write_bytecode = True
    sys.path.append(str(TOOLS_DIRECTORY))
    import reference

    return reference.City(LUXEMBOURG_NETWORK, LUXEMBOURG_DAY)


def _save_reference_means(means_file: Path) -> None:
    model = _load_reference_model()
    np.save(means_file, [model.means(query_time) for query_time in QUERY_TIMES])


def _compute_means(recording: Path) -> None:
    model = KdeTrafficModel.open(recording, cosim.Network.read(LUXEMBOURG_NETWORK), **THESIS_RULES)
    for query_time in QUERY_TIMES:
        model.means(query_time)


def _measure_step(step: str, path: Path, cache_directory: Path | str) -> Measurement:
    return measure_command(*SCRIPT_COMMAND, step, path, env={"COSIM_CACHE": str(cache_directory)})


def _repeat_cold_start(directory: Path) -> None:
    for _ in range(COLD_START_COUNT):
        with tempfile.TemporaryDirectory(dir=directory) as cache_directory:
            _measure_step("means", LUXEMBOURG_DAY, cache_directory)


def _run_baseline_loop(means_file: Path) -> None:
    """Run Gaussian Thompson sampling, score it against precomputed means, and print the seconds per trip."""
    model = _load_reference_model()
    means_table = np.load(means_file)
    rng = np.random.default_rng(0)
    start_time = time.perf_counter()
    for pair in pd.read_csv(LUXEMBOURG_PAIRS, dtype=str).itertuples():
        endpoints = (model.index[pair.origin], model.index[pair.destination])
        counts = np.zeros(model.n)
        sums = np.zeros(model.n)
        regret = 0.0
        for depart in rng.uniform(0, 86_400, FEW_TRIPS):
            route = model.route(rng.normal((10 + sums) / (1 + counts), 5 / np.sqrt(1 + counts)), *endpoints)
            counts[route] += 1
            sums[route] += [model.sample(edge, depart, rng) for edge in route]
            means = means_table[int(depart // QUERY_INTERVAL)]
            regret += means[route].sum() - means[model.route(means, *endpoints)].sum()
    print((time.perf_counter() - start_time) / (PAIR_COUNT * FEW_TRIPS))


def _measure_replay(directory: Path, agent: str, trip_count: int) -> Measurement:
    """Measure a command. The KDE follows the thesis's rules, like the reference."""
    options = THESIS_RULES | {
        "recording": LUXEMBOURG_DAY,
        "pairs": LUXEMBOURG_PAIRS,
        "agent": agent,
        "trips": trip_count,
        "jobs": 1,
        "out": tempfile.mkdtemp(dir=directory),
    }
    command = [*COSIM_COMMAND, "replay", LUXEMBOURG_NETWORK, *format_options(options)]
    return measure_command(*command, env={"COSIM_CACHE": str(directory / "cache")})


def _measure_first_trip(directory: Path) -> float:
    """Return the seconds from the start of a command until an agent from a file has computed its first route."""
    agent_file = directory / "first_trip.py"
    log_file = directory / "first_trip.log"
    log_file.write_text("")
    agent_file.write_text(FIRST_TRIP_AGENT_SOURCE.format(log_file=str(log_file)))
    start_time = time.monotonic()
    _measure_replay(directory, f"{agent_file}:FirstTrip", 1)
    return float(log_file.read_text().split()[0]) - start_time


def _print_cost_ratio(label: str, large: Measurement, small_label: str, small: Measurement) -> None:
    ratio = f"{large.seconds / small.seconds:.1f} times the cost"
    print_row(label, f"{large.seconds:.1f} s", f"{small_label}: {small.seconds:.1f} s", ratio)


def _report_replay(directory: Path) -> None:
    means_file = directory / "means.npy"
    small_recording = directory / "tenth.parquet"
    pd.read_parquet(LUXEMBOURG_DAY).iloc[::10].to_parquet(small_recording)
    _measure_replay(directory, "ts", 1)  # compiles the kernels, which happens once per installation
    reference_seconds, cold_start_total = measure_interleaved(
        [*SCRIPT_COMMAND, "reference-means", means_file], [*SCRIPT_COMMAND, "cold-starts", directory]
    )
    cold_start_seconds = cold_start_total / COLD_START_COUNT
    full_fit = _measure_step("means", LUXEMBOURG_DAY, directory / "full-cache")
    small_fit = _measure_step("means", small_recording, directory / "small-cache")
    first_trip_seconds = np.median([_measure_first_trip(directory) for _ in range(5)])
    short_run = _measure_replay(directory, "ts", FEW_TRIPS)
    long_run = _measure_replay(directory, "ts", MANY_TRIPS)
    trip_seconds = (long_run.seconds - short_run.seconds) / (PAIR_COUNT * (MANY_TRIPS - FEW_TRIPS))
    baseline_seconds = float(_measure_step("baseline-loop", means_file, directory / "cache").output)
    print_header("Replay", "cosim", "Compared with", "Ratio")
    print_row(
        "Means of every edge, every 5 minutes of the day, from a cold cache",
        f"{cold_start_seconds:.1f} s, {full_fit.megabytes:.0f} MB",
        f"the reference: {reference_seconds:.1f} s",
        f"{reference_seconds / cold_start_seconds:.1f} times sooner",
    )
    print_row("From the command to the first trip, warm cache", f"{first_trip_seconds:.2f} s", "", "")
    print_row(
        "A `ts` trip, scored and stored",
        f"{trip_seconds * 1e3:.2f} ms",
        f"a plain loop: {baseline_seconds * 1e3:.2f} ms",
        f"{baseline_seconds / trip_seconds:.1f} times as fast",
    )
    _print_cost_ratio("8.1 million rows", full_fit, "a tenth", small_fit)
    _print_cost_ratio(f"{PAIR_COUNT * MANY_TRIPS:,} trips", long_run, f"{PAIR_COUNT * FEW_TRIPS:,}", short_run)


def main() -> None:
    """Print the table, or run the single step that the command line names."""
    if len(sys.argv) == 1:
        with tempfile.TemporaryDirectory() as directory:
            _report_replay(Path(directory))
        return
    steps = {
        "means": _compute_means,
        "reference-means": _save_reference_means,
        "cold-starts": _repeat_cold_start,
        "baseline-loop": _run_baseline_loop,
    }
    if len(sys.argv) != 3 or sys.argv[1] not in steps:
        sys.exit(__doc__)
    steps[sys.argv[1]](Path(sys.argv[2]))
    sys.stdout.flush()
    os._exit(0)  # excludes interpreter shutdown from the time of both cosim and the reference


if __name__ == "__main__":
    main()
