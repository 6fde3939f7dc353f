"""Print the table of docs/thesis.md: the agents' ranks in a directory of `cosim study thesis`, and in the thesis.

usage: python benchmarks/thesis.py DIRECTORY
"""

import argparse
from pathlib import Path

import pandas as pd

import cosim
from common import print_header, print_row

WORLDS = ("linear", "piecewise", "kde")
# Mean cumulative regret in the thesis's tables 4.1 to 4.6: two pairs for each of the worlds.
PUBLISHED_REGRET = {
    "epsilon-greedy": (1261, 1350, 12967, 14794, 45322, 68995),
    "ts": (1129, 1400, 11318, 13609, 41625, 62820),
    "bayes-ucb": (540, 406, 10523, 12637, 49264, 59597),
    "lin-ucb": (462, 373, 12597, 6412, 35132, 52238),
    "lin-ts": (1109, 1269, 15345, 10841, 45250, 63660),
    "neural-ucb": (247, 232, 9226, 8162, 32685, 42152),
    "neural-ts": (250, 224, 8762, 7822, 27373, 43846),
    "teucb-xgb": (365, 409, 3683, 1284, 8601, 12863),
    "teucb-rf": (232, 263, 2828, 1683, 14097, 21722),
    "tets-xgb": (365, 445, 4200, 1798, 9810, 13662),
    "tets-rf": (248, 275, 2963, 1895, 12102, 22351),
    "tree-bootstrap-dt": (4698, 5676, 8755, 7574, 35641, 43519),
    "tree-bootstrap-rf": (2976, 3915, 10104, 7533, 37932, 44916),
    "tree-bootstrap-xgb": (4848, 5782, 9704, 8673, 38344, 46439),
}


def _load_seed_means(directory: Path) -> pd.DataFrame:
    """Return the mean cumulative regret over pairs, with a row for each world and seed and a column for each agent."""
    trips = cosim.load(directory)
    job_regret = trips.groupby(["world", "agent", "seed", "pair"], observed=True)["regret"].sum().unstack("agent")
    # In an unfinished study, only seeds that every agent has completed on every pair count.
    job_regret = job_regret.unstack("pair").dropna().stack("pair")
    return job_regret.groupby(["world", "seed"], observed=True).mean()


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    seed_means = _load_seed_means(parser.parse_args().directory)
    published = pd.DataFrame(PUBLISHED_REGRET, pd.Index(WORLDS).repeat(2)).groupby(level=0).sum()
    worlds = [world for world in WORLDS if world in seed_means.index]
    cells_by_agent = {agent: [] for agent in PUBLISHED_REGRET}
    footer_cells = []
    for world in worlds:
        regret = seed_means.loc[world]
        ranks = regret.mean().rank()
        published_ranks = published.loc[world].rank()
        for agent, cells in cells_by_agent.items():
            regret_text = f"{regret[agent].mean():,.0f}"
            if len(regret) > 1:
                regret_text += f" ± {regret[agent].std():,.0f}"
            cells += [regret_text, f"{ranks[agent]:.0f} ({published_ranks[agent]:.0f})"]
        footer_cells += [len(regret), f"{ranks.corr(published_ranks):.2f}"]
    print_header("Agent", *(title for world in worlds for title in (f"Regret, `{world}`", "Rank (thesis)")))
    for agent, cells in cells_by_agent.items():
        print_row(f"`{agent}`", *cells)
    print_row("Seeds, and rank correlation", *footer_cells)


if __name__ == "__main__":
    main()
