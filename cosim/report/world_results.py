"""The statistics of an output directory, for each world. Agents are never compared across worlds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from cosim.analysis.comparison import Comparison, RegretCurve
from cosim.analysis.summary import summarize_agents, summarize_pairs
from cosim.analysis.time_of_day import TimeOfDayProfile, compute_time_of_day_profile
from cosim.storage.manifest import Manifest, read_manifest
from cosim.storage.reader import read_trips
from cosim.storage.trip_table import SCALAR_COLUMNS

UNUSED_COLUMNS = ("day", "vehicle", "expected_time")


@dataclass(frozen=True)
class WorldResults:
    """One world's statistics, each computed on first use.

    Attributes:
        world: The world's name, or None outside a study.
        manifest: The manifest, restricted to this world.
        comparison: The world's trips.
    """

    world: str | None
    manifest: Manifest
    comparison: Comparison

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The rows of `summary.csv`."""
        return summarize_agents(self.comparison)

    @cached_property
    def pair_summary(self) -> pd.DataFrame:
        """The rows of `by_pair.csv`."""
        return summarize_pairs(self.comparison)

    @cached_property
    def time_of_day(self) -> TimeOfDayProfile | None:
        """Means by the time of day, or None if no trip is compared."""
        return compute_time_of_day_profile(self.comparison)

    @cached_property
    def curves(self) -> dict[str, RegretCurve]:
        """The cumulative regret curves, by agent."""
        return self.comparison.compute_curves()

    @cached_property
    def decision_times(self) -> pd.DataFrame:
        """Each agent's median, mean and 95th percentile of the compute time, in milliseconds a trip."""
        trips = self.comparison.trips
        times = (trips["compute_time"] * 1000).groupby(trips["agent"], sort=False)
        return pd.DataFrame({"median": times.median(), "mean": times.mean(), "p95": times.quantile(0.95)})


def analyze_directory(directory: Path) -> list[WorldResults]:
    """Read the trips of a run or study, and split them by world.

    Args:
        directory: The output directory.

    Returns:
        The results of each world, in the manifest's order.
    """
    manifest = read_manifest(directory)
    columns = [name for name in SCALAR_COLUMNS if name not in UNUSED_COLUMNS]
    if manifest.worlds:
        columns.append("world")
    trips = read_trips(directory, columns).to_pandas()
    results = []
    for world in manifest.world_names:
        world_manifest = manifest.select_world(world)
        world_trips = trips[trips["world"] == world] if len(manifest.worlds) > 1 else trips
        results.append(WorldResults(world, world_manifest, Comparison(world_trips, world_manifest.get_design())))
    return results
