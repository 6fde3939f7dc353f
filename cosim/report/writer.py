"""Writing the files that are derived from the trips: CSV tables, the HTML report, PDF figures and LaTeX tables."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from cosim.io import csv_tables, files
from cosim.report.html import render_page
from cosim.report.page_data import build_page_data
from cosim.report.route_maps import build_pair_maps
from cosim.report.world_results import analyze_directory
from cosim.storage.manifest import read_manifest, read_network
from cosim.storage.result_tables import BY_PAIR_FILE, REPORT_FILE, SUMMARY_FILE
lazy from cosim.report.pdf import write_paper

PAPER_FILES = ("regret.pdf", "time-of-day.pdf", "decision-time.pdf", "routes.pdf", "ranking.tex", "by-pair.tex")


def write_report(directory: Path, *, paper: bool = False) -> Path:
    """Write `summary.csv`, `by_pair.csv` and `report.html`.

    Args:
        directory: The output directory of a run or study, finished or not.
        paper: Whether to write the figures as PDF and the tables as LaTeX as well.

    Returns:
        The path of `report.html`.
    """
    manifest = read_manifest(directory)
    all_results = analyze_directory(directory)
    _write_world_tables({results.world: results.summary for results in all_results}, directory / SUMMARY_FILE)
    _write_world_tables({results.world: results.pair_summary for results in all_results}, directory / BY_PAIR_FILE)

    # A process that was killed before its first trip may not have stored the network.
    has_trips = any(len(results.comparison.trips) for results in all_results)
    network = read_network(directory) if has_trips else None
    all_maps = build_pair_maps(directory, all_results, network) if network is not None else [[] for _ in all_results]
    title = Path(manifest.settings["study"]).stem if manifest.worlds else directory.resolve().name
    page = render_page(title, manifest, all_results, build_page_data(manifest, all_results, all_maps, network))
    with files.write_atomically(directory / REPORT_FILE) as temporary_path:
        temporary_path.write_text(page, "utf-8")

    if paper and network is not None:
        for results, maps in zip(all_results, all_maps, strict=True):
            write_paper(get_paper_paths(directory, results.world), results, maps, network)
    return directory / REPORT_FILE


def get_paper_paths(directory: Path, world: str | None) -> dict[str, Path]:
    """Get the paths of a world's PDF figures and LaTeX tables.

    Args:
        directory: The output directory.
        world: The world's name, or None outside a study.

    Returns:
        The path for each name in `PAPER_FILES`.
    """
    return {name: directory / "paper" / (world or "") / name for name in PAPER_FILES}


def _write_world_tables(tables: Mapping[str | None, pd.DataFrame], path: Path) -> None:
    """Write the worlds' tables as one CSV file. In a study, its first column is `world`."""
    table = pd.concat(list(tables.values()), keys=list(tables), names=["world", None])
    csv_tables.write_csv(table.reset_index("world", drop=None in tables), path)
