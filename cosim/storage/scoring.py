"""Scoring the stored trips that an interrupt or a kill left without a score."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cosim.analysis.trip_records import TripCollector, TripRecord
from cosim.core.events import LearnerStarted, RouteChosen, Trip
from cosim.io import files
from cosim.io.interrupts import defer_interrupts
from cosim.io.progress import NULL_PROGRESS, Progress
from cosim.network.graph import Network
from cosim.storage.directory import is_locked
from cosim.storage.journal import JOURNAL_FILE, read_journal
from cosim.storage.manifest import NETWORK_FILE, Manifest, read_manifest, read_network
from cosim.storage.reader import (
    BATCH_SIZE,
    PARTIAL_SUFFIX,
    PARTS_DIRECTORY,
    TRIPS_FILE,
    list_part_paths,
    list_unstored_jobs,
    read_unstored_trips,
)
from cosim.storage.trip_table import build_trip_table
lazy from cosim.analysis.regret import Score, score_trips
lazy from cosim.storage.evidence import SCORING_FILE, ScoringInputs, score_simulation
lazy from cosim.storage.traffic import load_traffic_schedule
lazy from cosim.traffic.schedule import TrafficSchedule

SCORE_COLUMNS = ("best_route", "expected_time", "best_time", "regret", "unrecorded_share")
JOURNAL_PART = "journal.parquet"  # the trips of a killed run that only its journal held

type ScoredTrip = tuple[TripRecord, Score]


class _TripKey(NamedTuple):
    agent: str
    pair: int
    seed: int
    trip: int


def complete_scoring(directory: Path, progress: Progress = NULL_PROGRESS) -> None:
    """Score each stored trip that lacks a score and can have one, as an uninterrupted run would have.

    Each table is replaced atomically. A directory of format 1, or one whose run is still going, is left unchanged.
    A live simulation that was killed, or whose output was incomplete, has no traffic of its own to score against.

    Args:
        directory: The output directory of a run or study.
        progress: Receives a stage if there are trips to score.
    """
    manifest = read_manifest(directory)
    if manifest.format == 1 or is_locked(directory):
        return
    if manifest.is_live and manifest.status == "finished":  # its null scores lie outside the hours of its recording
        return
    table_path = directory / TRIPS_FILE
    if table_path.is_file() and not _count_unscored_trips(table_path):
        return
    if not (directory / NETWORK_FILE).is_file():  # killed before its first trip
        return
    network = read_network(directory)
    if manifest.is_live and not table_path.is_file():
        _store_journal_trips(directory, manifest, network)
    # The final table comes last, so that its having every score implies that the parts do.
    paths = [*list_part_paths(directory), *filter(Path.is_file, [table_path])]
    unscored_counts = {path: _count_unscored_trips(path) for path in paths}
    scorers = {name: _WorldScorer(directory, manifest.select_world(name), network) for name in manifest.world_names}
    if any(unscored_counts.values()):
        progress.start_stage("Scoring the remaining trips", sum(unscored_counts.values()))
    for path, unscored_count in unscored_counts.items():
        if unscored_count:
            _score_table(path, scorers, network, progress)


def _count_unscored_trips(path: Path) -> int:
    """Count from the column statistics. A damaged file has none: the reader reports it, and a study runs it again."""
    try:
        metadata = pq.read_metadata(path)
    except pa.ArrowException, OSError:
        return 0
    column_index = [metadata.schema.column(index).path for index in range(metadata.num_columns)].index("regret")
    columns = (metadata.row_group(index).column(column_index) for index in range(metadata.num_row_groups))
    return sum(column.statistics.null_count if column.is_stats_set else column.num_values for column in columns)


def _store_journal_trips(directory: Path, manifest: Manifest, network: Network) -> None:
    """Store as parts the trips that only a journal holds. A study's job gets a part that does not count as done."""
    parts_directory = directory / PARTS_DIRECTORY
    part_paths = list_part_paths(directory)
    if (directory / JOURNAL_FILE).is_file() and not (parts_directory / JOURNAL_PART).exists():
        _write_part(parts_directory / JOURNAL_PART, read_unstored_trips(directory, part_paths), network, None)
    for job in list_unstored_jobs(directory, manifest, part_paths):
        records = read_unstored_trips(job.directory, [])
        _write_part(parts_directory / f"{job.key}{PARTIAL_SUFFIX}.parquet", records, network, job.world)


def _write_part(path: Path, records: Sequence[TripRecord], network: Network, world: str | None) -> None:
    if not records:
        return
    trips = build_trip_table(records, [None] * len(records), network)
    if world is not None:
        trips = trips.append_column("world", pa.repeat(world, len(trips)))
    with files.write_atomically(path) as temporary_path:
        pq.write_table(trips, temporary_path, compression="zstd")


