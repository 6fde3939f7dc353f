"""Measure a replay's error: drive fixed routes live, and compare their times with the replay's expected times.

usage: python benchmarks/fidelity.py [SCENARIO.sumocfg] [OPTIONS]

Without SCENARIO it runs on Luxembourg and its recorded day, under the thesis's KDE rules. A SCENARIO is first recorded
without probes, with another seed than the live run, and fitted by the default rules. Each pair's routes are shortest
paths under randomly perturbed weights: the recorded means on Luxembourg, and free-flow times on a SCENARIO, so that its
routes do not depend on the fit that is being measured.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import cosim
from common import LUXEMBOURG_CONFIG, LUXEMBOURG_DAY, LUXEMBOURG_PAIRS, THESIS_RULES, print_header, print_row
from cosim.traffic.kde import KdeTrafficModel


class FixedRoute(cosim.Agent):
    """Agent that always takes the shortest path under one random perturbation of the edge weights."""

    variant: int = 0
    recorded: bool = False

    def setup(self) -> None:
        """Draw the weights. Variant 0 is not perturbed."""
        weights = self.network.free_flow
        if self.recorded:
            weights = KdeTrafficModel.open(LUXEMBOURG_DAY, self.network, **THESIS_RULES).means(7.5 * 3600)
        self.weights = weights * np.random.default_rng(self.variant).lognormal(0, 0.2 * self.variant, len(weights))

    def costs(self, trip: cosim.Trip) -> np.ndarray:
        """Return the weights.

        Args:
            trip: Ignored.
        """
        return self.weights


def _run_probes(arguments: argparse.Namespace, output_directory: Path) -> None:
    """Drive the fixed routes live, and write the run to `output_directory`."""
    scenario = arguments.scenario
    if scenario:
        recording = output_directory.with_suffix(".parquet")
        if not recording.exists():
            cosim.record(scenario, out=recording, seed=arguments.seeds)  # not a live seed
        options = {"pairs": arguments.pairs or 12, "recording": recording}
    else:
        pairs = arguments.pairs or LUXEMBOURG_PAIRS
        options = THESIS_RULES | {"pairs": pairs, "recording": LUXEMBOURG_DAY, "begin": "07:00"}
    cosim.run_live(
        scenario or LUXEMBOURG_CONFIG,
        agents=[
            f"{__file__}:FixedRoute:variant={variant},recorded={not scenario}" for variant in range(arguments.routes)
        ],
        every=arguments.every,
        seeds=arguments.seeds,
        trips=arguments.trips,
        out=output_directory,
        **options,
    )


def _compare_times(output_directory: Path) -> tuple[pd.DataFrame, int]:
    """Return the arrived trips with their live and replayed times, and the count of all trips."""
    trips = cosim.load(output_directory)
    arrived = trips[trips.status == "arrived"].copy()
    world = cosim.load_world(output_directory)
    index = cosim.Network.load(output_directory / "network.npz").index
    means = [world.means(trip.depart)[[index[edge] for edge in trip.route]] for trip in arrived.itertuples()]
    arrived["live"] = arrived.travel_time
    arrived["replay"] = [times.sum() for times in means]
    # A recording holds no first or last edge, and a probe drives those differently, so also compare without them.
    arrived["live_inner"] = [sum(times[1:-1]) for times in arrived.edge_times]
    arrived["replay_inner"] = [times[1:-1].sum() for times in means]
    return arrived, len(trips)


def _print_results(output_directory: Path) -> None:
    """Print the replay's errors for the run in `output_directory`."""
    arrived, trip_count = _compare_times(output_directory)
    columns = ["live", "replay", "live_inner", "replay_inner"]
    routes = arrived.groupby(["pair", arrived.route.map(tuple)])[columns].mean()
    totals = arrived[columns].mean()
    error = routes.replay_inner / routes.live_inner - 1
    by_pair = routes.groupby("pair")
    ranks = by_pair.apply(lambda pair: pair.live_inner.corr(pair.replay_inner, method="spearman"))
    time_lost = by_pair.apply(lambda pair: pair.live_inner.iloc[pair.replay_inner.argmin()] - pair.live_inner.min())
    print_header("Measure", "Value")
    print_row("Trips that arrived", f"{len(arrived)} of {trip_count}, on {len(routes)} distinct routes")
    share = json.loads((output_directory / "run.json").read_text())["measured"]["probe_share"]
    print_row("Probes in the traffic", f"{share:.1%}")
    print_row("Mean time of a trip: live, and expected in replay", f"{totals.live:.1f} s; {totals.replay:.1f} s")
    print_row("Bias of the replay's expected time", f"{totals.replay / totals.live - 1:+.1%}")
    print_row("The same without the first and last edge", f"{totals.replay_inner / totals.live_inner - 1:+.1%}")
    print_row(
        "Error for one route: mean absolute, and range",
        f"{error.abs().mean():.1%}; {error.min():+.1%} to {error.max():+.1%}",
    )
    print_row("Spearman's rank correlation within a pair: mean, and lowest", f"{ranks.mean():.2f}; {ranks.min():.2f}")
    print_row("Pairs whose best route in replay is the best live", f"{(time_lost == 0).sum()} of {len(time_lost)}")
    print_row(
        "Time lost live by taking the replay's best route: mean, and most",
        f"{time_lost.mean():.0f} s; {time_lost.max():.0f} s",
    )


def main() -> None:
    """Run the probes unless `--out` exists, and print the replay's errors."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario", nargs="?", type=Path)
    parser.add_argument("--pairs", help="a count of pairs to draw, or a CSV file")
    parser.add_argument("--routes", type=int, default=6, help="routes for each pair")
    parser.add_argument("--trips", type=int, default=12, help="trips on each route")
    parser.add_argument("--every", type=float, default=307, help="seconds; avoid multiples of a signal cycle")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", type=Path, help="the run directory; an existing one is only analyzed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = arguments.out or Path(temporary_directory, "run")
        if not output_directory.exists():
            _run_probes(arguments, output_directory)
        _print_results(output_directory)


if __name__ == "__main__":
    main()
