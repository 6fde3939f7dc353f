"""Measure each published agent's `cosim replay` command on Luxembourg, against a baseline TEUCB in plain NumPy.

usage: python benchmarks/agents.py [speed|quality|growth ...] [--agent NAME ...] [--trips N] [--pairs N]

speed    time and memory for one pair, and the time as a share of the baseline's trip loop
quality  the boosted agents' travel times and the baseline's, on several pairs
growth   the median cost of a trip near trip N and near trip 10 N; medians exclude the refits
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import cosim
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
    print_header,
    print_row,
)

PARTS = ("speed", "quality", "growth")
PER_EDGE_AGENTS = "greedy epsilon-greedy explore-first softmax ucb1 ucb1-tuned ucb1-normal ts bayes-ucb lin-ucb lin-ts"
# The largest acceptable share of the baseline's time.
TARGETS = {
    **dict.fromkeys(("teucb-xgb", "tets-xgb"), 0.2),
    **dict.fromkeys(("teucb-rf", "tets-rf", "neural-ucb", "neural-ts", "tree-bootstrap-dt"), 1),
    **dict.fromkeys(("tree-bootstrap-rf", "tree-bootstrap-xgb"), 5),
    **dict.fromkeys(PER_EDGE_AGENTS.split(), 0.1),
}
# One agent for each model, because both exploration policies have the same cost.
GROWTH_AGENTS = ["ts", "lin-ucb", "neural-ts", "teucb-xgb", "teucb-rf", "tree-bootstrap-dt", "tree-bootstrap-xgb"]


def _write_pairs(directory: Path, pair_count: int) -> Path:
    path = directory / f"pairs{pair_count}.csv"
    pd.read_csv(LUXEMBOURG_PAIRS, dtype=str).head(pair_count).to_csv(path, index=False)
    return path


def _run_baseline(directory: Path, trip_count: int, pair_count: int) -> np.ndarray:
    """Return a row for each pair: the trip loop's seconds, and the mean travel time of the last fifth of the trips."""
    inputs = (LUXEMBOURG_NETWORK, LUXEMBOURG_DAY, _write_pairs(directory, pair_count))
    output = measure_command(sys.executable, TOOLS_DIRECTORY / "baseline.py", *inputs, trip_count).output
    return np.loadtxt(output.splitlines()[-pair_count:], ndmin=2)


def _measure_replay(
    directory: Path, agent: str, trip_count: int, pair_count: int = 1
) -> tuple[Measurement, pd.DataFrame]:
    """Return the measurement and the trips of one command. The KDE follows the thesis's rules, like the baseline's."""
    output_directory = Path(tempfile.mkdtemp(dir=directory)) / "run"
    options = THESIS_RULES | {
        "recording": LUXEMBOURG_DAY,
        "pairs": _write_pairs(directory, pair_count),
        "trips": trip_count,
        "jobs": 1,
        "agent": agent,
        "out": output_directory,
    }
    measurement = measure_command(*COSIM_COMMAND, "replay", LUXEMBOURG_NETWORK, *format_options(options))
    return measurement, cosim.load(output_directory)


def _report_speed(directory: Path, agents: list[str], trip_count: int) -> None:
    baseline_seconds = _run_baseline(directory, trip_count, 1)[0, 0]
    print(f"\nThe baseline's trip loop took {baseline_seconds:.1f} s.")
    print_header(
        "Agent", "Whole command (s)", "In the agent (s)", "Share of the baseline", "Target", "Met", "Peak (MB)"
    )
    _measure_replay(directory, "ts", 2)  # fills the caches of the network, the KDE and the compiled code
    for agent in ["free-flow", *agents]:
        if agent.startswith(("te", "tree")):
            _measure_replay(directory, agent, 20)  # compiles the agent's own kernels
        measurement, trips = _measure_replay(directory, agent, trip_count)
        share = measurement.seconds / baseline_seconds
        verdict = ""
        if agent in TARGETS:
            verdict = "yes" if share <= TARGETS[agent] else "no"
        print_row(
            agent,
            f"{measurement.seconds:.1f}",
            f"{trips['compute_time'].sum():.1f}",
            f"{share:.3f}",
            TARGETS.get(agent, ""),
            verdict,
            round(measurement.megabytes),
        )


def _report_quality(directory: Path, trip_count: int, pair_count: int) -> None:
    print_header("Mean travel time of the last fifth (s)", *(f"Pair {pair}" for pair in range(pair_count)), "Mean")
    times_by_agent = {"baseline": _run_baseline(directory, trip_count, pair_count)[:, 1]}
    for agent in ("teucb-xgb", "tets-xgb"):
        _, trips = _measure_replay(directory, agent, trip_count, pair_count)
        last_trips = trips[trips["trip"] >= 0.8 * trip_count]
        times_by_agent[agent] = last_trips.groupby("pair")["travel_time"].mean().to_numpy()
    for agent, times in times_by_agent.items():
        print_row(agent, *(f"{time:.0f}" for time in (*times, times.mean())))


def _report_growth(directory: Path, agents: list[str], trip_count: int) -> None:
    window_ends = (trip_count, 10 * trip_count)
    window_length = trip_count // 10
    print_header("Agent", *(f"Near trip {end:,} (ms)" for end in window_ends), "Ratio", "Peak (MB)")
    for agent in agents:
        measurement, trips = _measure_replay(directory, agent, window_ends[1])
        early, late = (1000 * trips["compute_time"][end - window_length : end].median() for end in window_ends)
        print_row(agent, f"{early:.2f}", f"{late:.2f}", f"{late / early:.2f}", round(measurement.megabytes))


def main() -> None:
    """Run the parts that the command line selects, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--agent", action="append")
    parser.add_argument("--trips", type=int, default=1000)
    parser.add_argument("--pairs", type=int, default=4)
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    with tempfile.TemporaryDirectory() as directory:
        if "speed" in parts:
            _report_speed(Path(directory), arguments.agent or list(TARGETS), arguments.trips)
        if "quality" in parts:
            _report_quality(Path(directory), arguments.trips, arguments.pairs)
        if "growth" in parts:
            _report_growth(Path(directory), arguments.agent or GROWTH_AGENTS, arguments.trips)


if __name__ == "__main__":
    main()
