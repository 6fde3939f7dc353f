"""One world's figures as PDF, and its tables as LaTeX."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cosim.io import files
from cosim.io.clock import format_time
from cosim.network.graph import Network
from cosim.report import formatting
from cosim.report.latex import format_tabular
from cosim.report.line_styles import COLORS
from cosim.report.plot import add_legend, draw_curves, escape_mathtext, get_line_properties
from cosim.report.provenance import list_traffic_changes
from cosim.report.route_maps import EdgeUsage, PairMap
from cosim.report.world_results import WorldResults

TEXT_WIDTH = 6.5  # inches
BEST_ROUTE_DEPARTURE = 8 * 3600  # the map shows the best route of the departure nearest to this time of day
RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "text.usetex": False,
}


class _MapPanel(NamedTuple):
    title: str
    usage: EdgeUsage
    color: str


def write_paper(paths: Mapping[str, Path], results: WorldResults, maps: Sequence[PairMap], network: Network) -> None:
    """Write the figures and tables for which a world has data.

    Args:
        paths: The destination of each file, from `get_paper_paths`.
        results: The world's results.
        maps: The world's maps, of which the first is drawn.
        network: The road network.
    """
    if results.summary.empty:
        return
    for name, source in _format_tables(results).items():
        with files.write_atomically(paths[name]) as temporary_path:
            temporary_path.write_text(source, "utf-8")
    with mpl.rc_context(RC_PARAMS):
        figures = {
            "regret.pdf": _draw_regret(results),
            "time-of-day.pdf": _draw_time_of_day(results),
            "decision-time.pdf": _draw_decision_times(results),
            "routes.pdf": _draw_routes(results, maps[0], network),
        }
        for name, figure in figures.items():
            if figure:
                with files.write_atomically(paths[name]) as temporary_path:
                    figure.savefig(temporary_path, format="pdf", metadata={"CreationDate": None})


def _format_tables(results: WorldResults) -> dict[str, str]:
    summary = results.summary
    is_live = results.manifest.is_live
    ranking = formatting.format_ranking(summary, is_live)
    tables = {"ranking.tex": format_tabular(ranking, formatting.format_notes(summary, results.manifest))}
    if results.curves:
        pair_table = formatting.format_pair_table(summary, results.pair_summary)
        tables["by-pair.tex"] = format_tabular(pair_table, [formatting.format_pair_note(is_live)])
    return tables


def _create_figure(results: WorldResults, min_height: float) -> Figure:
    """Create a figure that is large enough for a legend entry for each agent, and for the longest label."""
    agents = results.comparison.agents
    width = max(TEXT_WIDTH, 4 + 0.06 * max(map(len, agents)))
    height = max(min_height, 0.8 + 0.16 * len(agents))
    return Figure((width, height))


def _draw_regret(results: WorldResults) -> Figure | None:
    if not results.curves:
        return None
    figure = _create_figure(results, min_height=3.4)
    ax = figure.subplots()
    draw_curves(ax, results.comparison, results.curves, list(results.manifest.agents), {})
    for trip, label in list_traffic_changes(results.manifest):
        ax.axvline(trip, color="0.5", linestyle=":", linewidth=0.8)
        ax.annotate(
            label,
            xy=(trip, 1),
            xycoords=("data", "axes fraction"),
            xytext=(3, -9),
            textcoords="offset points",
            color="0.4",
            size="small",
        )
    return figure


def _draw_time_of_day(results: WorldResults) -> Figure | None:
    profile = results.time_of_day
    if not profile:
        return None
    figure = _create_figure(results, min_height=4.6)
    regret_ax, time_ax = figure.subplots(2, sharex=True)
    agents = list(results.manifest.agents)
    hours = profile.bin_centers / 3600
    lines = []
    for agent, regret, times in zip(results.comparison.agents, profile.regret, profile.travel_time, strict=True):
        properties = get_line_properties(agents.index(agent))
        regret_ax.plot(hours, regret, **properties)
        lines += time_ax.plot(hours, times, label=escape_mathtext(agent), **properties)
    lines += time_ax.plot(hours, profile.best_time, ":", color="0.5", label="best route, expected")
    regret_label = "Estimated regret" if results.manifest.is_live else "Regret"
    regret_ax.set(ylabel=f"{regret_label} a trip (s)", ylim=(0, None))
    time_ax.set(ylabel="Travel time (s)", xlabel="Departure")
    time_ax.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2.5, 3, 5, 10]))
    time_ax.xaxis.set_major_formatter(lambda hour, _: format_time(60 * round(60 * hour)))
    add_legend(figure, lines, loc="outside right upper")
    return figure


def _draw_decision_times(results: WorldResults) -> Figure | None:
    times = results.decision_times.sort_values("median", ascending=False)
    times = times[times["median"] > 0]
    if times.empty:
        return None
    figure = _create_figure(results, min_height=1.6)
    ax = figure.subplots()
    upper_errors = (times["p95"] - times["median"]).clip(0).to_numpy()
    errors = np.stack([np.zeros(len(times)), upper_errors])
    labels = [escape_mathtext(agent) for agent in times.index]
    ax.errorbar(times["median"], labels, xerr=errors, fmt="o", color=COLORS[0], markersize=4)
    ax.set(xscale="log", xlabel="Milliseconds a trip: median, and up to the 95th percentile", ymargin=0.1)
    return figure


def _draw_routes(results: WorldResults, pair_map: PairMap, network: Network) -> Figure:
    """Draw the best agent's early and late routes on one pair, and the best route."""
    agent = next(name for name in results.summary["agent"] if name in pair_map.usages)
    panels = _build_map_panels(pair_map, agent, results.manifest.is_live)
    visible_edges = np.concatenate([pair_map.endpoints, *(panel.usage.edges for panel in panels)])
    visible_points = np.concatenate([network.shape(edge) for edge in visible_edges])
    center = (visible_points.min(axis=0) + visible_points.max(axis=0)) / 2
    radius = 0.56 * np.ptp(visible_points, axis=0).max()
    # NaN separates the edges, so that the whole network is a single line object.
    road_points = np.insert(network.shape_points, network.shape_starts[1:-1], np.nan, axis=0)
    origin, destination = pair_map.endpoints
    markers = {"A": network.shape(origin)[0], "B": network.shape(destination)[-1]}
    marker_box = {"boxstyle": "circle,pad=0.15", "color": "0.15"}

    figure = Figure((TEXT_WIDTH, TEXT_WIDTH / len(panels) + 0.5))
    figure.suptitle(f"{escape_mathtext(agent)}, pair {pair_map.pair}, seed {pair_map.seed}", size="medium")
    for ax, panel in zip(figure.subplots(1, len(panels)), panels, strict=True):
        ax.plot(*road_points.T, color="0.82", linewidth=0.3, zorder=0)
        shapes = [network.shape(edge) for edge in panel.usage.edges]
        widths = 0.2 + 1.8 * np.sqrt(panel.usage.shares)
        ax.add_collection(LineCollection(shapes, linewidths=widths, colors=panel.color, capstyle="round"))
        for letter, (x, y) in markers.items():
            ax.text(x, y, letter, color="white", size="x-small", ha="center", va="center", bbox=marker_box)
        ax.set(xlim=center[0] + (-radius, radius), ylim=center[1] + (-radius, radius), aspect="equal")
        ax.set_title(panel.title, size="medium")
        ax.set_axis_off()
    return figure


def _build_map_panels(pair_map: PairMap, agent: str, is_live: bool) -> list[_MapPanel]:
    panels = [
        _MapPanel(f"Trips {phase.start + 1:,} to {phase.stop:,}", usage, COLORS[0])
        for phase, usage in zip(pair_map.phases, pair_map.usages[agent], strict=True)
    ]
    if pair_map.best_routes:
        best = min(pair_map.best_routes, key=lambda route: abs(route.depart - BEST_ROUTE_DEPARTURE))
        label = "Estimated best" if is_live else "Best"
        title = f"{label} at {format_time(60 * round(best.depart / 60))}"
        panels.append(_MapPanel(title, EdgeUsage(best.route, np.ones(len(best.route))), COLORS[1]))
    return panels
