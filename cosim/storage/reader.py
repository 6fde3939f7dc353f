"""Reading the trips of a run or study in any state.

`trips.parquet` is written atomically, so it is complete if it exists. Until then, the trips are in the parts
(`parts/*.parquet`), and live trips that no part holds are in a journal.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
lazy import pandas as pd

from cosim.analysis.trip_records import TripCollector, TripRecord
from cosim.errors import UserError, suggest_names
from cosim.io.arrays import Ints
from cosim.storage import journal
from cosim.storage.manifest import Manifest, read_manifest, read_network
from cosim.storage.trip_table import ROUTE_COLUMNS, SCHEMA, build_trip_table

TRIPS_FILE = "trips.parquet"
PARTS_DIRECTORY = "parts"
PARTIAL_SUFFIX = ".partial"  # follows the key in the names of an incomplete job's part and directory
TRIP_KEY_COLUMNS = ("agent", "pair", "seed", "trip")  # identify a trip within a world
KEY_COLUMNS = ("world", *TRIP_KEY_COLUMNS)  # only a study has `world`
BATCH_SIZE = 16_384  # trips


class UnstoredJob(NamedTuple):
    """A study's job whose trips are only in the journal in its `directory`."""

    key: str
    world: str
    directory: Path


def load(folder: str | Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Load the trips of a run or study, finished or not.

    Args:
        folder: The output directory.
        columns: The columns to load. The default is all.

    Returns:
        One row for each trip. `attrs["out"]` is the directory.
    """
    directory = Path(folder).expanduser()
    table = read_trips(directory, columns)
    trips = table.to_pandas()
    for field in table.schema:
        if pa.types.is_list(field.type):
            trips[field.name] = trips[field.name].map(lambda array: array.tolist(), na_action="ignore")
    if "day" in trips:
        trips["day"] = trips["day"].astype("Int64")
    design = read_manifest(directory).get_design()
    trips.attrs = {
        "out": str(folder),
        "live": design.is_live,
        "resample": design.resample,
        "cut_short": design.is_incomplete,
    }
    return trips


def get_trip_schema(manifest: Manifest) -> pa.Schema:
    """Get the schema of a directory's trips.

    Args:
        manifest: The directory's manifest.

    Returns:
        The schema of the trip table. A study has the additional column `world`.
    """
    if manifest.worlds:
        return SCHEMA.append(pa.field("world", pa.string()))
    return SCHEMA


def read_trips(directory: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """Read all trips into memory.

    Args:
        directory: The output directory.
        columns: The columns to read. The default is all.

    Returns:
        The trips, sorted by `KEY_COLUMNS`, with worlds and agents in the manifest's order.
    """
    manifest = read_manifest(directory)
    schema = get_trip_schema(manifest)
    requested_columns = list(columns or schema.names)
    for name in requested_columns:
        if name not in schema.names:
            raise UserError(f"The trips have no column {name!r}. {suggest_names(name, schema.names)}")
    read_schema = pa.schema(field for field in schema if field.name in requested_columns or field.name in KEY_COLUMNS)
    table = pa.Table.from_batches(iterate_trip_batches(directory, read_schema.names), read_schema)
    order = _compute_sort_order(table, manifest)
    table = table.select(requested_columns)
    is_sorted = (np.diff(order) > 0).all()
    return table if is_sorted else table.take(order)


def iterate_trip_batches(
    directory: Path, columns: Sequence[str], *, encode_routes: bool = False, is_complete: bool = False
) -> Iterator[pa.RecordBatch]:
    """Read each trip exactly once, in batches.

    Args:
        directory: The output directory.
        columns: The columns to read.
        encode_routes: Whether routes from Parquet files keep their dictionary encoding, which is much faster.
        is_complete: Whether every job has stored its part, although the manifest does not say so yet.

    Yields:
        The rows of the final table if there is one. Otherwise those of the parts, and then the journals' other trips,
        which have no scores.
    """
    manifest = read_manifest(directory)
    dictionary_columns = [f"{name}.list.element" for name in ROUTE_COLUMNS] if encode_routes else []
    if (directory / TRIPS_FILE).is_file():
        with _open_parquet(directory / TRIPS_FILE, dictionary_columns) as file:
            yield from file.iter_batches(BATCH_SIZE, columns=columns)
        return
    part_paths = list_part_paths(directory)
    for path in _sort_parts(part_paths, manifest):
        with _open_parquet(path, dictionary_columns) as file:
            # A part is too small to gain from threads.
            yield from file.iter_batches(BATCH_SIZE, columns=columns, use_threads=False)
    if (is_complete or manifest.status == "finished") and part_paths:  # the journals hold no other trip
        return
    for table in _read_journal_tables(directory, manifest, part_paths):
        yield from table.select(columns).to_batches()


def list_part_paths(directory: Path) -> list[Path]:
    """List the parts that hold a directory's trips.

    Args:
        directory: The output directory.

    Returns:
        One path for each job that has a part. A partial part is omitted if its job also has a complete one.
    """
    paths: dict[str, Path] = {}
    for path in sorted((directory / PARTS_DIRECTORY).glob("*.parquet")):
        key = path.stem.removesuffix(PARTIAL_SUFFIX)
        if key == path.stem or key not in paths:
            paths[key] = path
    return list(paths.values())


def read_unstored_trips(directory: Path, part_paths: Iterable[Path]) -> list[TripRecord]:
    """Read the trips that only the journal holds.

    Args:
        directory: The directory that contains the journal.
        part_paths: The parts whose trips are omitted.

    Returns:
        One record for each trip. If a job was retried, it is the last record that has ended, if any has.
    """
    collector = TripCollector()
    for event in journal.read_journal(directory):
        collector(event)
    records: dict[tuple[str, int, int, int], TripRecord] = {}
    for record in collector.records:
        key = (record.learner.agent, record.trip.pair, record.learner.seed, record.trip.round)
        if record.ended or key not in records:
            records[key] = record
    for path in part_paths:
        with _open_parquet(path) as file:
            stored_keys = file.read(list(TRIP_KEY_COLUMNS)).to_pydict()
        for key in zip(*stored_keys.values(), strict=True):
            records.pop(key, None)
    return list(records.values())


def list_unstored_jobs(directory: Path, manifest: Manifest, part_paths: Iterable[Path]) -> list[UnstoredJob]:
    """List the jobs of a live study that have a journal but no part.

    Args:
        directory: The output directory.
        manifest: Its manifest.
        part_paths: Its parts.

    Returns:
        Each such job once. Outside a study there are none.
    """
    stored_keys = {path.stem.removesuffix(PARTIAL_SUFFIX) for path in part_paths}
    jobs: dict[str, UnstoredJob] = {}
    for name, world in manifest.worlds.items():
        for path in sorted((directory / PARTS_DIRECTORY).glob(f"{world.key}-*/{journal.JOURNAL_FILE}")):
            key = path.parent.name.removesuffix(PARTIAL_SUFFIX)
            if key not in stored_keys:
                jobs.setdefault(key, UnstoredJob(key, name, path.parent))
    return list(jobs.values())


def _read_journal_tables(directory: Path, manifest: Manifest, part_paths: Sequence[Path]) -> Iterator[pa.Table]:
    """Read the trips without a part. The network is read only if there are any, because it may not be stored yet."""
    records_by_world: defaultdict[str | None, list[TripRecord]] = defaultdict(list)
    if not manifest.worlds and (directory / journal.JOURNAL_FILE).is_file():
        records_by_world[None] = read_unstored_trips(directory, part_paths)
    for job in list_unstored_jobs(directory, manifest, part_paths):
        records_by_world[job.world] += read_unstored_trips(job.directory, [])
    for world, records in records_by_world.items():
        if records:
            table = build_trip_table(records, [None] * len(records), read_network(directory))
            yield table if world is None else table.append_column("world", pa.repeat(world, len(table)))


def _sort_parts(paths: Sequence[Path], manifest: Manifest) -> list[Path]:
    """Sort parts by their first trips, omitting the empty ones."""
    key_columns = [name for name in KEY_COLUMNS if name in get_trip_schema(manifest).names]
    nonempty_paths = []
    first_rows = []
    for path in paths:
        with _open_parquet(path) as file:
            if file.metadata.num_rows:
                nonempty_paths.append(path)
                first_rows.append(next(file.iter_batches(1, columns=key_columns, use_threads=False)))
    if not first_rows:
        return []
    return [nonempty_paths[index] for index in _compute_sort_order(pa.Table.from_batches(first_rows), manifest)]


def _compute_sort_order(table: pa.Table, manifest: Manifest) -> Ints:
    """Compute the row indices that sort by `KEY_COLUMNS`, with worlds and agents in the manifest's order."""
    categories = {"world": list(manifest.worlds), "agent": list(manifest.agents)}
    sort_keys = []
    for name in KEY_COLUMNS:
        if name not in table.schema.names:
            continue
        column = table[name]
        if name in categories:
            column = pc.index_in(column, pa.array(categories[name], pa.string()))
        sort_keys.append(column.to_numpy())
    return np.lexsort(sort_keys[::-1])


@contextmanager
def _open_parquet(path: Path, dictionary_columns: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, read_dictionary=list(dictionary_columns)) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is damaged: {error}") from error
