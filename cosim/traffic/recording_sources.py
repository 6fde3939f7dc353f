"""Opening a recording's Parquet or CSV file as a source of columns, with the times in seconds."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cosim.errors import UserError
from cosim.io import csv_tables
from cosim.traffic import time_columns

FORMAT_VERSION = 2
METADATA_KEY = b"cosim"
TIME_COLUMNS = ("entered", "travel_time")
REQUIRED_COLUMNS = ("edge", *TIME_COLUMNS)
COUNT_COLUMNS = ("sampledseconds", "left", "departed")  # of SUMO's edgeData, where `entered` is a vehicle count
MAX_ROWS = 500_000_000
MAX_CSV_BYTES = 4 * 2**30


class RecordingSource(NamedTuple):
    """An open recording. Every call of `read_columns` sees the same content."""

    read_columns: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]  # an absent `censored` is omitted
    metadata: Mapping[str, Any]
    has_numeric_entered: bool  # clock times and date-times carry their own unit


def open_source(path: Path, batch_size: int) -> RecordingSource:
    """Open a recording, and validate its columns.

    Args:
        path: A Parquet file if its suffix is `.parquet` or `.pq`, else a CSV file.
        batch_size: The maximum row count of a batch.

    Returns:
        The source.
    """
    if path.suffix.lower() in (".parquet", ".pq"):
        return _open_parquet(path, batch_size)
    return _open_csv(path, batch_size)


@contextmanager
def translate_arrow_errors(path: Path) -> Iterator[None]:
    """Convert pyarrow's conversion and decoding errors in the block to `UserError`.

    Args:
        path: The file, for error messages.
    """
    try:
        yield
    except pa.ArrowException as error:
        raise UserError(f"{path} needs edge as text, and entered and travel_time in seconds: {error}") from error
    except OSError as error:
        raise UserError(f"{path} is not a whole Parquet file: {error}") from error


def _open_parquet(path: Path, batch_size: int) -> RecordingSource:
    try:
        footer = pq.read_metadata(path)
        metadata = json.loads((footer.metadata or {}).get(METADATA_KEY, b"{}"))
        _check_parquet_footer(footer, metadata, path)
        stored_names = {csv_tables.normalize_column_name(name): name for name in footer.schema.names}
        # From memory, so that every pass reads the same content.
        file = pq.ParquetFile(pa.BufferReader(path.read_bytes()), read_dictionary=[stored_names["edge"]])
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file: {error}") from error
    converted = {}
    with translate_arrow_errors(path):
        for name in TIME_COLUMNS:
            if not _is_numeric(file.schema_arrow.field(stored_names[name]).type):
                converted[name] = time_columns.convert_column(file.read([stored_names[name]]).column(0), name, path)

    def read_columns(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        row_offset = 0
        selected_names = [stored_names[name] for name in columns if name in stored_names]
        for stored in file.iter_batches(batch_size, columns=selected_names):
            batch = stored.rename_columns([csv_tables.normalize_column_name(name) for name in stored.schema.names])
            for name in converted.keys() & columns:
                seconds = pa.array(converted[name][row_offset : row_offset + len(batch)])
                batch = batch.set_column(batch.schema.get_field_index(name), name, seconds)
            yield batch
            row_offset += len(batch)

    has_numeric_entered = True
    if "entered" in converted and footer.num_rows:
        value = next(file.iter_batches(1, columns=[stored_names["entered"]])).column(0)[0].as_py()
        has_numeric_entered = isinstance(value, str) and ":" not in value
    return RecordingSource(read_columns, metadata, has_numeric_entered)


def _check_parquet_footer(footer: pq.FileMetaData, metadata: Mapping[str, Any], path: Path) -> None:
    if metadata.get("format", FORMAT_VERSION) > FORMAT_VERSION:
        raise UserError(f"{path} was recorded in format {metadata['format']} by a newer cosim. Upgrade cosim.")
    if footer.num_rows > MAX_ROWS:
        raise UserError(f"{path} has {footer.num_rows:,} rows; the limit is {MAX_ROWS:,}. Keep a sample of them.")
    names = [csv_tables.normalize_column_name(name) for name in footer.schema.names]
    for name in REQUIRED_COLUMNS:
        if name not in names:
            raise UserError(f"{path} has no column {name}. A recording needs {', '.join(REQUIRED_COLUMNS)}.")
    for name in (*REQUIRED_COLUMNS, "censored"):
        if names.count(name) > 1:
            raise UserError(f"{path} has two columns named {name}. Remove one.")
    _reject_edge_data(names, path)


def _is_numeric(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type)


def _open_csv(path: Path, batch_size: int) -> RecordingSource:
    if path.stat().st_size > MAX_CSV_BYTES:
        raise UserError(f"{path} is larger than {MAX_CSV_BYTES // 2**30} GiB. Convert it to Parquet.")
    text = csv_tables.read_csv(path, REQUIRED_COLUMNS, optional=("censored", "vclass"))
    _reject_edge_data(text.attrs["header"], path)
    arrays = {name: pa.array(text[name]).dictionary_encode() for name in ("edge", "censored") if name in text}
    table = pa.table(arrays | time_columns.parse_text_columns(text, path))
    metadata = {"vclass": ", ".join(text["vclass"].unique())} if "vclass" in text and len(text) else {}
    has_numeric_entered = not text["entered"].iloc[:1].str.contains(":").any()
    del text
    pa.default_memory_pool().release_unused()  # otherwise the peak memory is that of the text plus that of the fit

    def read_columns(columns: Sequence[str]) -> Iterable[pa.RecordBatch]:
        return iter(table.select([name for name in columns if name in table.column_names]).to_batches(batch_size))

    return RecordingSource(read_columns, metadata, has_numeric_entered)


def _reject_edge_data(header: Iterable[str], path: Path) -> None:
    if set(COUNT_COLUMNS) <= {name.removeprefix("edge_") for name in header}:
        raise UserError(
            f"{path} has the columns of SUMO's edgeData output, where entered is a vehicle count. "
            "Put each interval's begin in entered, and remove the columns that count vehicles."
        )
