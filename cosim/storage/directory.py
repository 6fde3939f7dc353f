"""The output directory of a run or study: its lock, its layout and the order of its writes."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import filelock
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd

from cosim.errors import UserError
from cosim.io import csv_tables, files
from cosim.io.snapshot import InputSnapshot
from cosim.network.graph import Network
from cosim.network.pairs import Pair
from cosim.storage.journal import JOURNAL_FILE
from cosim.storage.manifest import MANIFEST_FILE, NETWORK_FILE, Manifest, read_manifest
from cosim.storage.measurements import JobMeasurements
from cosim.storage.reader import BATCH_SIZE, PARTS_DIRECTORY, TRIPS_FILE, get_trip_schema, iterate_trip_batches
from cosim.storage.result_tables import BY_PAIR_FILE, REPORT_FILE, SUMMARY_FILE

LOCK_FILE = ".lock"
PAIRS_FILE = "pairs.csv"
JOBS_FILE = "runs.csv"
INPUT_DIRECTORY = "inputs"
CHECKPOINT_DIRECTORY = "agents"
MEASUREMENTS_KEY = b"cosim.measurements"  # in a part's Parquet metadata
DERIVED_FILE_NAMES = (TRIPS_FILE, SUMMARY_FILE, BY_PAIR_FILE, REPORT_FILE)
RESERVED_FILE_NAMES = (
    *(PARTS_DIRECTORY, INPUT_DIRECTORY, NETWORK_FILE, JOURNAL_FILE, PAIRS_FILE, JOBS_FILE, "sumo"),
    *DERIVED_FILE_NAMES,
    MANIFEST_FILE,  # last, so that a directory whose removal was cut short is still recognized
)

_own_locks: set[Path] = set()


def is_locked(directory: Path) -> bool:
    """Tell whether another process is writing to an output directory.

    Args:
        directory: The output directory.

    Returns:
        True while a run or study in another process holds its lock.
    """
    path = directory.resolve() / LOCK_FILE
    if path in _own_locks or not path.exists():
        return False
    try:
        with filelock.FileLock(path, timeout=0):
            return False
    except OSError:  # a timeout, or a directory that this user may not write to
        return True


def get_default_output_directory(kind: str) -> Path:
    """Choose an output directory that does not exist yet.

    Args:
        kind: `live` or `replay`.

    Returns:
        A path under `runs/`, named by `kind` and the time.
    """
    stem = Path("runs", f"{kind}-{datetime.now():%Y%m%d-%H%M%S}").absolute()
    path = stem
    suffix = 1
    while path.exists():
        suffix += 1
        path = Path(f"{stem}-{suffix}")
    return path


class OutputDirectory:
    """An output directory. Each job's trips are stored at once as a part, and `join_parts` makes the final table.

    Args:
        path: The directory, which need not exist.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts = path / PARTS_DIRECTORY

    @property
    def has_manifest(self) -> bool:
        """Whether a run or study has been started here."""
        return (self.path / MANIFEST_FILE).exists()

    def check_unused(self) -> None:
        """Raise `UserError` if a new run would overwrite anything but a run that was stopped before its first trip."""
        if self.path.is_file():
            raise UserError(f"`out` ({self.path}) is a file. Give a directory.")
        if self.has_manifest:
            if is_locked(self.path) or not self._is_abandoned():
                raise UserError(
                    f"{self.path} already holds another run, which is never overwritten. Choose another `out`."
                )
            return
        for name in RESERVED_FILE_NAMES:
            if (self.path / name).exists():
                raise UserError(
                    f"{self.path} already holds a {name}, which is never overwritten. Choose another `out`."
                )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory and hold its lock, which the system releases however the process ends.

        A directory that is empty afterwards is removed.
        """
        path = self.path.resolve() / LOCK_FILE
        lock = filelock.FileLock(path, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another run or study is using {self.path}. Wait for it, or choose another `out`."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot create the output directory: {error}. Choose another `out`.") from error
        _own_locks.add(path)
        try:
            yield
        finally:
            _own_locks.remove(path)
            path.unlink(missing_ok=True)
            lock.release()
            with suppress(OSError):
                self.path.rmdir()

    def initialize(self, manifest: Manifest, network: Network, pairs: Iterable[Pair]) -> None:
        """Write the files that describe the run.

        Args:
            manifest: The content of `run.json`.
            network: The run's network.
            pairs: The run's pairs.
        """
        manifest.write(self.path)
        network.save(self.path / NETWORK_FILE)
        rows = [(pair.number, network.edge_ids[pair.origin], network.edge_ids[pair.destination]) for pair in pairs]
        csv_tables.write_csv(pd.DataFrame(rows, columns=["pair", "origin", "destination"]), self.path / PAIRS_FILE)
        self.parts.mkdir(exist_ok=True)

    def store_inputs(self, checksums: Mapping[Path, str]) -> InputSnapshot:
        """Make `inputs/` hold a verified copy of each of these files, and nothing else.

        Args:
            checksums: The SHA-256 of each file, by path.

        Returns:
            The snapshot.
        """
        snapshot = InputSnapshot.create(self.path / INPUT_DIRECTORY, checksums)
        self.prune_inputs(snapshot.locate(path) for path in checksums)
        return snapshot

    def prune_inputs(self, kept_copies: Iterable[Path]) -> None:
        """Remove copies from `inputs/`.

        Args:
            kept_copies: The copies to keep.
        """
        kept = set(kept_copies)
        for directory, _, names in (self.path / INPUT_DIRECTORY).walk(top_down=False):
            for name in names:
                if directory / name not in kept:
                    (directory / name).unlink()
            if not any(directory.iterdir()):
                directory.rmdir()

    def write_part(self, name: str, trips: pa.Table, measurements: JobMeasurements | None = None) -> None:
        """Store one job's results atomically.

        Args:
            name: The part's name, without a suffix.
            trips: The job's trips.
            measurements: What the job measured.
        """
        metadata = {MEASUREMENTS_KEY: measurements.model_dump_json()} if measurements else None
        with files.write_atomically(self.parts / f"{name}.parquet") as temporary_path:
            pq.write_table(trips.replace_schema_metadata(metadata), temporary_path, compression="zstd")

    def read_measurements(self, prefix: str = "") -> list[JobMeasurements]:
        """Read what the stored jobs measured.

        Args:
            prefix: The beginning of the names of the parts to read.

        Returns:
            The measurements of each such part.
        """
        schemas = (pq.read_schema(path) for path in sorted(self.parts.glob(f"{prefix}*.parquet")))
        stored = ((schema.metadata or {}).get(MEASUREMENTS_KEY, b"{}") for schema in schemas)
        return [JobMeasurements.model_validate_json(text) for text in stored]

    def has_ended_trips(self) -> bool:
        """Return whether a part, the journal or the final table holds a trip that has ended."""
        batches = iterate_trip_batches(self.path, ["status"])
        return any(set(batch["status"].to_pylist()) - {"unfinished"} for batch in batches)

    def join_parts(self, *, is_complete: bool = False) -> None:
        """Write the final table. Few batches are in memory: one is read while another is written.

        Args:
            is_complete: Whether every job has stored its part, so that no journal needs to be read.
        """
        schema = get_trip_schema(read_manifest(self.path))
        tables = _group_batches(iterate_trip_batches(self.path, schema.names, is_complete=is_complete))
        with (
            files.write_atomically(self.path / TRIPS_FILE) as temporary_path,
            pq.ParquetWriter(temporary_path, schema, compression="zstd") as writer,
            ThreadPoolExecutor(1) as thread,
        ):
            list(thread.map(writer.write_table, tables, buffersize=1))

    def remove_files(self, names: Iterable[str] = RESERVED_FILE_NAMES) -> None:
        """Remove files and subdirectories that cosim wrote. The user's own files stay.

        Args:
            names: Their paths within the directory.
        """
        for name in names:
            path = self.path / name
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def _is_abandoned(self) -> bool:
        try:
            manifest = read_manifest(self.path)
            return (
                manifest.kind != "study"
                and manifest.status in ("running", "interrupted")
                and not self.has_ended_trips()
            )
        except UserError:  # damaged, or not cosim's
            return False


def _group_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Concatenate batches to row groups of at least `BATCH_SIZE` trips."""
    group = []
    row_count = 0
    for batch in batches:
        group.append(batch.replace_schema_metadata(None))
        row_count += len(batch)
        if row_count >= BATCH_SIZE:
            yield pa.Table.from_batches(group)
            group = []
            row_count = 0
    if group:
        yield pa.Table.from_batches(group)
