"""Measure the contribution of each component of `pooled`, and its cost per trip against that of `teucb-xgb`.

usage: python benchmarks/pooled.py parts [PAIRS] [TRIPS]
       python benchmarks/pooled.py time [PAIRS] [TRIPS]
"""

import argparse
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd

import cosim
from common import LUXEMBOURG_BUSY_DAY, LUXEMBOURG_DAY, LUXEMBOURG_NETWORK, THESIS_RULES, print_header, print_row
from cosim_agents.learner import Ints, Observations
from cosim_agents.pooled import Pooled
from cosim_agents.pooled.change_detector import ChangeDetector
from cosim_agents.pooled.model import HierarchicalDelayModel

type AgentArgument = str | type[cosim.Agent]

PAIR_SEED = 7
DAY_OPTIONS = THESIS_RULES | {"recording": LUXEMBOURG_DAY}
BUSY_DAY_OPTIONS = THESIS_RULES | {"recording": LUXEMBOURG_BUSY_DAY}


class NoNetworkPrior(Pooled):
    """Ablation that uses only the free-flow times of the network."""

    def reset(self) -> None:
        """Create a model with the same prior delay on every edge, and no features."""
        super().reset()
        prior = self.model.network_prior
        zeros = np.zeros(len(self.network))
        flat_prior = replace(
            prior, log_delay=zeros + 2, signal_fraction=zeros, exposure=zeros, features=prior.features[:, :1]
        )
        self.model = HierarchicalDelayModel(flat_prior)
        self.detector = ChangeDetector(self.model)


class NoPriorLearning(Pooled):
    """Ablation that keeps its initial prior."""

    def reset(self) -> None:
        """Create a model whose prior update does nothing."""
        super().reset()
        self.model.update_prior = lambda: None


class NoTimeOfDay(Pooled):
    """Ablation that treats every observation and departure as being at midnight."""

    def learn(self, new: Observations) -> None:
        """Learn without the time of day.

        Args:
            new: The latest observations.
        """
        new.clock[:] = 0
        super().learn(new)

    def choose_route(self, trip: cosim.Trip) -> Ints:
        """Return the route for a departure at midnight.

        Args:
            trip: The route request.
        """
        return super().choose_route(replace(trip, depart=0.0))


class NoAmplitudeScaling(Pooled):
    """Ablation whose prior amplitude of the daily curve does not depend on an edge's noise."""

    def reset(self) -> None:
        """Create a model with the same prior amplitude on every edge."""
        super().reset()
        self.model.amplitude_exponent = 0.0
        self.model.update_derived_arrays()


class NoChangeDetection(Pooled):
    """Ablation that never detects a change."""

    def reset(self) -> None:
        """Create a change detector with infinite thresholds."""
        super().reset()
        self.detector.edge_threshold = np.inf
        self.detector.network_threshold = np.inf


def _replay_agent(agent: AgentArgument, options: dict[str, object], pair_count: int, trip_count: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as output_directory:
        return cosim.run_replay(
            LUXEMBOURG_NETWORK,
            agents=[agent],
            pairs=pair_count,
            pair_seed=PAIR_SEED,
            trips=trip_count,
            out=output_directory,
            **options,
        )


def _report_ablations(pair_count: int, trip_count: int) -> None:
    all_ablations = [
        NoNetworkPrior,
        NoPriorLearning,
        NoTimeOfDay,
        NoAmplitudeScaling,
        "pooled:optimism=0",
        NoChangeDetection,
    ]
    worlds = [
        ("day", DAY_OPTIONS, all_ablations),
        ("busy day", BUSY_DAY_OPTIONS, all_ablations),
        ("road works", DAY_OPTIONS | {"works": f"{trip_count // 2}:"}, [NoChangeDetection]),
    ]
    print_header("World", "Agent", "Cumulative regret", "Against `pooled`", "Standard error")
    for world, options, ablations in worlds:
        pooled_regret = _replay_agent("pooled", options, pair_count, trip_count).groupby("pair").regret.sum()
        print_row(world, "pooled", f"{pooled_regret.mean():,.0f}", "", "")
        for agent in ablations:
            regret = _replay_agent(agent, options, pair_count, trip_count).groupby("pair").regret.sum()
            increase = regret - pooled_regret
            label = agent if isinstance(agent, str) else agent.__name__
            print_row(world, label, f"{regret.mean():,.0f}", f"{increase.mean():+,.0f}", f"{increase.sem():,.0f}")


def _report_compute_time(pair_count: int, trip_count: int) -> None:
    print_header("Agent", "ms a trip", "In the first tenth", "In the last tenth", "Against `pooled`")
    means = {}
    for agent in ("pooled", "teucb-xgb"):
        _replay_agent(agent, DAY_OPTIONS, 1, 20)  # compiles the kernels and fills the caches
        trips = _replay_agent(agent, DAY_OPTIONS, pair_count, trip_count)
        milliseconds = trips.groupby("trip").compute_time.mean().to_numpy() * 1000
        means[agent] = milliseconds.mean()
        tenths = np.array_split(milliseconds, 10)
        figures = (means[agent], tenths[0].mean(), tenths[-1].mean())
        print_row(agent, *(f"{figure:.2f}" for figure in figures), f"{means[agent] / means['pooled']:.1f}x")


def main() -> None:
    """Print the table that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["parts", "time"])
    parser.add_argument("pairs", nargs="?", type=int, help="by default 16 for `parts`, and 2 for `time`")
    parser.add_argument("trips", nargs="?", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.table == "parts":
        _report_ablations(arguments.pairs or 16, arguments.trips)
    else:
        _report_compute_time(arguments.pairs or 2, arguments.trips)


if __name__ == "__main__":
    main()
