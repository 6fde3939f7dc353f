"""Compare `pooled` with every other agent: 16 pairs, 3 seeds and 1,000 trips in each world.

usage: python benchmarks/field.py [WORLD ...] [--quick] [--out DIRECTORY]

Regret is never negative, so an agent's sum over some jobs is a lower bound on its sum over all. The baseline with the
lowest bound always runs its next job. Once it has no job left, it is the best, and the others need not finish.

With --quick, a baseline stops once its bound shows that `pooled` meets the world's target ratio against it. In a world
without a target, it stops once it is known to be worse than `pooled`.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from common import (
    BOLOGNA_CONFIG,
    LUXEMBOURG_BUSY_DAY,
    LUXEMBOURG_DAY,
    LUXEMBOURG_NETWORK,
    THESIS_RULES,
    WILDAU_CONFIG,
    print_header,
    print_row,
)
from cosim.core.job import Job
from cosim.hosting.fingerprint import compute_agent_fingerprint
from cosim.hosting.spec import get_registry
from cosim.io import files
from cosim.io.progress import NULL_PROGRESS
from cosim.io.snapshot import InputSnapshot
from cosim.replay.run import prepare_replay
from cosim.run.job import JobContext
from cosim.run.settings import ReplaySettings

SHARED_OPTIONS = {"pairs": 16, "pair_seed": 7, "seeds": 3, "trips": 1000}
WORLDS = {
    "day": THESIS_RULES | {"scenario": LUXEMBOURG_NETWORK, "recording": LUXEMBOURG_DAY},
    "busy-day": THESIS_RULES | {"scenario": LUXEMBOURG_NETWORK, "recording": LUXEMBOURG_BUSY_DAY},
    "town": THESIS_RULES | {"scenario": "town"},
    "wildau": THESIS_RULES | {"scenario": WILDAU_CONFIG},
    "bologna": THESIS_RULES | {"scenario": BOLOGNA_CONFIG},
    "linear": {"scenario": LUXEMBOURG_NETWORK, "world": "linear"},
    "piecewise": {"scenario": LUXEMBOURG_NETWORK, "world": "piecewise"},
    "road-works": THESIS_RULES | {"scenario": LUXEMBOURG_NETWORK, "recording": LUXEMBOURG_DAY, "works": "500:"},
}
ORDERING_AGENT = "ts:informed=true"  # a fast agent; jobs run in descending order of its regret
LEARNING_AGENTS = sorted(get_registry().keys() - {"pooled", "free-flow", "sumo-router"})
BOOSTED_AGENTS = ["teucb-xgb", "tets-xgb"]
WINDOWED_AGENTS = [f"teucb-xgb:window={trips}" for trips in (25, 50, 150, 400)]
ALL_BASELINES = [
    "free-flow",
    *(name + options for name in LEARNING_AGENTS for options in ("", ":informed=true")),
    *(f"{name}:{options}shared=true" for name in ("lin-ucb", "lin-ts") for options in ("", "informed=true,")),
]


class BaselineGroup(NamedTuple):
    """Baselines, and the largest acceptable ratio of `pooled`'s regret to that of the best of them."""

    label: str
    agents: list[str]
    target: float | None


