"""The traffic of one simulation as it happened: each edge's mean time is constant between its change points.

Binary segmentation finds the points along simulation time, which is not circular. Nothing smooths the result, so every
significant difference in seconds starts a segment. `changepoints.py` has a different detector, for the KDE's daily
profile, which keeps only large, sharp changes in log time.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self, override

import numpy as np

from cosim.io import files
from cosim.io.arrays import Bools, Floats, Ints
from cosim.network.graph import Network
from cosim.traffic.model import TrafficModel

FILE_NAME = "observed.npz"
THRESHOLD = 3.5  # standard errors by which two means must differ at a change point
CORRELATION_TIME = 90.0  # seconds, about a signal cycle: records this close count as one independent observation
MIN_NOISE_RECORDS = 8  # records needed to estimate an edge's noise from its data


@dataclass(eq=False)
class ObservedTrafficModel(TrafficModel):
    """Piecewise constant edge times over simulation time. Unlike a kernel, it does not blur an incident's start."""

    # The field names are the keys in the stored file.
    starts: Ints  # edge i has the segments from starts[i] up to starts[i + 1]
    begins: Floats  # when each segment begins; -inf for an edge's first
    values: Floats  # each segment's mean time
    recorded: Bools

    def __post_init__(self) -> None:
        self.unrecorded = ~self.recorded

    @classmethod
    def fit(cls, records: tuple[Ints, Floats, Floats, Bools], network: Network, defaults: Floats) -> Self:
        """Find each edge's change points, and the mean time between them.

        Args:
            records: The columns edge, entry time, travel time and censored, in any row order.
            network: The network that the edge indices refer to.
            defaults: The time of each edge, used where it has no record.

        Returns:
            The fitted traffic.
        """
        order = np.lexsort((records[1], records[0]))
        edges = records[0][order]
        entered = records[1][order]
        travel_times = records[2][order]
        censored = records[3][order]
        bounds = np.searchsorted(edges, np.arange(len(network) + 1))
        noise = _estimate_noise_from_map(network)
        begins: list[float] = []
        values: list[float] = []
        starts = [0]
        for edge in range(len(network)):
            rows = slice(bounds[edge], bounds[edge + 1])
            begins.append(-np.inf)
            if rows.start == rows.stop:
                values.append(defaults[edge])
            else:
                entry_times = entered[rows]
                times = _impute_censored(travel_times[rows], censored[rows], network.free_flow[edge])
                changes = _segment_timeline(entry_times, times, max(noise[edge], _estimate_noise(times)))
                begins.extend((entry_times[index - 1] + entry_times[index]) / 2 for index in changes)
                values.extend(segment.mean() for segment in np.split(times, changes))
            starts.append(len(values))
        return cls(np.array(starts), np.array(begins), np.array(values), np.diff(bounds) > 0)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a stored fit.

        Args:
            path: A file that `save` wrote.

        Returns:
            The model.
        """
        with np.load(path) as stored:
            return cls(**stored)

    def save(self, path: Path) -> None:
        """Store the fit.

        Args:
            path: The `.npz` file, replaced atomically.
        """
        with files.write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, starts=self.starts, begins=self.begins, values=self.values, recorded=self.recorded)

    @override
    def means(self, time: float) -> Floats:
        begun_count = np.add.reduceat(self.begins <= time, self.starts[:-1], dtype=np.int64)
        return self.values[self.starts[:-1] + begun_count - 1]

    @override
    def sample(self, edges: Ints, time: float, key: int) -> Floats:
        return self.means(time)[edges]  # this model has no noise

    def get_edge_time(self, edge: int, time: float) -> float:
        """Get one element of `means`, without computing the others.

        Args:
            edge: The edge's index.
            time: The simulation time at which it is entered.

        Returns:
            Its mean travel time.
        """
        starts, begins, values = self._python_lists
        return values[bisect_right(begins, time, starts[edge], starts[edge + 1]) - 1]

    @cached_property
    def _python_lists(self) -> tuple[list[int], list[float], list[float]]:
        return self.starts.tolist(), self.begins.tolist(), self.values.tolist()


def _impute_censored(times: Floats, censored: Bools, free_flow: float) -> Floats:
    """Raise each lower bound to the time of the vehicle ahead, so that a wait that was cut short does not look fast."""
    imputed = times.copy()
    for index in np.flatnonzero(censored):
        imputed[index] = max(times[index], imputed[index - 1] if index else free_flow)
    return imputed


def _estimate_noise_from_map(network: Network) -> Floats:
    """Estimate each edge's standard deviation in steady traffic. That of a signal's wait is about 1.5 of its mean."""
    return 3 + 0.15 * network.free_flow + 1.5 * network.feature("signal_wait") + 5 * network.feature("yields")


def _estimate_noise(times: Floats) -> float:
    """Estimate the standard deviation from the median successive difference, which a change point does not raise."""
    if len(times) < MIN_NOISE_RECORDS:
        return 0.0
    return 1.05 * float(np.median(np.abs(np.diff(times))))


def _segment_timeline(entry_times: Floats, times: Floats, noise: float) -> list[int]:
    """Find the sorted indices of the records that begin a new segment, by multiscale binary segmentation."""
    changes = []
    pending = [(0, len(times))]
    while pending:
        first, stop = pending.pop()
        split = _find_split(entry_times[first:stop], times[first:stop], noise)
        if split:
            changes.append(first + split)
            pending += [(first, first + split), (first + split, stop)]
    # A wide window can split beside a change. Drop such a point if the segments around it have no change together.
    confirmed = [0]
    for change, stop in pairwise([*sorted(changes), len(times)]):
        if _find_split(entry_times[confirmed[-1] : stop], times[confirmed[-1] : stop], noise):
            confirmed.append(change)
    return confirmed[1:]


def _find_split(entry_times: Floats, times: Floats, noise: float) -> int | None:
    """Find the index with the largest significant contrast between the windows on its two sides, over all widths."""
    if np.ptp(times) <= noise:
        return None
    count = len(times)
    sums = np.append(0, np.cumsum(times))
    splits = np.arange(1, count)
    widths = 2 ** np.arange((count - 1).bit_length() + 1)[:, None]
    low = np.maximum(splits - widths, 0)
    high = np.minimum(splits + widths, count)
    left_count = splits - low
    right_count = high - splits
    contrast = ((sums[splits] - sums[low]) / left_count - (sums[high] - sums[splits]) / right_count) ** 2
    left_independent = np.minimum(left_count, 1 + (entry_times[splits - 1] - entry_times[low]) / CORRELATION_TIME)
    right_independent = np.minimum(right_count, 1 + (entry_times[high - 1] - entry_times[splits]) / CORRELATION_TIME)
    significant = contrast > (THRESHOLD * noise) ** 2 * (1 / left_independent + 1 / right_independent)
    if not significant.any():
        return None
    gain = np.where(significant, contrast / (1 / left_count + 1 / right_count), 0)
    return int(splits[gain.max(axis=0).argmax()])
