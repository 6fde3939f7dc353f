"""Compare `pooled`, untrained and trained in replay, with `free-flow` and `sumo-router` live on Luxembourg's morning.

usage: python benchmarks/morning.py [DIRECTORY]

The runs are written to DIRECTORY. If it exists, they are only analyzed.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from scipy import stats

import cosim
from common import LUXEMBOURG_CONFIG, LUXEMBOURG_DAY, THESIS_RULES, print_header, print_row

# These pairs were not used in tuning.
SHARED_OPTIONS = THESIS_RULES | {"recording": LUXEMBOURG_DAY, "pairs": 8, "pair_seed": 7}


def _format_difference(differences: pd.Series) -> str:
    """Format the mean with its t interval over the pairs' means, because a pair's trips are not independent."""
    pair_means = differences.groupby("pair").mean()
    low, high = stats.ttest_1samp(pair_means, 0).confidence_interval()
    return f"{pair_means.mean():+.0f} [{low:+.0f}, {high:+.0f}]"


def _report_morning(directory: Path) -> None:
    trained_agent = f"pooled:load={directory / 'replay'}"
    if not directory.exists():
        cosim.run_replay(LUXEMBOURG_CONFIG, agents=["pooled"], save=True, out=directory / "replay", **SHARED_OPTIONS)
        cosim.run_live(
            LUXEMBOURG_CONFIG,
            agents=["pooled", trained_agent, "free-flow", "sumo-router"],
            begin="07:00",
            warmup=900,
            every=127,
            trips=25,
            out=directory / "live",
            **SHARED_OPTIONS,
        )
    trips = cosim.load(directory / "live")
    times = trips.pivot(index=["pair", "trip"], columns="agent", values="travel_time")
    print(trips.groupby("agent").status.value_counts().to_string())
    print_header("Agent", "Mean time", "Against `free-flow`", "Against `sumo-router`")
    for label, agent in [("`pooled`, untrained", "pooled"), ("`pooled`, after 1,000 trips in replay", trained_agent)]:
        differences = [_format_difference(times[agent] - times[other]) for other in ("free-flow", "sumo-router")]
        print_row(label, f"{times[agent].mean():.0f}", *differences)


def main() -> None:
    """Run the comparison and print its table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", nargs="?", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        _report_morning((arguments.directory or Path(temporary_directory, "runs")).absolute())


if __name__ == "__main__":
    main()
