"""Conditional kernel density estimation of each edge's travel time given the time of day, from a recording."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self, get_args, override

import numpy as np
from numpy.typing import NDArray

from cosim.io import cache, files
from cosim.io.arrays import Floats, Ints
from cosim.io.clock import DAY
from cosim.io.snapshot import verify_checksum
from cosim.network.graph import Network
from cosim.traffic import adaptive, kernels
from cosim.traffic.model import TrafficModel
from cosim.traffic.rules import DEFAULT_BANDWIDTH, DEFAULT_UNRECORDED, Bandwidth, Unrecorded
lazy from cosim.traffic import changepoints, imputation
lazy from cosim.traffic.recording import RecordBatches, read_recording

CACHE_VERSION = 3  # a cache entry has a file for each dataclass field, so renaming a field needs a new version
NODE_COUNT = 721  # times at which Silverman's means are tabulated: every two minutes, if the recording covers the day
MAX_RECORD_GAP = 3600.0  # seconds without any record that still count as covered
LOG_OFFSET = 10.0  # seconds added to travel times before their logarithms are compared


class GroupedRecords(NamedTuple):
    """Records sorted by edge and time of day, with lower bounds imputed."""

    starts: Ints
    times_of_day: Floats
    travel_times: Floats
    covered_periods: Floats


@dataclass(eq=False)
class KdeTrafficModel(TrafficModel):
    """A fitted recording. `open` and `fit` return the subclass of the bandwidth rule."""

    starts: Ints  # edge i has the records from starts[i] up to starts[i + 1]
    times_of_day: Floats  # of each record
    noise_scales: Floats  # each edge's bandwidth in travel time
    table: Floats  # means, a row for each node; NaN where they are computed from the records
    covered_periods: Floats  # the first begins after the longest gap between records

    def __post_init__(self) -> None:
        self.periods = self.covered_periods
        self.unrecorded = np.diff(self.starts) == 0
        for field in fields(self):
            # As when mapped from the cache, so that the kernels compile once.
            getattr(self, field.name).flags.writeable = False

    @staticmethod
    def open(
        recording: Path,
        network: Network,
        *,
        bandwidth: Bandwidth = DEFAULT_BANDWIDTH,
        unrecorded: Unrecorded = DEFAULT_UNRECORDED,
    ) -> KdeTrafficModel:
        """Load a recording's fit from the cache, fitting it on first use.

        Args:
            recording: A Parquet or CSV file.
            network: The network that it was recorded on.
            bandwidth: See `fit`.
            unrecorded: See `fit`.

        Returns:
            The fitted model.
        """
        model_class = _select_model_class(bandwidth, unrecorded)
        names = [field.name for field in fields(model_class)]
        checksum = files.compute_checksum(files.require_file(recording, "recording"))

        def build_entry(directory: Path) -> None:
            model = KdeTrafficModel.fit(
                read_recording(recording, network), network, bandwidth=bandwidth, unrecorded=unrecorded
            )
            verify_checksum(recording, checksum)
            for name in names:
                np.save(directory / name, getattr(model, name), allow_pickle=False)

        def load_entry(directory: Path) -> KdeTrafficModel:
            arrays = {name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="r")) for name in names}
            return model_class(**arrays)

        features = hashlib.sha256(network.attributes.tobytes()).hexdigest()
        inputs = (checksum, network.fingerprint, network.closed_ids, network.vclass, features)
        key = files.compute_digest("kde", CACHE_VERSION, bandwidth, unrecorded, *inputs)
        return cache.load_entry("kde", key, build_entry, load_entry)

    @staticmethod
    def fit(
        records: RecordBatches,
        network: Network,
        *,
        bandwidth: Bandwidth = DEFAULT_BANDWIDTH,
        unrecorded: Unrecorded = DEFAULT_UNRECORDED,
    ) -> KdeTrafficModel:
        """Fit each edge's travel time as a function of the time of day.

        Args:
            records: At least one record. Censored ones are lower bounds.
            network: The network that they were recorded on.
            bandwidth: `"cv"` chooses bandwidths by cross-validation; `"silverman"` is the thesis's rule.
            unrecorded: For an edge without records, `"estimate"` adds its signal's wait and similar edges' delay to
                its free-flow time; `"free-flow"` is the thesis's rule.

        Returns:
            The fitted model.
        """
        model_class = _select_model_class(bandwidth, unrecorded)
        grouped = _group_records(records, network)
        default_times = network.free_flow
        if unrecorded == "estimate":
            recorded = np.flatnonzero(records.counts)
            means = np.zeros(len(network))
            means[recorded] = np.add.reduceat(grouped.travel_times, grouped.starts[recorded]) / records.counts[recorded]
            default_times = imputation.estimate_unrecorded(network, records.counts, means)
        return model_class._fit_grouped(grouped, network, default_times)

    @override
    def sample(self, edges: Ints, time: float, key: int) -> Floats:
        samples = self._draw_records(edges, time % DAY, key)
        return np.where(np.isnan(samples), self.table[0, edges], samples)

    @classmethod
    @abstractmethod
    def _fit_grouped(cls, grouped: GroupedRecords, network: Network, default_times: Floats) -> Self:
        """Fit the recorded edges, and give the others their `default_times`. It may overwrite `grouped`."""

    @abstractmethod
    def _draw_records(self, edges: Ints, time_of_day: float, key: int) -> Floats:
        """Draw a record with noise for each edge; NaN for one without records."""


@dataclass(eq=False)
class SilvermanKde(KdeTrafficModel):
    """A Gaussian kernel with one bandwidth for each edge, by the thesis's rule of thumb."""

    travel_times: Floats
    bandwidths: Floats  # each edge's, in time of day

    def __post_init__(self) -> None:
        super().__post_init__()
        self._grid_begin, self._grid_step = _compute_grid(self.covered_periods)
        self._series = (self.starts, self.times_of_day, self.travel_times, self.bandwidths)

    @classmethod
    def _fit_grouped(cls, grouped: GroupedRecords, network: Network, default_times: Floats) -> Self:
        starts, times_of_day, travel_times, periods = grouped
        begin, step = _compute_grid(periods)
        bandwidths = np.ones(len(network))
        noise_scales = np.zeros(len(network))
        table = np.tile(default_times, (NODE_COUNT, 1))
        for edge in np.flatnonzero(np.diff(starts)):
            entered = times_of_day[starts[edge] : starts[edge + 1]]
            edge_times = travel_times[starts[edge] : starts[edge + 1]]
            # The day is unwrapped from where the recording begins, which need not be midnight.
            bandwidths[edge] = max(kernels.compute_bandwidth(np.where(entered < begin, entered + DAY, entered)), 1.0)
            noise_scales[edge] = kernels.compute_bandwidth(edge_times)
            if noise_scales[edge]:
                table[:, edge] = kernels.tabulate_means(entered, edge_times, bandwidths[edge], begin, step, NODE_COUNT)
            else:
                table[:, edge] = edge_times[0]
        return cls(starts, times_of_day, noise_scales, table, periods, travel_times, bandwidths)

    @override
    def means(self, time: float) -> Floats:
        position = (time - self._grid_begin) % DAY / self._grid_step
        return kernels.compute_means(*self._series, self.table, position, time % DAY)

    def _draw_records(self, edges: Ints, time_of_day: float, key: int) -> Floats:
        return kernels.draw_samples(*self._series, self.noise_scales, edges, time_of_day, key)


