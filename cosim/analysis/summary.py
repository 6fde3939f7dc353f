"""The tables of `summary.csv` and `by_pair.csv`."""

import math
from typing import Any, get_args

import numpy as np
import pandas as pd

from cosim.analysis.comparison import Comparison, Estimate
from cosim.core.events import Status
from cosim.io.arrays import Floats

STATUSES: tuple[str, ...] = get_args(Status.__value__)
DEFAULT_REFERENCE_AGENT = "free-flow"


def summarize_agents(comparison: Comparison) -> pd.DataFrame:
    """Rank the agents: by cumulative regret in a replay, and live by observed time at the same departures.

    Args:
        comparison: One world's trips.

    Returns:
        One row for each agent, best first, with the columns of `summary.csv`.
    """
    trips = comparison.trips
    agent_count = len(comparison.agents)
    agent_indices = pd.Categorical(trips["agent"], comparison.agents).codes
    measures = trips[["travel_time", "regret", "unrecorded_share", "compute_time"]]
    measures = measures.assign(insertion_delay=trips["depart"] - trips["scheduled"])[comparison.is_compared]
    means = measures.groupby(agent_indices[comparison.is_compared]).mean().reindex(range(agent_count))
    regret_totals = comparison.regret.sum(axis=2).T

    columns: dict[str, Any] = {"agent": comparison.agents}
    columns["trips"] = np.bincount(agent_indices, minlength=agent_count)
    status_indices = pd.Categorical(trips["status"], STATUSES).codes
    for index, status in enumerate(STATUSES):
        columns[status] = np.bincount(agent_indices[status_indices == index], minlength=agent_count)
    columns["mean_travel_time"] = means["travel_time"].to_numpy()

    ranking_values = regret_totals
    if comparison.design.is_live:
        ranking_values = _average_times(comparison.penalized_times)
        columns |= _compute_differences(comparison, ranking_values)
        columns["insertion_delay"] = means["insertion_delay"].to_numpy()
        columns["unscored"] = np.bincount(agent_indices[trips["regret"].isna()], minlength=agent_count)

    regret = comparison.estimate_mean(regret_totals)
    seed_totals = pd.DataFrame(comparison.average_by_unit("seed", regret_totals))
    columns["mean_regret"] = means["regret"].to_numpy()
    columns |= _build_estimate_columns("cumulative_regret", Estimate(regret.mean, regret.low.clip(0), regret.high))
    columns["cumulative_regret_sd"] = seed_totals.std(skipna=False).to_numpy()

    # Regret is the secondary sort key. It decides if no probe arrived.
    order = np.lexsort((regret.mean, comparison.estimate_mean(ranking_values).mean))
    gaps = ranking_values - ranking_values[:, order[:1]]
    columns |= _build_estimate_columns("gap", comparison.estimate_mean(gaps))
    columns["unrecorded_share"] = means["unrecorded_share"].to_numpy()
    columns["compute_time"] = means["compute_time"].to_numpy()
    columns["horizon"] = comparison.horizon
    columns["pairs"] = len(set(comparison.pair_units))
    columns["seeds"] = len(set(comparison.seeds))
    columns["resampled"] = comparison.design.resample
    return pd.DataFrame(columns).iloc[order].reset_index(drop=True)


def summarize_pairs(comparison: Comparison) -> pd.DataFrame:
    """Compute the mean and the sample standard deviation of cumulative regret over seeds.

    Args:
        comparison: One world's trips.

    Returns:
        One row for each pair and agent, with the columns of `by_pair.csv`.
    """
    totals_by_pair = pd.DataFrame(comparison.regret.sum(axis=2).T).groupby(comparison.pairs)
    seed_counts = totals_by_pair.size()
    agent_count = len(comparison.agents)
    return pd.DataFrame(
        {
            "pair": seed_counts.index.repeat(agent_count),
            "agent": comparison.agents * len(seed_counts),
            "seeds": seed_counts.to_numpy().repeat(agent_count),
            "cumulative_regret": totals_by_pair.mean(skipna=False).to_numpy().ravel(),
            "cumulative_regret_sd": totals_by_pair.std(skipna=False).to_numpy().ravel(),
        }
    )


def _compute_differences(comparison: Comparison, mean_times: Floats) -> dict[str, Any]:
    """Compute each agent's time minus the reference agent's: over all departures, and over the first and last third."""
    reference = _select_reference_agent(comparison, mean_times)
    # Without a reference agent all times are NaN, and any index gives the same result.
    reference_index = comparison.agents.index(reference) if reference else 0

    def estimate_difference(times: Floats) -> Estimate:
        return comparison.estimate_mean(times - times[:, reference_index : reference_index + 1])

    third = math.ceil(comparison.horizon / 3)
    early_times = _average_times(comparison.penalized_times[:, :, :third])
    late_times = _average_times(comparison.penalized_times[:, :, comparison.horizon - third :])
    return {
        "reference": reference,
        **_build_estimate_columns("difference", estimate_difference(mean_times)),
        "difference_early": estimate_difference(early_times).mean,
        "difference_late": estimate_difference(late_times).mean,
    }


def _select_reference_agent(comparison: Comparison, mean_times: Floats) -> str | None:
    """Select the default reference agent if it has all trips, or else the first agent that has."""
    means = comparison.estimate_mean(mean_times).mean
    complete_agents = [agent for agent, mean in zip(comparison.agents, means, strict=True) if not np.isnan(mean)]
    if DEFAULT_REFERENCE_AGENT in complete_agents:
        return DEFAULT_REFERENCE_AGENT
    return next(iter(complete_agents), None)


def _average_times(times: Floats) -> Floats:
    """Average over the departures with an arrival. The result has a row for each series and a column for each agent."""
    agent_count, series_count, _ = times.shape
    has_arrival = ~np.isnan(times).all(axis=0)
    if not has_arrival.any():
        return np.full((series_count, agent_count), np.nan)
    # All series have the same divisor, so that the mean over series is the mean over departures.
    return (np.where(has_arrival, times, 0).sum(axis=2) / has_arrival.sum(axis=1).mean()).T


def _build_estimate_columns(name: str, estimate: Estimate) -> dict[str, Floats]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
