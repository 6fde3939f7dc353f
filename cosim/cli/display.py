"""Result tables on stdout."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
lazy import pandas as pd

lazy from cosim.report import formatting
lazy from cosim.storage.manifest import read_manifest
lazy from cosim.storage.result_tables import BY_PAIR_FILE, REPORT_FILE, SUMMARY_FILE, read_table

MAX_PAIR_COLUMNS = 12  # more do not fit a line; by_pair.csv has all pairs
UNLIMITED_WIDTH = 10_000


def print_table(columns: Mapping[str, Sequence[str]], text_column_count: int = 1) -> None:
    """Print a table. Cells are never truncated or wrapped, so that their values can be copied.

    Args:
        columns: The cells of each column, by heading.
        text_column_count: The number of leading columns that are aligned left. The others are aligned right.
    """
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(columns):
        table.add_column(heading, justify="left" if index < text_column_count else "right", no_wrap=True)
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    Console(width=UNLIMITED_WIDTH, markup=False, highlight=False, emoji=False).print(table)


def print_results(directory: Path) -> None:
    """Print the tables of each world, and the report's path.

    Args:
        directory: The output directory of a run or study whose report has been written.
    """
    manifest = read_manifest(directory)
    summary = read_table(directory / SUMMARY_FILE)
    by_pair = read_table(directory / BY_PAIR_FILE)
    for world in manifest.world_names:
        world_summary = _select_world(summary, world)
        world_by_pair = _select_world(by_pair, world)
        if len(manifest.worlds) > 1:
            print(f"World: {world}\n")
        if world and not manifest.is_live and 1 < world_by_pair["pair"].nunique() <= MAX_PAIR_COLUMNS:
            print_table(formatting.format_pair_table(world_summary, world_by_pair))
            print(f"\n{formatting.format_pair_note(is_live=False)}\n")
        print_table(formatting.format_ranking(world_summary, manifest.is_live))
        print()
        for note in formatting.format_notes(world_summary, manifest.select_world(world)):
            print(note)
        if world:
            print()
    print(f"Report: {directory / REPORT_FILE}")


def _select_world(table: pd.DataFrame, world: str | None) -> pd.DataFrame:
    return table[table["world"] == world] if world else table
