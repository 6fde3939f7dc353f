"""Regret curves with matplotlib."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
lazy import matplotlib.pyplot as plt

from cosim.analysis.comparison import Comparison, RegretCurve
from cosim.analysis.design import ExperimentDesign, SamplingUnit
from cosim.errors import UserError
from cosim.report.formatting import get_regret_label
from cosim.report.line_styles import COLORS, get_line_style
from cosim.storage.reader import TRIP_KEY_COLUMNS


def plot_regret(
    trips: pd.DataFrame,
    ax: Axes | None = None,
    labels: Mapping[str, str] | Sequence[str] | None = None,
    *,
    resample: SamplingUnit | None = None,
) -> Axes:
    """Draw each agent's cumulative regret, with the same bands as the report.

    Args:
        trips: The trips of one world, as `cosim.load` returns them.
        ax: The axes to draw on. The default is a new figure.
        labels: Legend labels, by SPEC or in the agents' order in `trips`.
        resample: The independent units, "pair" or "seed". Trips concatenated from several directories need it for
            confidence intervals, because they have lost their `attrs`.

    Returns:
        The axes.
    """
    _check_trips(trips)
    if resample not in (None, "pair", "seed"):
        raise UserError(f"`resample` must be 'pair' or 'seed', not {resample!r}.")
    has_vehicles = "vehicle" in trips and bool(trips["vehicle"].notna().any())
    design = ExperimentDesign(
        is_live=trips.attrs.get("live", has_vehicles),
        resample=resample or trips.attrs.get("resample"),
        is_incomplete=trips.attrs.get("cut_short", False),
    )
    comparison = Comparison(trips, design)
    curves = comparison.compute_curves()
    if not curves:
        raise UserError("No agent has a regret for every trip in `trips`, so there is no cumulative regret to plot.")
    if labels is not None and not isinstance(labels, Mapping):
        if len(labels) != len(comparison.agents):
            raise UserError(
                f"`labels` has length {len(labels)}. "
                f"Give a label for each of the agents {', '.join(comparison.agents)}, or a dictionary."
            )
        labels = dict(zip(comparison.agents, labels, strict=True))
    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    draw_curves(ax, comparison, curves, comparison.agents, labels or {})
    return ax


def draw_curves(
    ax: Axes, comparison: Comparison, curves: Mapping[str, RegretCurve], agents: list[str], labels: Mapping[str, str]
) -> None:
    """Draw regret curves, with a legend in descending order of their final values.

    Args:
        ax: The axes to draw on.
        comparison: The trips. An agent that has no curve is still listed in the legend.
        curves: The curves by agent; at least one.
        agents: An agent's index in this list determines its line style.
        labels: Legend labels that replace the agents' own.
    """
    legend_labels = {agent: labels.get(agent, escape_mathtext(agent)) for agent in comparison.agents}
    sorted_agents = sorted(curves, key=lambda agent: -curves[agent].mean[-1])
    shows_all_bands = len(curves) <= len(COLORS)  # more bands would hide the curves
    lines = []
    for agent in sorted_agents:
        curve = curves[agent]
        properties = get_line_properties(agents.index(agent))
        lines += ax.plot(curve.trips, curve.mean, label=legend_labels[agent], **properties)
        if shows_all_bands or agent == sorted_agents[-1]:
            ax.fill_between(curve.trips, curve.low, curve.high, color=properties["color"], alpha=0.15, linewidth=0)
    for agent in comparison.agents:
        if agent not in curves:
            lines += ax.plot([], [], " ", label=f"{legend_labels[agent]} (trips missing)")
    max_regret = max(curve.mean[-1] for curve in curves.values())
    ax.set(xlabel="Trips", ylabel=f"{get_regret_label(comparison.design.is_live)} (s)")
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.5 * max_regret) or 1)
    ax.margins(x=0)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    title = None
    if comparison.band_description:
        prefix = "Band" if shows_all_bands else "Lowest curve"
        title = f"{prefix}: {comparison.band_description}".replace(" from ", "\nfrom ")
    add_legend(
        ax, lines, loc="upper left", bbox_to_anchor=(1, 1), title=title, title_fontsize="x-small", alignment="left"
    )


def get_line_properties(agent_index: int) -> dict[str, Any]:
    """Get an agent's line style for matplotlib.

    Args:
        agent_index: The agent's index among all agents.

    Returns:
        Keyword arguments for `Axes.plot`.
    """
    color, dashes = get_line_style(agent_index)
    return {"color": color, "linestyle": (0, dashes) if dashes else "-", "linewidth": 1.4}


def add_legend(parent: Axes | Figure, lines: Sequence[Line2D], **options: Any) -> None:
    """Add a legend that also lists labels with a leading underscore, which matplotlib omits by default.

    Args:
        parent: The axes or figure that gets the legend.
        lines: The entries, in order.
        **options: Passed to `legend`.
    """
    labels = [str(line.get_label()) for line in lines]
    parent.legend(lines, labels, fontsize="small", frameon=False, handlelength=2.8, labelspacing=0.3, **options)


def escape_mathtext(text: str) -> str:
    """Prevent matplotlib from parsing text as a formula.

    Args:
        text: A user's text.

    Returns:
        The text with its dollar signs escaped.
    """
    return text.replace("$", r"\$")


def _check_trips(trips: pd.DataFrame) -> None:
    for name in (*TRIP_KEY_COLUMNS, "regret"):
        if name not in trips:
            raise UserError(f"`trips` lacks the column {name!r}. Pass the table that cosim.load returns.")
    if "world" in trips and trips["world"].nunique(dropna=False) > 1:
        first_world = trips["world"].iloc[0]
        raise UserError(f"`trips` comes from several worlds. Plot one: trips[trips.world == {first_world!r}].")
    if trips.duplicated(list(TRIP_KEY_COLUMNS)).any():
        raise UserError("Some trips occur twice. Give each run's agents distinct names, or plot the runs separately.")