@dataclass(eq=False)
class AdaptiveKde(KdeTrafficModel):
    """Windows chosen by cross-validation for each edge and time of day. `noise_scales` are relative to the time."""

    sums: Floats  # the fields of `adaptive.Fit`
    change_starts: Ints
    change_records: Ints
    change_times: Floats
    levels: NDArray[np.uint8]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fit = adaptive.Fit(*(getattr(self, name) for name in adaptive.Fit._fields))

    @classmethod
    def _fit_grouped(cls, grouped: GroupedRecords, network: Network, default_times: Floats) -> Self:
        starts, times_of_day, travel_times, periods = grouped
        offsets = LOG_OFFSET + 2 * network.feature("signal_wait")  # the wait at a red light is no change
        noise_scales = np.zeros(len(network))
        table = np.tile(default_times, (adaptive.NODE_COUNT + 1, 1))
        levels = np.zeros((len(network), adaptive.NODE_COUNT), np.uint8)
        change_counts = np.zeros(len(network) + 1, np.int64)
        changes = []
        for edge in np.flatnonzero(np.diff(starts)):
            entered = times_of_day[starts[edge] : starts[edge + 1]]
            edge_times = travel_times[starts[edge] : starts[edge + 1]]
            changes.append(changepoints.find_daily_change_points(entered, edge_times, offsets[edge]))
            change_counts[edge + 1] = len(changes[-1][0])
            if len(edge_times) > 1:  # successive differences measure the noise without the daily trend
                noise_scales[edge] = kernels.compute_bandwidth(np.diff(np.log1p(edge_times))) / np.sqrt(2)
            sums = np.cumsum(edge_times, out=edge_times)
            levels[edge], table[:, edge] = adaptive.fit_edge(adaptive.Series(entered, sums, *changes[-1]))
        change_records, change_times = map(np.concatenate, zip(*changes, strict=True))
        return cls(
            starts=starts,
            times_of_day=times_of_day,
            noise_scales=noise_scales,
            table=table,
            covered_periods=periods,
            sums=travel_times,  # accumulated in place above
            change_starts=np.cumsum(change_counts),
            change_records=change_records,
            change_times=change_times,
            levels=levels,
        )

    @override
    def means(self, time: float) -> Floats:
        return adaptive.compute_means(self._fit, self.table, time % DAY)

    def _draw_records(self, edges: Ints, time_of_day: float, key: int) -> Floats:
        return adaptive.draw_samples(self._fit, self.noise_scales, edges, time_of_day, key)


