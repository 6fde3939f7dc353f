"""Tune the published agents: six candidate settings for each, plain and informed, on the same trips.

usage: python benchmarks/tune.py RECORDINGS [AGENT ...]

RECORDINGS is a directory with bologna.parquet and wildau.parquet, from `cosim record`. The script prints a row for each
agent and mode, with the best setting first. Pair seeds below 100 are reserved for comparisons, and are not used here.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import cosim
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

CANDIDATE_COUNT = 6
TRIP_COUNT = 300
HORIZON = 1000
FIRST_PAIR_SEED = 100
SCORE_OFFSET = 0.01


def _expand_grid(**values: tuple[float, ...]) -> list[str]:
    """Return every combination of the values, in the syntax of a SPEC's options."""
    return [
        ",".join(f"{name}={value}" for name, value in zip(values, combination, strict=True))
        for combination in product(*values.values())
    ]


def _list_candidates(informed: bool) -> dict[str, list[str]]:
    priors = (0, 2, 4) if informed else (2, 5, 9)
    six_priors = _expand_grid(prior=(0, 1, 2, 3, 4, 6) if informed else (0, 2, 4, 6, 9, 13))
    posterior = _expand_grid(prior=priors, learn_noise=(False, True))
    ridge = _expand_grid(prior=priors, nu=(0.7, 2.5))
    neural = _expand_grid(nu=(0.03, 0.3, 1.5), rate=(0.003, 0.01))
    return {
        "teucb-xgb": _expand_grid(nu=(10, 30, 100), rate=(0.1, 0.3)),
        "tets-xgb": _expand_grid(nu=(0.1, 0.3, 1), rate=(0.1, 0.3)),
        "greedy": six_priors,
        "epsilon-greedy": _expand_grid(prior=priors, epsilon=(0.1, 0.4)),
        "explore-first": _expand_grid(prior=priors, limit=(30, 100)),
        "softmax": _expand_grid(prior=priors, temperature=(0.3, 1)),
        "ucb1": _expand_grid(scale=(0.03, 0.1, 0.2, 0.5, 1, 2)),
        "ucb1-tuned": _expand_grid(scale=(0.1, 0.3, 0.6, 1.5, 3, 6)),
        "ucb1-normal": _expand_grid(nu=(0.01, 0.03, 0.06, 0.1, 0.3, 1)),
        "ts": posterior,
        "bayes-ucb": _expand_grid(prior=(2, 4, 6) if informed else (5, 9, 13), learn_noise=(False, True)),
        "lin-ucb": ridge,
        "lin-ts": ridge,
        "tree-bootstrap-dt": six_priors,
        "tree-bootstrap-rf": six_priors,
        "tree-bootstrap-xgb": six_priors,
        "neural-ucb": neural,
        "neural-ts": neural,
        # A fifth of the trees saves time. The same exploration with 100 takes 5 times the nu for TEUCB, √5 for TETS.
        "teucb-rf": _expand_grid(nu=(6, 60, 300), features=(0.3, 0.6), trees=(20,)),
        "tets-rf": _expand_grid(nu=(0.25, 1, 4), features=(0.3, 0.6), trees=(20,)),
    }


def _compute_relative_regret(specs: list[str], trip_count: int, **options: object) -> np.ndarray:
    """Return each agent's regret as a share of the best routes' time.

    The mean regret of the last third of the trips is extrapolated to `HORIZON`.
    """
    with tempfile.TemporaryDirectory() as output_directory:
        trips = cosim.run_replay(agents=specs, trips=trip_count, out=output_directory, **THESIS_RULES, **options)
    regret = dict.fromkeys(specs, 0.0)
    best_time = dict.fromkeys(specs, 0.0)
    for (spec, _), learner_trips in trips.sort_values("trip").groupby(["agent", "pair"], observed=True):
        final_mean = learner_trips["regret"].tail(trip_count // 3).mean()
        regret[spec] += learner_trips["regret"].sum() + (HORIZON - trip_count) * final_mean
        best_time[spec] += HORIZON * learner_trips["best_time"].mean()
    return np.array([regret[spec] / best_time[spec] for spec in specs])


def main() -> None:
    """Print each agent's candidate settings in the order of their scores."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("agents", nargs="*", default=list(_list_candidates(informed=False)))
    parser.add_argument("--trips", type=int, default=TRIP_COUNT)
    arguments = parser.parse_args()
    cases = [
        {"scenario": LUXEMBOURG_NETWORK, "recording": LUXEMBOURG_BUSY_DAY, "pairs": 2},
        {"scenario": LUXEMBOURG_NETWORK, "recording": LUXEMBOURG_DAY, "pairs": 1},
        {"scenario": BOLOGNA_CONFIG, "recording": arguments.recordings / "bologna.parquet", "pairs": 2},
        {"scenario": WILDAU_CONFIG, "recording": arguments.recordings / "wildau.parquet", "pairs": 2},
    ]
    print_header("Agent", "Informed", *(f"Setting {index + 1}" for index in range(CANDIDATE_COUNT)))
    for agent, informed in product(arguments.agents, (False, True)):
        candidates = _list_candidates(informed)[agent]
        assert len(candidates) == CANDIDATE_COUNT
        specs = [f"{agent}:informed={informed},{candidate}" for candidate in candidates]
        shares = [
            _compute_relative_regret(specs, arguments.trips, pair_seed=pair_seed, **case)
            for pair_seed, case in enumerate(cases, FIRST_PAIR_SEED)
        ]
        # In a geometric mean no network dominates. The offset keeps one with almost no regret from dominating.
        scores = np.exp(np.log(np.array(shares) + SCORE_OFFSET).mean(axis=0)) - SCORE_OFFSET
        print_row(agent, informed, *(f"{candidates[index]}: {scores[index]:.2%}" for index in scores.argsort()))


if __name__ == "__main__":
    main()
