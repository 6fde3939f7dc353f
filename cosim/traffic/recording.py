"""Recordings: writing tables of edge traversals, and reading them as validated records on a network."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
lazy import pyarrow.compute as pc
lazy import pyarrow.csv as pa_csv

from cosim.errors import UserError
from cosim.io import cache, files
from cosim.io.arrays import Bools, Floats, Ints
from cosim.io.clock import DAY, format_periods
from cosim.io.snapshot import verify_checksum
from cosim.network.graph import Network
from cosim.traffic import time_units
from cosim.traffic.recording_sources import (
    FORMAT_VERSION,
    METADATA_KEY,
    REQUIRED_COLUMNS,
    TIME_COLUMNS,
    RecordingSource,
    open_source,
    translate_arrow_errors,
)

SCHEMA = pa.schema(
    {
        "edge": pa.string(),
        "entered": pa.float64(),
        "travel_time": pa.float64(),
        "next_edge": pa.string(),  # null if unknown, or if the trip ended
        "censored": pa.bool_(),  # true if travel_time is a lower bound
    }
)
BATCH_SIZE = 2**18  # rows
CACHE_VERSION = 2  # of `describe_recording`
BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False, "": False}

type Batch = tuple[Ints, Floats, Floats, Bools]  # edges (-1 if closed), entered, travel_times, censored


class RecordBatches(NamedTuple):
    """A stream of records. With the counts, a reader can allocate its arrays first and hold one batch at a time."""

    counts: Ints  # for each edge
    batches: Iterable[Batch]


class Description(NamedTuple):
    """What to tell the user about a recording."""

    hours: str  # the times of day that it covers
    note: str | None  # set if its vehicle class is uncertain


def write_recording(path: Path, batches: Iterable[pa.Table], metadata: Mapping[str, object]) -> None:
    """Write CSV or Parquet, by the suffix of `path`.

    Args:
        path: The output file, replaced atomically.
        batches: Tables with `SCHEMA`.
        metadata: Parquet stores its values as they are after the last batch. CSV stores only a `vclass` other than
            passenger, as a column.
    """
    is_csv = path.suffix.lower() == ".csv"
    adds_vclass = is_csv and metadata.get("vclass", "passenger") != "passenger"
    schema = SCHEMA.append(pa.field("vclass", pa.string())) if adds_vclass else SCHEMA
    writer_class = pa_csv.CSVWriter if is_csv else pq.ParquetWriter
    maxima = dict.fromkeys(TIME_COLUMNS, 0.0)
    with files.write_atomically(path) as temporary_path, writer_class(temporary_path, schema) as writer:
        for batch in batches:
            maxima = {name: max(value, pc.max(batch[name]).as_py() or 0.0) for name, value in maxima.items()}
            if adds_vclass:
                batch = batch.append_column("vclass", pa.repeat(metadata["vclass"], len(batch)))
            writer.write_table(batch)
        if not is_csv:
            stored_metadata = {"format": FORMAT_VERSION, **metadata, "maxima": maxima}
            writer.add_key_value_metadata({METADATA_KEY: json.dumps(stored_metadata)})


def describe_recording(path: Path, network: Network) -> Description:
    """Validate a recording as `read_recording` does, and describe it. The result is cached by content.

    Args:
        path: A Parquet or CSV recording.
        network: The network, for the probes' vehicle class.

    Returns:
        The hours that it covers, and a note if its vehicle class is uncertain.
    """
    checksum = files.compute_checksum(files.require_file(path, "recording"))

    def build_entry(directory: Path) -> None:
        source = _open_for_network(path, network)
        covered = np.zeros(int(DAY), np.bool_)
        for edges, entered, _, _ in _read_records(source, path, network).batches:
            covered[(entered[edges >= 0] % DAY).astype(np.int64)] = True
        verify_checksum(path, checksum)
        note = None
        if "vclass" not in source.metadata and network.vclass != "passenger":
            note = f"does not state its vehicle class; its times are used for {network.vclass}."
        elif source.metadata.get("format") == 1:
            note = "is in format 1, which mixes all vehicle classes and omits blocked vehicles. Record it again."
        (directory / "description.json").write_text(json.dumps([format_periods(np.flatnonzero(covered)), note]))

    def load_entry(directory: Path) -> Description:
        hours, note = json.loads((directory / "description.json").read_bytes())
        return Description(hours, note and f"{path.name} {note}")

    key = files.compute_digest(CACHE_VERSION, checksum, network.fingerprint, network.vclass)
    return cache.load_entry("recordings", key, build_entry, load_entry)


def read_recording(path: Path, network: Network) -> RecordBatches:
    """Read the records on the network's edges. Those on edges closed to its vehicle class get the index -1.

    Args:
        path: A Parquet or CSV recording.
        network: The network, for the probes' vehicle class.

    Returns:
        The counts and batches. Exhausting the batches raises `UserError` if the times cannot be seconds.
    """
    return _read_records(_open_for_network(path, network), path, network)


class _EdgeIndexer:
    """Converts edge ids to indices. Ids that the network lacks get the indices after its last edge."""

    def __init__(self, network: Network, path: Path) -> None:
        self.index = dict(network.index)
        self._path = path
        self._dictionary = pa.nulls(0)
        self._dictionary_indices = np.empty(0, np.int64)

    def get_indices(self, edge_ids: pa.Array) -> Ints:
        if edge_ids.null_count:
            raise UserError(f"{self._path} has rows without an edge. Remove them.")
        encoded = edge_ids.dictionary_encode()
        if not encoded.dictionary.equals(self._dictionary):  # consecutive batches usually share one
            self._dictionary = encoded.dictionary
            names = encoded.dictionary.cast(pa.string()).to_pylist()
            indices = [self.index.setdefault(name, len(self.index)) for name in names]
            self._dictionary_indices = np.array(indices, np.int64)
        return self._dictionary_indices[_convert_to_numpy(encoded.indices)]


def _open_for_network(path: Path, network: Network) -> RecordingSource:
    """Open a recording, and reject it if its metadata names another vehicle class or network."""
    source = open_source(path, BATCH_SIZE)
    metadata = source.metadata
    if metadata.get("vclass", network.vclass) != network.vclass:
        raise UserError(
            f"{path} was recorded for the vehicle class {metadata['vclass']}, but the probes' class is "
            f"{network.vclass}. Give the same `vtype` when recording and when using the recording."
        )
    is_same_class = metadata.get("vclass", "passenger") == network.vclass
    if is_same_class and metadata.get("network", network.fingerprint) != network.fingerprint:
        raise UserError(f"{path} was made on another network, or another version of this one. Record it again.")
    return source


def _read_records(source: RecordingSource, path: Path, network: Network) -> RecordBatches:
    indexer = _EdgeIndexer(network, path)
    counts = _count_records(source, indexer, path, network)
    return RecordBatches(counts, _read_batches(source, indexer, path, network))


def _count_records(source: RecordingSource, indexer: _EdgeIndexer, path: Path, network: Network) -> Ints:
    """Count each edge's records, and reject a recording with unknown edges or without a usable record."""
    counts = np.zeros(len(network), np.int64)
    with translate_arrow_errors(path):
        for batch in source.read_columns(["edge"]):
            batch_counts = np.bincount(indexer.get_indices(batch["edge"]), minlength=len(counts))
            counts = batch_counts + np.pad(counts, (0, len(batch_counts) - len(counts)))
    recorded_ids = set(compress(indexer.index, counts))
    unknown_ids = recorded_ids - network.index.keys() - set(network.closed_ids)
    if unknown_ids:
        raise UserError(
            f"{path} was made on another network: {len(unknown_ids):,} of its {len(recorded_ids):,} edges, such as "
            f"{min(unknown_ids)!r}, are not in this one. Give the scenario that it was recorded from."
        )
    if not counts[: len(network)].any():
        raise UserError(f"{path} has no record on an edge that the probes may drive. Record a time with traffic.")
    return counts[: len(network)]


