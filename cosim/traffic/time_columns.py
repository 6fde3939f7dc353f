"""Conversion of a recording's time columns to seconds: numbers, clock times, date-times and durations."""

from pathlib import Path

import numpy as np
import pyarrow as pa
lazy import pandas as pd
lazy import pyarrow.compute as pc

from cosim.errors import UserError
from cosim.io import csv_tables
from cosim.io.arrays import Floats
from cosim.io.clock import DAY

CLOCK_TIME = r"^(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?$"
DURATION = r"^\d+:[0-5]\d:[0-5]\d(?:[.,]\d+)?$"  # 01:30 could be minutes and seconds, or hours and minutes
DATE_TIME = (
    r"^(?P<date>\d{4}-\d\d-\d\d)[T ](?P<time>(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?)"
    r" ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?$"
)
TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def parse_text_columns(table: pd.DataFrame, path: Path) -> dict[str, Floats]:
    """Convert the text columns `entered` and `travel_time` to seconds.

    Args:
        table: Stripped text, indexed by line number, as from `csv_tables.read_csv`.
        path: The file, for error messages.

    Returns:
        The seconds by column name. Date-times count from the midnight before the earliest one, in local time.
    """
    seconds = {}
    numeric_names = []
    for name in table.columns.intersection(["entered", "travel_time"]):
        text = table[name]
        if not text.str.contains(r":|\d[-/]\d|\d\.\d+\.\d").any():
            numeric_names.append(name)
        elif name == "travel_time":
            _require_format(text, DURATION, "seconds or HH:MM:SS", path)
            seconds[name] = _parse_clock_times(text)
        elif text.iloc[:1].str.match(DATE_TIME).all():
            seconds[name] = _parse_date_times(text, path)
        else:
            _require_format(text, CLOCK_TIME, "seconds, HH:MM[:SS] (24-hour) or YYYY-MM-DD HH:MM[:SS]", path)
            seconds[name] = _parse_clock_times(text)
    if numeric_names:
        numbers = csv_tables.parse_numbers(table, numeric_names, path)
        seconds |= {name: numbers[name].to_numpy() for name in numeric_names}
    return seconds


def convert_column(column: pa.ChunkedArray, name: str, path: Path) -> Floats:
    """Convert a non-numeric Parquet column to seconds.

    Args:
        column: The whole column: text, timestamps, times of day or durations.
        name: `entered` or `travel_time`.
        path: The file, for error messages.

    Returns:
        Seconds, with NaN for a null. Timestamps count from the midnight before the earliest one, in their time zone.
    """
    kind = column.type
    if kind in (pa.string(), pa.large_string(), pa.string_view()) or pa.types.is_dictionary(kind):
        text = pd.Series(column.cast(pa.string()), dtype=pd.ArrowDtype(pa.string())).fillna("").str.strip()
        table = text.set_axis(text.index + 1).to_frame(name)
        table.attrs["separator"] = ","
        return parse_text_columns(table, path)[name]
    is_timestamp = pa.types.is_timestamp(kind) and name == "entered"
    if not (is_timestamp or pa.types.is_time(kind) or pa.types.is_duration(kind)):
        raise UserError(f"{path}: {name} has the type {kind}, which cannot be converted to seconds. Store seconds.")
    if is_timestamp:
        column = pc.local_timestamp(column)
    ticks = column.cast(pa.int32() if pa.types.is_time32(kind) else pa.int64()).cast(pa.int64())
    if is_timestamp and ticks.null_count < len(ticks):
        ticks_per_day = int(DAY * TICKS_PER_SECOND[kind.unit])
        ticks = pc.subtract(ticks, pc.min(ticks).as_py() // ticks_per_day * ticks_per_day)
    return np.asarray(ticks.to_numpy() / TICKS_PER_SECOND[kind.unit], np.float64)


def _require_format(text: pd.Series[str], pattern: str, expected: str, path: Path) -> None:
    invalid = ~text.str.match(pattern)
    if invalid.any():
        line = int(invalid.index[invalid][0])
        raise UserError(
            f"{path}, line {line}: {text.name} is {text[line]!r}. Write every row in one format: {expected}."
        )


def _parse_clock_times(text: pd.Series[str]) -> Floats:
    parts = text.str.replace(",", ".").str.extract(CLOCK_TIME).fillna("0").replace("", "0")
    return np.asarray(parts.astype("float64[pyarrow]").to_numpy(np.float64) @ [3600, 60, 1])


def _parse_date_times(text: pd.Series[str], path: Path) -> Floats:
    """Use the local time as written, because traffic follows it across a daylight saving change."""
    _require_format(text, DATE_TIME, "YYYY-MM-DD HH:MM[:SS]", path)
    parts = text.str.extract(DATE_TIME).fillna("")
    zones = sorted(parts["zone"].unique())
    offsets = {_parse_offset(zone) for zone in zones if zone}
    mixes_utc = bool({"Z", "UTC"} & set(zones)) and len(offsets) > 1
    if offsets and ("" in zones or mixes_utc or max(offsets) - min(offsets) > 60):
        raise UserError(f"{path}: entered mixes the time zones {zones}. Convert every row to the city's local time.")
    dates = pd.to_datetime(parts["date"], format="%Y-%m-%d", errors="coerce")
    if dates.isna().any():
        line = int(dates.index[dates.isna()][0])
        raise UserError(f"{path}, line {line}: entered is {text[line]!r}, which is not a valid YYYY-MM-DD date.")
    return np.asarray((dates - dates.min()).dt.days.to_numpy(np.float64) * DAY + _parse_clock_times(parts["time"]))


def _parse_offset(zone: str) -> int:
    """Return the UTC offset in minutes."""
    if zone in ("Z", "UTC"):
        return 0
    digits = zone[1:].replace(":", "")
    return (int(digits[:2]) * 60 + int(digits[2:] or 0)) * (-1 if zone[0] == "-" else 1)