def _select_model_class(bandwidth: str, unrecorded: str) -> type[KdeTrafficModel]:
    """Validate both rules, and return the class that implements `bandwidth`."""
    for name, value, rule in (("bandwidth", bandwidth, Bandwidth), ("unrecorded", unrecorded, Unrecorded)):
        choices = get_args(rule.__value__)
        if value not in choices:
            raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return AdaptiveKde if bandwidth == "cv" else SilvermanKde


def _group_records(records: RecordBatches, network: Network) -> GroupedRecords:
    starts = np.concatenate([[0], np.cumsum(records.counts)])
    times_of_day = np.empty(starts[-1])
    travel_times = np.empty(starts[-1])
    censored = np.empty(starts[-1], np.bool_)
    columns = (times_of_day, travel_times, censored)
    recorded_seconds = np.zeros(int(DAY), np.bool_)
    next_indices = starts.copy()
    for batch in records.batches:
        kernels.group_by_edge(batch, next_indices, columns, recorded_seconds)
    base_times = imputation.compute_base_times(network)
    for edge in np.flatnonzero(records.counts):
        rows = slice(starts[edge], starts[edge + 1])
        if (np.diff(times_of_day[rows]) < 0).any():
            order = np.argsort(times_of_day[rows], kind="stable")
            for column in columns:
                column[rows] = column[rows][order]
        if censored[rows].any():
            imputation.impute_censored(times_of_day[rows], travel_times[rows], censored[rows], base_times[edge])
    return GroupedRecords(starts, times_of_day, travel_times, _find_covered_periods(np.flatnonzero(recorded_seconds)))


def _compute_grid(periods: Floats) -> tuple[float, float]:
    """Return the first node's time, and the seconds between nodes."""
    return float(periods[0, 0]), float(periods[-1, 1] - periods[0, 0]) / (NODE_COUNT - 1)


def _find_covered_periods(seconds: Ints) -> Floats:
    """Group the sorted seconds of the day that have a record into rows of (begin, end)."""
    gaps = np.diff(seconds, append=seconds[0] + DAY)
    if gaps.max() <= MAX_RECORD_GAP:
        return np.array([[0.0, DAY]])
    first = (gaps.argmax() + 1) % len(seconds)
    unwrapped = np.concatenate([seconds[first:], seconds[:first] + DAY])
    groups = np.split(unwrapped, np.flatnonzero(np.diff(unwrapped) > MAX_RECORD_GAP) + 1)
    return np.array([[group[0], group[-1] + 1] for group in groups], np.float64)
