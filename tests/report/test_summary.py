import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosim.analysis.comparison import Comparison
from cosim.analysis.design import ExperimentDesign
from cosim.analysis.intervals import compute_interval
from cosim.analysis.summary import summarize_agents, summarize_pairs

LIVE_DESIGN = ExperimentDesign(is_live=True, resample="seed")


def summarize_trips(trips, design=None):
    return summarize_agents(Comparison(trips, design or ExperimentDesign())).set_index("agent")


def test_summary_matches_pandas_aggregation(build_trips):
    rng = np.random.default_rng(0)
    trips = build_trips(slow=rng.gamma(2, 3, (3, 4, 10)), fast=rng.gamma(1, 3, (3, 4, 10))).sample(
        frac=1, random_state=0
    )
    summary = summarize_trips(trips)
    totals = trips.groupby(["agent", "pair", "seed"])["regret"].sum()
    assert list(summary.index) == ["fast", "slow"]
    assert summary["cumulative_regret"].to_dict() == pytest.approx(totals.groupby("agent").mean().to_dict())
    over_seeds = totals.groupby(["agent", "seed"]).mean().groupby("agent").std()
    assert summary["cumulative_regret_sd"].to_dict() == pytest.approx(over_seeds.to_dict())
    assert list(summary["gap"]) == pytest.approx([0, (totals["slow"] - totals["fast"]).mean()])
    pairs = summarize_pairs(Comparison(trips, ExperimentDesign())).set_index(["agent", "pair"])
    for column, aggregation in (("cumulative_regret", "mean"), ("cumulative_regret_sd", "std")):
        assert pairs[column].to_dict() == pytest.approx(totals.groupby(["agent", "pair"]).agg(aggregation).to_dict())