class WorldComparison:
    """The jobs of one world. Results are cached in a file by agent fingerprint, so an interrupted script resumes.

    Args:
        world: A key of `WORLDS`.
        results_directory: The directory of the cached results.
        input_directory: A temporary directory for the copies of the inputs.
    """

    def __init__(self, world: str, results_directory: Path, input_directory: Path) -> None:
        agents = ["pooled", *ALL_BASELINES, *WINDOWED_AGENTS]
        settings = ReplaySettings.parse(agents=agents, **SHARED_OPTIONS, **WORLDS[world])
        prepared = prepare_replay(settings)
        inputs = InputSnapshot.create(input_directory, prepared.job_inputs)
        self._runner = prepared.runner
        self._context = JobContext(input_directory, inputs, NULL_PROGRESS)
        self._first_trip = settings.works[0] if settings.works else 0
        self._jobs = {agent: [job for job in prepared.jobs if job.agents == (agent,)] for agent in agents}
        self._fingerprints = {spec.label: compute_agent_fingerprint(spec) for spec in prepared.plan.agents}
        self._results_file = results_directory / f"{world}.json"
        self._results = json.loads(self._results_file.read_text()) if self._results_file.exists() else {}

    def get_regrets(self, agent: str) -> np.ndarray:
        """Return the cumulative regret of each of an agent's jobs, ordered by seed; NaN for a job that has not run.

        Args:
            agent: The agent's SPEC.
        """
        return np.array([self._results.get(self._get_key(agent, job), np.nan) for job in self._jobs[agent]])

    def get_lower_bound(self, agent: str) -> float:
        """Return an agent's mean cumulative regret, counting the jobs that have not run as zero.

        Args:
            agent: The agent's SPEC.
        """
        return float(np.nan_to_num(self.get_regrets(agent)).mean())

    def run_all_jobs(self, agent: str) -> np.ndarray:
        """Run an agent's remaining jobs.

        Args:
            agent: The agent's SPEC.

        Returns:
            The cumulative regret of each of its jobs.
        """
        for job_index in np.flatnonzero(np.isnan(self.get_regrets(agent))):
            self._run_job(agent, job_index)
        return self.get_regrets(agent)

    def find_best_agent(self, agents: list[str], threshold: float) -> str:
        """Run jobs until the agent with the least regret is known, or all lower bounds reach a threshold.

        Args:
            agents: The agents' SPECs.
            threshold: Once every lower bound reaches it, only the agent that took the most jobs to do so is completed.

        Returns:
            The best of the agents that have run all their jobs.
        """
        job_order = np.argsort(-self.run_all_jobs(ORDERING_AGENT))

        def count_jobs_below_threshold(agent: str) -> int:
            if agent == ORDERING_AGENT:  # it is already complete
                return 0
            return int((self.get_regrets(agent)[job_order].cumsum() < threshold * len(job_order)).sum())

        while True:
            candidate = min(agents, key=self.get_lower_bound)
            pending_jobs = job_order[np.isnan(self.get_regrets(candidate)[job_order])]
            if not len(pending_jobs):
                break
            if self.get_lower_bound(candidate) >= threshold:
                self.run_all_jobs(max(agents, key=count_jobs_below_threshold))
                break
            self._run_job(candidate, pending_jobs[0])
        return min(agents, key=lambda agent: np.nan_to_num(self.get_regrets(agent).mean(), nan=np.inf))

    def _run_job(self, agent: str, job_index: int) -> None:
        job = self._jobs[agent][job_index]
        result = self._runner.run_job(job, self._context)
        if result.error:
            raise result.error
        self._results[self._get_key(agent, job)] = float(result.trips["regret"].to_numpy()[self._first_trip :].sum())
        with files.write_atomically(self._results_file) as temporary_path:
            temporary_path.write_text(json.dumps(self._results))

    def _get_key(self, agent: str, job: Job) -> str:
        return f"{agent} {self._fingerprints[agent]} seed {job.seed} {job.pairs[0]}"


def _list_baseline_groups(world: str) -> list[BaselineGroup]:
    boosted_label = "`teucb-xgb`, `tets-xgb`"
    match world:
        case "day":
            return [BaselineGroup(boosted_label, BOOSTED_AGENTS, 1 / 8), BaselineGroup("All", ALL_BASELINES, 1 / 3)]
        case "busy-day":
            return [BaselineGroup(boosted_label, BOOSTED_AGENTS, 1 / 4), BaselineGroup("All", ALL_BASELINES, 1 / 2)]
        case "road-works":
            return [BaselineGroup("`teucb-xgb`, any window", ["teucb-xgb", *WINDOWED_AGENTS], 1 / 2)]
        case "linear" | "piecewise":
            return [BaselineGroup("All", ALL_BASELINES, None)]
        case _:
            return [BaselineGroup("All", ALL_BASELINES, 1)]


def _report_group(world: str, comparison: WorldComparison, group: BaselineGroup, is_quick: bool) -> None:
    pooled_regrets = comparison.run_all_jobs("pooled")
    threshold = pooled_regrets.mean() / (group.target or 1) if is_quick else np.inf
    best_agent = comparison.find_best_agent(group.agents, threshold)
    best_regrets = comparison.get_regrets(best_agent)
    ratio = pooled_regrets.mean() / best_regrets.mean()
    max_ratio = pooled_regrets.mean() / min(map(comparison.get_lower_bound, group.agents))
    # The ratio's standard error over pairs, by the delta method.
    residuals = (pooled_regrets - ratio * best_regrets).reshape(SHARED_OPTIONS["seeds"], -1).mean(axis=0)
    standard_error = residuals.std(ddof=1) / np.sqrt(len(residuals)) / best_regrets.mean()
    print_row(
        world,
        group.label,
        f"`{best_agent}`",
        f"{best_regrets.mean():,.0f}",
        f"{pooled_regrets.mean():,.0f}",
        f"{ratio:.3f} ± {standard_error:.3f}",
        f"{max_ratio:.3f}",
        f"{group.target:.3g}" if group.target else "",
    )


def main() -> None:
    """Print a row for each world and group of baselines."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("worlds", nargs="*", choices=WORLDS)
    parser.add_argument("--out", type=Path, default=Path("runs", "field"), help="the directory of the cached results")
    parser.add_argument("--quick", action="store_true", help="stop once the target holds against every baseline")
    arguments = parser.parse_args()
    print_header("World", "Baselines", "Best that finished", "Its regret", "`pooled`'s", "Ratio", "At most", "Target")
    for world in arguments.worlds or WORLDS:
        with tempfile.TemporaryDirectory() as input_directory, threadpool_limits(1):
            comparison = WorldComparison(world, arguments.out, Path(input_directory))
            for group in _list_baseline_groups(world):
                _report_group(world, comparison, group, arguments.quick)


if __name__ == "__main__":
    main()
