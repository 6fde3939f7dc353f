"""The files in a simulation's directory from which its trips are scored, during the run or afterwards."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.parquet as pq
import pydantic
from numpy.typing import NDArray

from cosim.analysis.live_regret import score_live_trips
from cosim.analysis.regret import Score
from cosim.analysis.trip_records import TripRecord
from cosim.errors import UserError
from cosim.io import files
from cosim.io.arrays import Ints
from cosim.network.graph import Network
from cosim.sumo.closures import Closures
from cosim.traffic import observed
from cosim.traffic.model import TrafficModel
from cosim.traffic.observed import ObservedTrafficModel
from cosim.traffic.recording import read_recording, write_recording
lazy from cosim.sumo.recorder import read_verified_batches
lazy from cosim.sumo.vehroutes import VehrouteReader
lazy from cosim.traffic.kde import KdeTrafficModel

SCORING_FILE = "scoring.json"
RECORDING_FILE = "traffic.parquet"
ROW_DTYPE = np.dtype([("edge", np.int64), ("entered", np.float64), ("travel_time", np.float64), ("censored", np.bool_)])


class ScoringInputs(pydantic.BaseModel, frozen=True, ser_json_inf_nan="strings"):
    """What scoring needs to know about a simulation beside its trips and its traffic. It is stored before the start.

    Attributes:
        seed: The job's seed.
        agents: The labels of the agents that drive in it.
        first_trip: The number of each pair's first trip.
        last_trip: The number of each pair's last trip.
        begin: The end of the warm-up.
        stop: The time at which the simulation ends at the latest.
        closures: The closures that the scenario declares.
    """

    seed: int
    agents: tuple[str, ...]
    first_trip: int
    last_trip: int
    begin: float
    stop: float
    closures: Closures

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the file that `write` stored.

        Args:
            directory: The simulation's directory.

        Returns:
            The inputs.
        """
        path = directory / SCORING_FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except pydantic.ValidationError as error:
            raise UserError(f"{path} is damaged. Restore it from a copy.") from error

    def write(self, directory: Path) -> None:
        """Store the inputs atomically.

        Args:
            directory: The simulation's directory.
        """
        with files.write_atomically(directory / SCORING_FILE) as temporary_path:
            temporary_path.write_text(self.model_dump_json() + "\n", "utf-8")

    def includes_trip(self, agent: str, seed: int, trip: int) -> bool:
        """Tell whether a trip belongs to this simulation.

        Args:
            agent: The label of the trip's agent.
            seed: The trip's seed.
            trip: The trip's number within its pair.

        Returns:
            Whether it does.
        """
        return seed == self.seed and self.first_trip <= trip <= self.last_trip and agent in self.agents


def store_recording(directory: Path, reader: VehrouteReader, network: Network) -> None:
    """Store a simulation's own recording. If SUMO's output is incomplete, raise `RunError` and store nothing.

    Args:
        directory: The simulation's directory.
        reader: The reader of its vehroute output.
        network: The network of the probes' vehicle class.
    """
    metadata = {"network": network.fingerprint, "vclass": network.vclass, "counts": reader.counts}
    write_recording(directory / RECORDING_FILE, read_verified_batches(reader), metadata)


def score_simulation(
    directory: Path,
    inputs: ScoringInputs,
    records: Sequence[TripRecord],
    network: Network,
    recorded_traffic: TrafficModel | None,
) -> list[Score | None]:
    """Score the trips of one simulation. Its observed traffic is fitted and stored on first use.

    Args:
        directory: The simulation's directory.
        inputs: Its closures and times.
        records: All of its trips, also those that did not end.
        network: The network of the probes' vehicle class.
        recorded_traffic: The fit of the run's `recording`, or None to use the simulation's own traffic.

    Returns:
        A score for each record; None where there is no traffic to score against.
    """
    traffic = recorded_traffic or _get_observed_traffic(directory, inputs.begin, records, network)
    return score_live_trips(records, network, traffic, inputs.closures, inputs.stop)


def _get_observed_traffic(
    directory: Path, begin: float, records: Sequence[TripRecord], network: Network
) -> ObservedTrafficModel | None:
    path = directory / observed.FILE_NAME
    recording = directory / RECORDING_FILE
    if path.is_file():
        return ObservedTrafficModel.load(path)
    if not recording.is_file():
        return None
    is_empty = not pq.read_metadata(recording).num_rows
    traffic = _fit_observed_traffic(None if is_empty else recording, begin, records, network)
    traffic.save(path)
    if is_empty:  # it would not be a valid input
        recording.unlink()
    return traffic


def _fit_observed_traffic(
    recording: Path | None, begin: float, records: Sequence[TripRecord], network: Network
) -> ObservedTrafficModel:
    """Fit to the recording and to the probes' edge times, which count once whether or not the recording has them."""
    default_times = network.free_flow  # for the edges without records
    batches = [np.empty(0, ROW_DTYPE)]
    if recording:
        kde = KdeTrafficModel.fit(read_recording(recording, network), network, bandwidth="silverman")
        default_times = kde.means(begin)
        batches += [np.rec.fromarrays(batch, dtype=ROW_DTYPE) for batch in read_recording(recording, network).batches]
    recorded_rows = np.concatenate(batches)
    recorded_rows = recorded_rows[recorded_rows["edge"] >= 0]
    probe_rows = np.array([row for record in records for row in _list_inner_traversals(record)], ROW_DTYPE)
    is_duplicate = np.isin(_build_keys(probe_rows), _build_keys(recorded_rows))
    rows = np.concatenate([recorded_rows, probe_rows[~is_duplicate]])
    columns = (rows["edge"], rows["entered"], rows["travel_time"], rows["censored"])
    return ObservedTrafficModel.fit(columns, network, default_times)


def _list_inner_traversals(record: TripRecord) -> list[tuple[int, float, float, bool]]:
    """Omit the first edge and a completed last one, which a vehicle drives only in part."""
    return record.list_traversals()[1 : -1 if record.reached_destination else None]


def _build_keys(rows: NDArray[np.void]) -> Ints:
    """Combine each row's edge and entry time, in milliseconds, into one integer."""
    return (rows["edge"] << 40) + np.rint(rows["entered"] * 1000).astype(np.int64)
