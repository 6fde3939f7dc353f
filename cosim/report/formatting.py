"""The summary as text. The terminal, the HTML report and the LaTeX tables have the same cells and notes."""

import math
from collections.abc import Iterable

import pandas as pd

from cosim.analysis.intervals import MIN_UNIT_COUNT
from cosim.analysis.summary import STATUSES
from cosim.storage.manifest import Manifest

type Columns = dict[str, list[str]]

MISSING_VALUE = "-"
UNRECORDED_RULE_DESCRIPTIONS = {
    "estimate": "free-flow time, their signal's wait and the delay of similar recorded edges",
    "free-flow": "free-flow time",
}


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun.

    Args:
        count: The number.
        noun: The singular form.

    Returns:
        Text such as "1 trip" or "2,000 trips".
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_ranking(summary: pd.DataFrame, is_live: bool) -> Columns:
    """Format the ranking table.

    Args:
        summary: One world's rows of `summary.csv`.
        live: Whether the trips are live.

    Returns:
        The cells of each column, by heading.
    """
    columns = {"agent": list(summary["agent"])}
    for name in ("trips", *STATUSES):
        if name in ("trips", "arrived") or summary[name].any():
            columns[name] = _format_numbers(summary[name], ",")
    columns["mean time"] = _format_numbers(summary["mean_travel_time"], ",.1f")
    if is_live:
        columns["difference"] = _format_estimates(summary, "difference", "+,.1f")
        columns["early"] = _format_numbers(summary["difference_early"], "+,.1f")
        columns["late"] = _format_numbers(summary["difference_late"], "+,.1f")
        if _is_gap_shown(summary, is_live):
            columns["gap to best"] = _format_gaps(summary, "+,.1f")
        columns["est. regret"] = _format_numbers(summary["mean_regret"], ",.1f")
        columns["insertion delay"] = _format_numbers(summary["insertion_delay"], ".1f")
    else:
        format_spec = _select_format_spec(summary["cumulative_regret"])
        columns["mean regret"] = _format_numbers(summary["mean_regret"], ",.2f")
        columns["cumulative regret"] = _format_estimates(summary, "cumulative_regret", format_spec)
        if (summary["seeds"] > 1).any():
            columns["sd over seeds"] = _format_numbers(summary["cumulative_regret_sd"], format_spec)
        if _is_gap_shown(summary, is_live):
            columns["gap to best"] = _format_gaps(summary, "+" + format_spec)
        columns["ms a trip"] = _format_numbers(summary["compute_time"] * 1000, ".2f")
    return columns


def format_pair_table(summary: pd.DataFrame, pair_summary: pd.DataFrame) -> Columns:
    """Format cumulative regret with a column for each pair.

    Args:
        summary: One world's rows of `summary.csv`, which determine the order of the agents.
        pair_summary: That world's rows of `by_pair.csv`.

    Returns:
        The cells of each column, by heading.
    """
    columns = {"agent": list(summary["agent"])}
    format_spec = _select_format_spec(pair_summary["cumulative_regret"])
    for pair, rows in pair_summary.groupby("pair"):
        ranked_rows = rows.set_index("agent").reindex(columns["agent"])
        means = _format_numbers(ranked_rows["cumulative_regret"], format_spec)
        deviations = _format_numbers(ranked_rows["cumulative_regret_sd"], format_spec)
        columns[f"pair {pair}"] = [
            mean if deviation == MISSING_VALUE else f"{mean} ± {deviation}"
            for mean, deviation in zip(means, deviations, strict=True)
        ]
    return columns


def get_regret_label(is_live: bool) -> str:
    """Get the label of cumulative regret.

    Args:
        live: Whether the trips are live, where regret is an estimate.

    Returns:
        The capitalized label.
    """
    return "Estimated cumulative regret" if is_live else "Cumulative regret"


def format_pair_note(is_live: bool) -> str:
    """Explain the table of `format_pair_table`.

    Args:
        live: Whether the trips are live.

    Returns:
        One sentence.
    """
    label = get_regret_label(is_live)
    return f"{label} in seconds: the mean over seeds, ± their standard deviation if there are several."


