"""Tolerant CSV reading: any common separator, lines above the header, headings in any case, and empty rows."""

import csv
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

lazy import pandas as pd
lazy import pyarrow as pa

from cosim.errors import UserError
from cosim.io import files

HEADER_SEARCH_LINES = 50


def read_csv(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Read columns of a CSV file as stripped text.

    Args:
        path: The file.
        columns: The columns that must be present, with a value in every row.
        optional: Columns that are read if present. Their cells may be empty.

    Returns:
        The columns, indexed by line number. `attrs` holds the `separator` and the normalized `header`.
    """
    try:
        line, separator, header = _find_header(path, columns)
        # The header is read as a row, so that pandas refuses longer rows and never takes a column for the index.
        table = pd.read_csv(
            path,
            sep=separator,
            skiprows=line,
            header=None,
            dtype=pd.ArrowDtype(pa.string()),  # several times as fast as str
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            encoding="utf-8-sig",
        )
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        if "EOF inside string" in str(error):
            raise UserError(f"{path} has an unclosed quote: {str(error).strip()}. Close or remove it.") from error
        raise UserError(f"{path} has a row that does not match its header: {str(error).strip()}") from error
    table.index += line + 1
    names = [*columns, *(name for name in optional if name in header)]
    duplicates = [name for name in names if header.count(name) > 1]
    if duplicates:
        raise UserError(f"{path} has two columns named {duplicates[0]}. Remove one.")
    _check_quotes(table, separator, [header.index(name) for name in names], path)
    table = pd.DataFrame({name: table[header.index(name)].str.strip() for name in names}).iloc[1:]
    table = table[(table != "").any(axis=1)]
    for name in columns:
        is_empty = table[name] == ""
        if is_empty.any():
            raise UserError(f"{path}, line {is_empty.idxmax()}: {name} is empty. Fill it in or remove the row.")
    table.attrs["separator"] = separator
    table.attrs["header"] = header
    return table


def parse_numbers(table: pd.DataFrame, columns: Sequence[str], path: Path) -> pd.DataFrame:
    """Parse text columns as numbers. A comma or a point is the decimal mark; one that may group thousands is an error.

    Args:
        table: A result of `read_csv`.
        columns: The columns to parse.
        path: The table's file, for error messages.

    Returns:
        Those columns as floats.
    """
    text = table[list(columns)]
    cells = pd.concat([text[name] for name in columns])
    has_comma = cells.str.contains(",", regex=False)
    has_point = cells.str.contains(".", regex=False)
    # Spreadsheets write semicolons where the decimal mark is a comma, and there a point groups thousands.
    suspect_cells = cells[has_comma if has_comma.any() or table.attrs["separator"] != ";" else has_point]
    has_both_marks = has_comma.any() and has_point.any()
    if len(suspect_cells) and (has_both_marks or suspect_cells.str.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+").all()):
        raise UserError(
            f"{path}, line {suspect_cells.index[0]}: {suspect_cells.iloc[0]!r} is ambiguous. "
            "Save the numbers with one kind of decimal mark and no thousands separator."
        )
    if has_comma.any():
        text = text.apply(lambda column: column.str.replace(",", ".", regex=False))
    try:
        return text.astype("float64[pyarrow]").astype("float64")
    except ValueError:
        is_invalid = text.astype(str).apply(pd.to_numeric, errors="coerce").isna()
        line = is_invalid.any(axis=1).idxmax()
        name = is_invalid.loc[line].idxmax()
        raise UserError(f"{path}, line {line}: {name} is {table.at[line, name]!r}, not a number of seconds.") from None


def normalize_column_name(heading: str) -> str:
    """Convert a heading to snake case.

    Args:
        heading: A cell of the header row.

    Returns:
        The heading in lower case, with underscores in place of spaces and hyphens.
    """
    return "_".join(heading.lower().replace("-", " ").split())


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table atomically. Text that a spreadsheet would evaluate as a formula gets a leading apostrophe.

    Args:
        table: The table. Its index is not written.
        path: The CSV file.
    """
    text = table.select_dtypes(["string", "object", "category"]).astype("str")
    escaped = {name: column.str.replace(r"^(?=['=+\-@\t\r])", "'", regex=True) for name, column in text.items()}
    with files.write_atomically(path) as temporary_path:
        table.assign(**{str(name): column for name, column in escaped.items()}).to_csv(temporary_path, index=False)


def _check_quotes(table: pd.DataFrame, separator: str, used_columns: Sequence[int], path: Path) -> None:
    """Reject a quoted cell that spans rows. A multi-line comment passes unless one of its lines looks like a row."""
    separator_count = max(1, *used_columns)
    for column in table.columns:
        cells = table[column][table[column].str.contains(r"[\r\n]").fillna(False)]
        for line, cell in cells.items():
            continuation = cell.splitlines()[1:]
            contains_row = any(text.count(separator) >= min(separator_count, int(column) or 1) for text in continuation)
            if contains_row or (int(column) in used_columns and cell.strip().splitlines()[1:]):
                raise UserError(
                    f"{path}, line {line}: an unclosed quote in column {int(column) + 1} spans several rows. "
                    "Close or remove the quote, or remove the line breaks from the cell."
                )


def _find_header(path: Path, columns: Sequence[str]) -> tuple[int, str, list[str]]:
    with path.open(encoding="utf-8-sig") as file:
        for line, text in enumerate(islice(file, HEADER_SEARCH_LINES)):
            for separator in ",;\t|":
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
                header = [normalize_column_name(cell) for cell in cells]
                if set(columns) <= set(header):
                    return line, separator, header
    raise UserError(f"{path} has no header row with the columns {', '.join(columns)}. Add one.")