@pytest.mark.parametrize(("unit", "shape"), [("pair", (8, 3, 4)), ("pair", (20, 1, 4)), ("seed", (3, 8, 4))])
def test_interval_coverage_with_unit_level_variance(build_trips, unit, shape):
    rng = np.random.default_rng(1)
    covered = []
    naive_covered = []
    for _ in range(400):
        effect = rng.normal(5, 2, (shape[0], 1, 1) if unit == "pair" else (1, shape[1], 1))
        pair_effect = rng.lognormal(3, 1, (shape[0], 1, 1))
        a = pair_effect + rng.normal(0, 1, shape)
        b = pair_effect + effect + rng.normal(0, 1, shape)
        comparison = Comparison(build_trips(a=a, b=b), ExperimentDesign(resample=unit))
        totals = comparison.regret.sum(axis=2)
        _, [low], [high] = comparison.estimate_mean((totals[1] - totals[0])[:, None])
        covered.append(low <= 5 * shape[2] <= high)
        naive_covered.append(abs((b - a).mean() - 5) <= 1.96 * (b - a).std() / np.sqrt(a.size))
    print(f"coverage {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.mean(naive_covered) < 0.85  # an interval that treats trips as independent fails on this data
    row = summarize_trips(comparison.trips, comparison.design).loc["b"]
    assert (row["gap_low"], row["gap_high"]) == pytest.approx((low, high))


@pytest.mark.parametrize(
    ("units", "skewed", "min_coverage"), [(5, False, 0.93), (8, False, 0.94), (8, True, 0.91), (30, True, 0.93)]
)
def test_coverage_with_few_or_skewed_units(units, skewed, min_coverage):
    draws = np.random.default_rng(2).normal(0, 0.7, (units, 3000))
    low, high = compute_interval(np.exp(draws) - np.exp(0.7**2 / 2) if skewed else draws)
    coverage = np.mean((low <= 0) & (high >= 0))
    print(f"coverage {coverage:.3f}")
    assert min_coverage <= coverage <= 0.965


@pytest.mark.parametrize(("unit", "shape"), [("pair", (4, 30, 5)), ("seed", (30, 4, 5))])
def test_too_few_units_give_no_interval(build_trips, unit, shape):
    rng = np.random.default_rng(0)
    summary = summarize_trips(build_trips(a=rng.random(shape), b=rng.random(shape)), ExperimentDesign(resample=unit))
    assert summary[["cumulative_regret_low", "cumulative_regret_high", "gap_low", "gap_high"]].isna().all(axis=None)


@given(st.sets(st.integers(0, 23), min_size=1, max_size=23), st.booleans())
def test_missing_trips_never_lower_a_total(missing, live):
    pair, seed, trip = np.indices((2, 3, 4)).reshape(3, -1)
    complete_trips = pd.DataFrame({"agent": "complete", "pair": pair, "seed": seed, "trip": trip, "regret": 1.0})
    trips = pd.concat(
        [complete_trips.assign(agent="incomplete", regret=2.0).drop(index=list(missing)), complete_trips],
        ignore_index=True,
    )
    times = dict.fromkeys(("travel_time", "time_on_road", "depart", "scheduled", "compute_time"), trips["regret"])
    summary = summarize_trips(
        trips.assign(status="arrived", unrecorded_share=0.0, **times),
        LIVE_DESIGN if live else ExperimentDesign(trip_count=4),
    )
    assert list(summary.index) == ["complete", "incomplete"]
    assert summary.loc["complete", "cumulative_regret"] == 4
    assert summary.loc["incomplete", ["cumulative_regret", "gap"]].isna().all()
    if live:
        assert np.isnan(summary.loc["incomplete", "difference"])


def test_single_agent_with_missing_trips_has_no_total(build_trips):
    assert (
        summarize_trips(build_trips(a=np.ones((1, 1, 3))), ExperimentDesign(trip_count=10))["cumulative_regret"]
        .isna()
        .all()
    )


def test_incomplete_run_compares_common_trips(build_trips):
    trips = build_trips(a=np.ones((2, 1, 10)) * [[[1]], [[100]]], b=np.full((2, 1, 10), 2))
    trips = trips[(trips["agent"] == "a") | (trips["pair"] == 0) | (trips["trip"] < 3)]
    summary = summarize_trips(trips, ExperimentDesign(trip_count=10, is_incomplete=True))
    assert summary["cumulative_regret"].to_dict() == {"a": 10, "b": 20}
    assert (summary["pairs"] == 1).all()
    disjoint_trips = trips[(trips["agent"] == "a") == (trips["pair"] == 0)]
    for design in (ExperimentDesign(is_incomplete=True), ExperimentDesign(True, "seed", is_incomplete=True)):
        assert summarize_trips(disjoint_trips, design)["cumulative_regret"].isna().all()


def test_live_ranking_uses_observed_time_and_penalizes_failed_trips(build_trips):
    peak_delay = np.array([[[0, 0, 300, 300, 0, 0]]])
    trips = build_trips(**{"failing": peak_delay + 1, "free-flow": peak_delay + 10, "steady": peak_delay + 5})
    assert summarize_trips(trips, LIVE_DESIGN)["difference"].to_dict() == {"failing": -9, "steady": -5, "free-flow": 0}
    failed = (trips["agent"] == "failing") & trips["trip"].isin([2, 3, 5])
    trips.loc[failed, ["status", "travel_time", "time_on_road"]] = "teleported", np.nan, 20
    summary = summarize_trips(trips, LIVE_DESIGN)
    assert summary["mean_travel_time"].idxmin() == "failing"
    assert list(summary.index) == ["steady", "free-flow", "failing"]
    assert summary.loc["failing", ["arrived", "teleported"]].tolist() == [3, 3]
    assert summary.loc["failing", ["difference_early", "difference_late"]].tolist() == [-9, (300 - 9) / 2]


def test_departure_without_arrival_is_excluded_for_all_agents(build_trips):
    trips = build_trips(a=[[[1, 1]], [[3, 3]]], b=np.zeros((2, 1, 2)))
    trips.loc[(trips["pair"] == 1) & (trips["trip"] == 1), ["status", "travel_time"]] = "unfinished", np.nan
    assert summarize_trips(trips, LIVE_DESIGN).loc["a", "gap"] == pytest.approx(5 / 3)
    assert summarize_trips(trips.assign(travel_time=np.nan), LIVE_DESIGN)["gap"].isna().all()


def test_unscored_trips_give_null_regret(build_trips):
    summary = summarize_trips(build_trips(a=np.ones((1, 2, 3))).assign(regret=np.nan), LIVE_DESIGN)
    assert summary[["mean_regret", "cumulative_regret", "cumulative_regret_sd"]].isna().all(axis=None)


def test_means_of_incomplete_run_use_common_trips(build_trips):
    trips = build_trips(a=[[[1, 1, 500]]], b=[[[1, 1]]])
    trips.loc[trips["trip"] == 2, ["compute_time", "depart"]] = 9, 999
    summary = summarize_trips(trips, ExperimentDesign(True, "seed", is_incomplete=True))
    columns = ["mean_regret", "mean_travel_time", "compute_time", "insertion_delay"]
    assert summary[columns].to_numpy().tolist() == [[1, 101, 0.001, 0]] * 2


def test_duplicate_pairs_are_one_sampling_unit(build_trips):
    trips = build_trips(a=np.arange(6.0).reshape(6, 1, 1))
    summary = summarize_trips(trips.assign(origin=trips["pair"] % 3, destination="out"))
    assert summary.loc["a", "pairs"] == 3
    assert np.isnan(summary.loc["a", "cumulative_regret_low"])


def test_live_ranking_includes_insertion_delay(build_trips):
    trips = build_trips(queued=np.zeros((1, 1, 3)), direct=np.full((1, 1, 3), 5))
    trips.loc[trips["agent"] == "queued", "depart"] += 30
    assert summarize_trips(trips, LIVE_DESIGN)["gap"].to_dict() == {"direct": 0, "queued": 25}


def test_regret_determines_ranking_without_arrivals(build_trips):
    trips = build_trips(worse=np.full((1, 1, 3), 9), better=np.ones((1, 1, 3)))
    assert list(summarize_trips(trips.assign(status="teleported", travel_time=np.nan), LIVE_DESIGN).index) == [
        "better",
        "worse",
    ]
