"""Rendering `report.html`: one self-contained file, with tables as HTML and charts as data for `page.js`."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from cosim.report import formatting, provenance
from cosim.report.world_results import WorldResults
from cosim.storage.manifest import Manifest

MAX_PAIR_COLUMNS = 16
MAX_FAILURE_LINES = 20
STATUS_WARNINGS = {"running": "Not finished.", "interrupted": "Interrupted.", "failed": "Failed."}


class TableRow(NamedTuple):
    """One agent's row. Each cell is a value and its interval, without the opening bracket, or an empty string."""

    agent: str
    agent_index: int
    cells: list[tuple[str, str]]


class Table(NamedTuple):
    """A table with one row for each agent."""

    headings: list[str]
    rows: list[TableRow]


class WorldSection(NamedTuple):
    """The tables and notes of one world. `pair_table` is None if there is nothing to compare by pair."""

    name: str
    ranking: Table
    notes: list[str]
    pair_table: Table | None
    pair_note: str


def render_page(title: str, manifest: Manifest, all_results: Sequence[WorldResults], data: Mapping[str, Any]) -> str:
    """Render the report. Every value from the run is escaped.

    Args:
        title: The name of the run or study.
        manifest: Its manifest.
        all_results: The results of each world.
        data: The chart data from `build_page_data`.

    Returns:
        The HTML document.
    """
    trip_count = sum(len(results.comparison.trips) for results in all_results)
    warning_lines = [manifest.error] if manifest.status == "failed" and manifest.error else []
    warning_lines += manifest.measured.get("failures", [])[:MAX_FAILURE_LINES]
    return _load_template().render(
        title=title,
        overview=provenance.format_overview(manifest, trip_count),
        warning=STATUS_WARNINGS.get(manifest.status),
        warning_lines=warning_lines,
        worlds=[_build_world_section(results) for results in all_results],
        provenance=provenance.format_provenance(manifest),
        data=data,
        stylesheet=resources.read_text("cosim.report", "page.css"),
        script=resources.read_text("cosim.report", "page.js"),
    )


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(resources.read_text("cosim.report", "page.html.j2"))


def _build_world_section(results: WorldResults) -> WorldSection:
    manifest = results.manifest
    pairs = results.pair_summary["pair"].unique()
    pair_table = None
    if len(pairs) > 1 and results.curves:
        shown_rows = results.pair_summary[results.pair_summary["pair"].isin(pairs[:MAX_PAIR_COLUMNS])]
        pair_table = _build_table(formatting.format_pair_table(results.summary, shown_rows), manifest)
    pair_note = formatting.format_pair_note(manifest.is_live)
    if len(pairs) > MAX_PAIR_COLUMNS:
        pair_note += f" These are the first {MAX_PAIR_COLUMNS} pairs; by_pair.csv has all."
    return WorldSection(
        name=results.world or "",
        ranking=_build_table(formatting.format_ranking(results.summary, manifest.is_live), manifest),
        notes=formatting.format_notes(results.summary, manifest),
        pair_table=pair_table,
        pair_note=pair_note,
    )


def _build_table(columns: formatting.Columns, manifest: Manifest) -> Table:
    agents = list(manifest.agents)
    rows = [
        TableRow(agent, agents.index(agent), [_split_interval(cell) for cell in cells])
        for agent, *cells in zip(*columns.values(), strict=True)
    ]
    return Table(list(columns), rows)


def _split_interval(cell: str) -> tuple[str, str]:
    value, _, interval = cell.partition(" [")
    return value, interval