def _score_table(path: Path, scorers: dict[str | None, _WorldScorer], network: Network, progress: Progress) -> None:
    """Rewrite a table, one batch at a time. It is not written to if none of its trips can be scored."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        if not _has_scorable_trips(file, scorers):
            return
        with (
            files.write_atomically(path) as temporary_path,
            pq.ParquetWriter(temporary_path, file.schema_arrow, compression="zstd") as writer,
        ):
            for batch in file.iter_batches(BATCH_SIZE):
                scored_trips = _score_batch(batch, scorers)
                with defer_interrupts():
                    writer.write_batch(_insert_scores(batch, scored_trips, network))
                progress.advance(batch["regret"].null_count)


def _has_scorable_trips(file: pq.ParquetFile, scorers: dict[str | None, _WorldScorer]) -> bool:
    """Every replayed trip can be scored. A live scorer keeps the scores that it computes here."""
    if not any(scorer.manifest.is_live for scorer in scorers.values()):
        return True
    columns = [name for name in (*_TripKey._fields, "world", "regret") if name in file.schema_arrow.names]
    return any(_score_batch(batch, scorers) for batch in file.iter_batches(BATCH_SIZE, columns=columns))


def _score_batch(batch: pa.RecordBatch, scorers: dict[str | None, _WorldScorer]) -> dict[int, ScoredTrip]:
    """Return the new scores by row index."""
    scored_trips: dict[int, ScoredTrip] = {}
    for world, scorer in scorers.items():
        is_selected = batch["regret"].is_null()
        if world is not None:
            is_selected = pc.and_(is_selected, pc.equal(batch["world"], world))
        indices = pc.indices_nonzero(is_selected).to_pylist()
        if indices:
            results = scorer.score_rows(batch.filter(is_selected))
            scored_trips |= {index: result for index, result in zip(indices, results, strict=True) if result}
    return scored_trips


def _insert_scores(batch: pa.RecordBatch, scored_trips: dict[int, ScoredTrip], network: Network) -> pa.RecordBatch:
    records = [record for record, _ in scored_trips.values()]
    scored = build_trip_table(records, [score for _, score in scored_trips.values()], network)
    sources = np.arange(len(batch))  # indices into the old values followed by the new ones
    sources[list(scored_trips)] = len(batch) + np.arange(len(scored))
    for name in SCORE_COLUMNS:
        field = batch.schema.field(name)
        values = pa.concat_arrays([batch[name], *scored[name].cast(field.type).chunks])
        batch = batch.set_column(batch.schema.get_field_index(name), field, values.take(sources))
    return batch


class _WorldScorer:
    """Scores the table rows of one world. `manifest` has that world selected."""

    def __init__(self, directory: Path, manifest: Manifest, network: Network) -> None:
        self.directory = directory
        self.manifest = manifest
        self.network = network
        self._live_scores: dict[_TripKey, ScoredTrip] = {}
        self._scored_simulations: set[Path] = set()

    def score_rows(self, rows: pa.RecordBatch) -> list[ScoredTrip | None]:
        return self._score_live_rows(rows) if self.manifest.is_live else self._score_replayed_rows(rows)

    @cached_property
    def _schedule(self) -> TrafficSchedule | None:
        return load_traffic_schedule(self.directory, self.manifest, self.network)

    @cached_property
    def _simulations(self) -> dict[Path, ScoringInputs]:
        paths = sorted(self.directory.glob(f"{self.manifest.simulations}/*/{SCORING_FILE}"))
        return {path.parent: ScoringInputs.read(path.parent) for path in paths}

    def _score_replayed_rows(self, rows: pa.RecordBatch) -> list[ScoredTrip | None]:
        schedule = self._schedule
        assert schedule, "a replay stores its world"
        records = _rebuild_replayed_records(rows, self.network)
        scores = score_trips(
            records, self.network, lambda record: schedule.get_model(record.learner.seed, record.trip.round)
        )
        return [(record, score) if score else None for record, score in zip(records, scores, strict=True)]

    def _score_live_rows(self, rows: pa.RecordBatch) -> list[ScoredTrip | None]:
        keys = [_TripKey(**row) for row in rows.select(_TripKey._fields).to_pylist()]
        by_journal: dict[Path, list[Path]] = {}
        for path, inputs in self._simulations.items():
            if path not in self._scored_simulations and _includes_any_trip(inputs, keys):
                by_journal.setdefault(path.parent.parent, []).append(path)
        for journal_directory, paths in by_journal.items():
            self._score_simulations(journal_directory, paths)
        return [self._live_scores.get(key) for key in keys]

    def _score_simulations(self, journal_directory: Path, paths: Sequence[Path]) -> None:
        """A live trip's score depends on the other trips of its simulation, which only the journal has in full."""
        self._scored_simulations.update(paths)
        if not (journal_directory / JOURNAL_FILE).is_file():
            return
        collector = TripCollector()
        for event in read_journal(journal_directory):
            collector(event)
        for path in paths:
            inputs = self._simulations[path]
            records = [record for record in collector.records if _includes_any_trip(inputs, [_get_key(record)])]
            traffic = self._schedule.get_model(inputs.seed, 0) if self._schedule else None
            scores = score_simulation(path, inputs, records, self.network, traffic)
            for record, score in zip(records, scores, strict=True):
                if score:
                    self._live_scores[_get_key(record)] = (record, score)


def _get_key(record: TripRecord) -> _TripKey:
    return _TripKey(record.learner.agent, record.trip.pair, record.learner.seed, record.trip.round)


def _includes_any_trip(inputs: ScoringInputs, keys: Iterable[_TripKey]) -> bool:
    return any(inputs.includes_trip(key.agent, key.seed, key.trip) for key in keys)


def _rebuild_replayed_records(rows: pa.RecordBatch, network: Network) -> list[TripRecord]:
    """Rebuild what scoring reads of each trip. The table stores neither a learner's name nor its horizon."""
    records = []
    for row in rows.select([*_TripKey._fields, "origin", "destination", "depart", "chosen_route"]).to_pylist():
        learner = LearnerStarted(learner="", agent=row["agent"], seed=row["seed"], pair=row["pair"], horizon=0)
        trip = Trip(
            learner="",
            number=row["trip"],
            origin=network.index[row["origin"]],
            destination=network.index[row["destination"]],
            depart=row["depart"],
            horizon=0,
            pair=row["pair"],
            round=row["trip"],
        )
        route = np.array([network.index[edge_id] for edge_id in row["chosen_route"]], np.int64)
        records.append(TripRecord(learner, trip, RouteChosen(learner="", number=row["trip"], route=route)))
    return records
