"""The files that are derived from the trips: their names, and reading the two CSV tables."""

from pathlib import Path

lazy import pandas as pd

SUMMARY_FILE = "summary.csv"
BY_PAIR_FILE = "by_pair.csv"
REPORT_FILE = "report.html"
TEXT_COLUMNS = ("world", "agent", "reference")


def read_table(path: Path) -> pd.DataFrame:
    """Read `summary.csv` or `by_pair.csv`.

    Args:
        path: The file.

    Returns:
        The table, without the apostrophes that prevent a spreadsheet from evaluating its text.
    """
    converters = dict.fromkeys(TEXT_COLUMNS, lambda cell: cell.removeprefix("'"))
    return pd.read_csv(path, converters=converters)