def _read_batches(source: RecordingSource, indexer: _EdgeIndexer, path: Path, network: Network) -> Iterator[Batch]:
    """Yield every batch, then check the units of the times on the first batch with usable records."""
    row_offset = 0
    sample: Batch | None = None
    min_entered = np.inf
    maxima = dict.fromkeys(TIME_COLUMNS, 0.0)
    with translate_arrow_errors(path):
        for batch in source.read_columns((*REQUIRED_COLUMNS, "censored")):
            entered = _read_seconds(batch, "entered", row_offset, path)
            travel_times = _read_seconds(batch, "travel_time", row_offset, path)
            edges = indexer.get_indices(batch["edge"])
            usable = edges < len(network)
            censored = _read_censored(batch, path)
            if sample is None and usable.any():
                sample = (edges[usable], entered[usable], travel_times[usable], censored[usable])
            min_entered = entered.min(initial=min_entered)
            maxima["entered"] = entered.max(initial=maxima["entered"])
            maxima["travel_time"] = travel_times.max(initial=maxima["travel_time"])
            yield np.where(usable, edges, -1), entered, travel_times, censored
            row_offset += len(batch)
    if sample and source.metadata.get("maxima") != maxima:  # equal maxima: cosim wrote these times, in seconds
        edges, entered, travel_times, censored = sample
        time_units.check_travel_times(edges[~censored], travel_times[~censored], network, path)
        if source.has_numeric_entered:
            time_units.check_entry_times(edges, entered, travel_times, (min_entered, maxima["entered"]), network, path)


def _read_seconds(batch: pa.RecordBatch, name: str, row_offset: int, path: Path) -> Floats:
    column = batch[name].cast(pa.float64(), safe=False)
    values = _convert_to_numpy(column.fill_null(np.nan) if column.null_count else column)
    is_valid = (values >= 0) & (values < np.inf)
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise UserError(
            f"{path}, record {row_offset + row + 1}: {name} is {values[row]}. It must be 0 or more seconds."
        )
    return values


def _read_censored(batch: pa.RecordBatch, path: Path) -> Bools:
    if "censored" not in batch.schema.names:
        return np.zeros(len(batch), np.bool_)
    column = batch["censored"]
    if pa.types.is_boolean(column.type) and not column.null_count:
        return _convert_to_numpy(column.cast(pa.uint8())).astype(np.bool_)
    encoded = column.cast(pa.string()).fill_null("").dictionary_encode()
    values = [value.lower() for value in encoded.dictionary.to_pylist()]
    invalid = sorted(set(values) - BOOLEANS.keys())
    if invalid:
        raise UserError(f"{path}: censored is {invalid[0]!r} in some rows. It must be true or false.")
    return np.array([BOOLEANS[value] for value in values], np.bool_)[_convert_to_numpy(encoded.indices)]


def _convert_to_numpy(column: pa.Array) -> NDArray[Any]:
    return np.from_dlpack(column)  # to_numpy would import pandas
