"""The schema of `trips.parquet`, and the conversion of trip records to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosim.analysis.trip_records import TripRecord
from cosim.network.graph import Network
lazy from cosim.analysis.regret import Score

ROUTE_TYPE = pa.list_(pa.string())
SCHEMA = pa.schema(
    {
        "agent": pa.string(),
        "pair": pa.int64(),
        "seed": pa.int64(),
        "trip": pa.int64(),
        "origin": pa.string(),
        "destination": pa.string(),
        "day": pa.int64(),
        "vehicle": pa.string(),
        "scheduled": pa.float64(),
        "depart": pa.float64(),
        "status": pa.string(),
        "route": ROUTE_TYPE,
        "edge_times": pa.list_(pa.float64()),
        "chosen_route": ROUTE_TYPE,
        "best_route": ROUTE_TYPE,
        "travel_time": pa.float64(),
        "time_on_road": pa.float64(),
        "expected_time": pa.float64(),
        "best_time": pa.float64(),
        "regret": pa.float64(),
        "unrecorded_share": pa.float64(),
        "compute_time": pa.float64(),
    }
)
ROUTE_COLUMNS = tuple(field.name for field in SCHEMA if field.type == ROUTE_TYPE)
SCALAR_COLUMNS = tuple(field.name for field in SCHEMA if not pa.types.is_list(field.type))


def build_trip_table(records: Sequence[TripRecord], scores: Sequence[Score | None], network: Network) -> pa.Table:
    """Convert trip records to a table.

    Args:
        records: The trips. One that has not ended gets the status `unfinished`.
        scores: For each record, its score or None.
        network: Provides the edge ids.

    Returns:
        One row for each record, with the columns of `SCHEMA`.
    """
    edge_ids = pa.array(network.edge_ids, pa.string())
    empty = np.empty(0, np.int64)
    end_events = [record.ended for record in records]
    times_on_road = [record.time_on_road for record in records]
    columns = {
        "agent": [record.learner.agent for record in records],
        "pair": [record.trip.pair for record in records],
        "seed": [record.learner.seed for record in records],
        "trip": [record.trip.round for record in records],
        "origin": [network.edge_ids[record.trip.origin] for record in records],
        "destination": [network.edge_ids[record.trip.destination] for record in records],
        "day": [event.day if event else None for event in end_events],
        "vehicle": [event.vehicle if event else None for event in end_events],
        "scheduled": [record.trip.depart for record in records],
        "depart": [event.depart if event else None for event in end_events],
        "status": [event.status if event else "unfinished" for event in end_events],
        "route": _build_list_column([event.route if event else empty for event in end_events], edge_ids),
        "edge_times": _build_list_column([event.edge_times if event else empty for event in end_events]),
        "chosen_route": _build_list_column([record.scored_route for record in records], edge_ids),
        "best_route": _build_list_column([score.best_route if score else None for score in scores], edge_ids),
        "travel_time": [
            time if record.reached_destination else None for time, record in zip(times_on_road, records, strict=True)
        ],
        "time_on_road": times_on_road,
        "expected_time": [score.expected_time if score else None for score in scores],
        "best_time": [score.best_time if score else None for score in scores],
        "regret": [score.expected_time - score.best_time if score else None for score in scores],
        "unrecorded_share": [score.unrecorded_share if score else None for score in scores],
        "compute_time": [event.compute_time if event else None for event in end_events],
    }
    return pa.table(columns, SCHEMA)


def _build_list_column(rows: Sequence[NDArray[Any] | None], edge_ids: pa.Array | None = None) -> pa.ListArray:
    """Convert arrays to a list column: of floats, or of the `edge_ids` that they index. None becomes null."""
    values = np.concatenate([np.empty(0, np.int64), *(row for row in rows if row is not None)])
    lengths = [0 if row is None else len(row) for row in rows]
    return pa.ListArray.from_arrays(
        np.cumsum([0, *lengths], dtype=np.int32),
        values.astype(np.float64) if edge_ids is None else edge_ids.take(values),
        mask=pa.array([row is None for row in rows], pa.bool_()),
    )