def format_notes(summary: pd.DataFrame, manifest: Manifest) -> list[str]:
    """Explain the ranking table, and state its limitations.

    Args:
        summary: One world's rows of `summary.csv`.
        manifest: The manifest, restricted to that world.

    Returns:
        The notes, each of one or more sentences.
    """
    if summary.empty:
        return ["No trip has finished."]
    notes = _describe_columns(summary, manifest.is_live)
    is_unranked = summary["gap"].isna()
    if manifest.is_incomplete:
        subject = "The study has unfinished jobs" if manifest.worlds else "The run is not finished"
        notes.append(f"{subject}: agents are compared on the trips that all of them have driven.")
    elif is_unranked.any():
        notes.append(f"Not ranked, for lack of trips: {', '.join(summary['agent'][is_unranked])}.")
    probe_share = manifest.measured.get("probe_share")
    if probe_share is not None:
        notes.append(f"Probes were {probe_share:.1%} of the traffic. A probe is an extra car that an agent routes.")
    notes += _describe_recording(summary, manifest)
    notes += [f"SUMO: {warning}" for warning in manifest.measured.get("sumo_warnings", ())]
    if manifest.is_live and not manifest.settings.get("connect"):
        notes.append(f"SUMO's outputs and log are in the output directory, under {manifest.simulations}/.")
    return notes


def _describe_columns(summary: pd.DataFrame, live: bool) -> list[str]:
    """Define the difference, cumulative regret, the gap and the intervals, where the table has them."""
    row = summary.iloc[0]
    notes = []
    if live:
        reference = "the reference agent"
        if isinstance(row["reference"], str) and row["reference"]:
            reference += f" ({row['reference']})"
        notes.append(
            f"Seconds a trip. The difference is an agent's time minus that of {reference} at the same departures: "
            "over all of them, the first third (early) and the last third (late). It includes the insertion delay. "
            "Regret is an estimate."
        )
        if (summary["arrived"] < summary["trips"]).any():
            notes.append(
                "In a difference, a trip that did not reach its destination counts as the longest on its pair."
            )
    else:
        notes.append(
            f"Seconds. Cumulative regret is the mean over {format_count(row['pairs'], 'pair')} and "
            f"{format_count(row['seeds'], 'seed')}, after {format_count(row['horizon'], 'trip')}."
        )
    if _is_gap_shown(summary, live):
        measure = "time" if live else "cumulative regret"
        notes.append(f"The gap is an agent's {measure} minus that of the best agent.")
    unit = row["resampled"]
    if row[f"{unit}s"] >= MIN_UNIT_COUNT:
        notes.append(f"In brackets: 95% intervals, from resampling whole {unit}s.")
    else:
        notes.append(f"Intervals need {MIN_UNIT_COUNT} {unit}s or more.")
    return notes


def _describe_recording(summary: pd.DataFrame, manifest: Manifest) -> list[str]:
    """State the hours that the recording covers, the trips without regret, and the rule for edges without records."""
    notes = []
    hours = manifest.measured.get("recording_hours")
    if hours:
        notes.append(f"The recording covers {hours}.")
    if manifest.is_live and summary["unscored"].any():
        unscored_trips = format_count(summary["unscored"].sum(), "trip")
        notes.append(f"Regret is null for {unscored_trips}: {_explain_missing_scores(manifest)}.")
    if summary["unrecorded_share"].notna().any():
        rule = (manifest.world or manifest.settings).get("unrecorded", "free-flow")  # format 1 has only this rule
        notes.append(
            f"{summary['unrecorded_share'].mean():.1%} of the best routes' time is on edges without records, "
            f"which are given {UNRECORDED_RULE_DESCRIPTIONS[rule]}."
        )
    return notes


def _explain_missing_scores(manifest: Manifest) -> str:
    if manifest.status == "running":
        return "their simulation was not scored"
    if manifest.world:
        return "they departed outside the hours that the recording covers"
    if manifest.settings.get("connect"):
        return "a joined simulation needs a recording"
    return "their simulation left no edge times"


def _is_gap_shown(summary: pd.DataFrame, live: bool) -> bool:
    """A live gap only adds to the difference if it has an interval."""
    if live:
        return bool(summary["gap_low"].notna().any())
    return len(summary) > 1


def _select_format_spec(totals: pd.Series[float]) -> str:
    return ",.1f" if totals.median() < 1000 else ",.0f"


def _format_numbers(values: Iterable[float], format_spec: str) -> list[str]:
    return [MISSING_VALUE if math.isnan(value) else format(value, format_spec) for value in values]


def _format_estimates(summary: pd.DataFrame, name: str, format_spec: str) -> list[str]:
    """Format a column, with each value's interval in brackets if it has one."""
    means = _format_numbers(summary[name], format_spec)
    lows = _format_numbers(summary[f"{name}_low"], format_spec)
    highs = _format_numbers(summary[f"{name}_high"], format_spec)
    return [
        mean if low == MISSING_VALUE else f"{mean} [{low}, {high}]"
        for mean, low, high in zip(means, lows, highs, strict=True)
    ]


def _format_gaps(summary: pd.DataFrame, format_spec: str) -> list[str]:
    """Format the gaps. The best agent, in the first row, has none."""
    return [MISSING_VALUE, *_format_estimates(summary, "gap", format_spec)[1:]]
