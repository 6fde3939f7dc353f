"""From SUMO's vehroute output to the rows of a recording."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from cosim.errors import UserError
from cosim.io import xml
from cosim.io.arrays import Floats
from cosim.sumo.traffic_log import CAR_CLASSES, TrafficLog
from cosim.sumo.trajectory import Span, Trajectory
from cosim.traffic.recording import SCHEMA
lazy from cosim.sumo.simulation import Simulation, Spans

BATCH_ROWS = 250_000
TOLERANCE = 1e-6  # seconds
CALIBRATOR_VEHICLE_ID = re.compile(r".+\.\d+\.\d+")  # CALIBRATOR.INTERVAL.NUMBER

# The count "vehicles" is the sum of "vehicles used" and these.
VEHICLE_REASONS = ("other vehicle classes", "not aligned", "never inserted", "missing from the output")
# The count "edges driven", of the vehicles used, is the sum of "records" and these.
EDGE_REASONS = (
    "first and last edges",
    "teleports",
    "possible teleports",
    "planned stops",
    "other lane permissions",
    "warm-up",
    "probes",
)


class _RowBuffer:
    """Rows by column, so that most vehicles need no Python statement for each edge."""

    def __init__(self) -> None:
        self.edges: list[str] = []
        self.next_edges: list[str] = []
        self.entry_times: list[float] = []
        self.exit_times: list[float] = []
        self.censored_rows: list[int] = []

    def add_rows(self, trajectory: Trajectory, start: int, stop: int) -> None:
        self.edges += trajectory.edges[start:stop]
        self.next_edges += trajectory.edges[start + 1 : stop + 1]
        self.entry_times += trajectory.exit_times[start - 1 : stop - 1]
        self.exit_times += trajectory.exit_times[start:stop]

    def censor_last_row(self, time: float) -> None:
        self.exit_times[-1] = time
        self.censored_rows.append(len(self.edges) - 1)


@dataclass
class VehrouteReader:
    """A streaming reader that records or counts every vehicle and every edge driven."""

    path: Path
    teleports: Spans | None = None  # the file does not mark them; None if unknown
    begin: float = 0.0  # edges entered earlier belong to the warm-up
    probe_prefix: str | None = None  # probes' records count only on edges that no other vehicle drove
    vclass: str = "passenger"
    end_time: float | None = None  # of the simulation; if None, the latest time in the file
    teleport_timeout: float = math.inf  # a longer wait may have ended in a teleport that `teleports` lacks
    traffic_log: TrafficLog | None = None  # of a simulation that cosim ran; the next two fields are for other files
    header: Mapping[str, str] = field(default_factory=dict)  # SUMO's options
    vclasses: Mapping[str, str] = field(default_factory=dict)  # by type id
    counts: Counter[str] = field(default_factory=Counter, init=False)
    cut_off: bool = field(default=False, init=False)
    lost_vehicle_count: int = field(default=0, init=False)  # departed with a vehroute device, but not in the file
    skipped_vclasses: set[str] = field(default_factory=set, init=False)
    entry_seconds: Floats = field(default_factory=lambda: np.empty(0), init=False)  # the records', distinct and whole

    def __post_init__(self) -> None:
        self._type_ids: set[str] = set()
        self._differing_edges: dict[str, frozenset[str]] = {self.vclass: frozenset()}
        self._first_arrival = math.inf
        self._latest_time = 0.0
        self._matched_ids: set[str] = set()  # of the departures in `traffic_log`

    @classmethod
    def from_simulation(
        cls, path: Path, simulation: Simulation, vclass: str, begin: float, probe_prefix: str | None = None
    ) -> Self:
        """Create the reader for the output of a simulation that cosim ran.

        Args:
            path: The vehroute file, which SUMO has closed.
            simulation: The simulation, created with `track_vehicles`.
            vclass: The probe's vehicle class.
            begin: The end of the warm-up.
            probe_prefix: The prefix of the probes' ids.

        Returns:
            The reader.
        """
        assert simulation.traffic_log, "the simulation needs track_vehicles"
        return cls(
            path,
            simulation.teleports,
            begin,
            probe_prefix,
            vclass,
            end_time=simulation.now,
            teleport_timeout=simulation.unreported_teleport_timeout,
            traffic_log=simulation.traffic_log,
        )

    def read_batches(self) -> Iterator[pa.Table]:
        """Read the file once, and fill `counts`.

        Returns:
            Tables with the recording's schema.
        """
        rows = _RowBuffer()
        probe_rows = _RowBuffer()
        driven_edges: set[str] = set()
        for trajectory in self._read_trajectories():
            is_probe = self.probe_prefix and trajectory.vehicle_id.startswith(self.probe_prefix)
            self._add_vehicle(trajectory, probe_rows if is_probe else rows)
            if len(rows.edges) >= BATCH_ROWS:
                yield self._build_table(rows, driven_edges)
                rows = _RowBuffer()
        yield self._build_table(rows, driven_edges)
        if probe_rows.edges:
            yield self._build_table(probe_rows, driven_edges, are_probes=True)
        if self.traffic_log:
            departures = self.traffic_log.departures
            missing_ids = departures.keys() - self._matched_ids
            self.count_vehicles("missing from the output", len(missing_ids))
            self.lost_vehicle_count = sum(departures[vehicle_id].has_vehroute_device for vehicle_id in missing_ids)

    def count_vehicles(self, outcome: str, count: int = 1) -> None:
        """Add vehicles to `counts`.

        Args:
            outcome: "vehicles used" or a member of `VEHICLE_REASONS`.
            count: How many.
        """
        self.counts["vehicles"] += count
        self.counts[outcome] += count

    def _build_table(self, rows: _RowBuffer, driven_edges: set[str], are_probes: bool = False) -> pa.Table:
        entered = np.array(rows.entry_times, np.float64)
        exited = np.array(rows.exit_times, np.float64)
        censored = np.zeros(len(entered), bool)
        censored[rows.censored_rows] = True
        # An edge that jammed in the warm-up may have no later entry. A vehicle entering at `begin` would wait too.
        entered[censored & (entered < self.begin) & (self.begin < exited)] = self.begin
        keep = entered >= self.begin
        self.counts["warm-up"] += int((~keep).sum())
        if are_probes:
            redundant = keep & np.array([edge in driven_edges for edge in rows.edges])
            self.counts["probes"] += int(redundant.sum())
            keep &= ~redundant
        columns = [rows.edges, entered, (exited - entered).round(3), rows.next_edges, censored]
        table = pa.table(columns, schema=SCHEMA).filter(keep)
        if self.probe_prefix:
            driven_edges.update(table["edge"].unique().to_pylist())
        self.counts["records"] += len(table)
        self.counts["censored records"] += int(censored[keep].sum())
        self.entry_seconds = np.union1d(self.entry_seconds, entered[keep].round())
        return table

    def _read_trajectories(self) -> Iterator[Trajectory]:
        """Yield unfinished vehicles last, when the latest time in the file is known."""
        unfinished = []
        try:
            for element in xml.iterate_elements(self.path, "vehicle", "person", "container"):
                if element.tag != "vehicle":
                    continue
                try:
                    trajectory = Trajectory.parse(element)
                except ValueError, AttributeError, TypeError, IndexError:
                    message = f"{self.path}, line {element.sourceline}: this is not vehroute output from SUMO."
                    raise UserError(message) from None
                self._latest_time = max(self._latest_time, trajectory.depart, *trajectory.exit_times[-1:])
                if trajectory.arrival is None and not trajectory.is_complete:
                    unfinished.append(trajectory)
                else:
                    self._first_arrival = min(self._first_arrival, trajectory.arrival or math.inf)
                    yield trajectory
        except xml.XmlParseError as error:
            if not error.is_truncated:
                raise
            self.cut_off = True
        yield from unfinished

    def _add_vehicle(self, trajectory: Trajectory, rows: _RowBuffer) -> None:
        if self.traffic_log:
            departure = self.traffic_log.departures.get(trajectory.vehicle_id)
            if departure is None:
                self.count_vehicles("not aligned")
                return
            self._matched_ids.add(trajectory.vehicle_id)
            vclass = departure.vclass
            first_index = trajectory.find_first_index(departure)
        else:
            vclass = self._look_up_vclass(trajectory.type_id)
            first_index = self._infer_first_index(trajectory)
        if vclass not in self._differing_edges and self.traffic_log and {vclass, self.vclass} <= CAR_CLASSES:
            self._differing_edges[vclass] = self.traffic_log.find_differing_edges(vclass, self.vclass)
        if vclass not in self._differing_edges:
            self.skipped_vclasses.add(vclass)
            self.count_vehicles("other vehicle classes")
        elif first_index is None or not trajectory.align(first_index, self.end_time or self._latest_time):
            self.count_vehicles("not aligned")
        else:
            self.count_vehicles("vehicles used")
            self._add_rows(trajectory, rows, self._differing_edges[vclass])

    def _look_up_vclass(self, type_id: str) -> str:
        """A type without a definition is taken for the probe's only if the file has no other type."""
        if type_id not in self._type_ids:
            self._type_ids.add(type_id)
            undefined = self._type_ids - self.vclasses.keys()
            if undefined and len(self._type_ids) > 1:
                raise UserError(
                    f"{self.path} mixes vehicle types, and the class of {min(undefined)!r} is unknown, so cars cannot "
                    "be told from other vehicles. Name the scenario too: `cosim record SCENARIO --vehroutes FILE`."
                )
        return self.vclasses.get(type_id, self.vclass)

    def _infer_first_index(self, trajectory: Trajectory) -> int | None:
        """With exit times missing, the file alone does not tell a late start from an early end."""
        if trajectory.is_complete:
            return trajectory.depart_index
        has_additionals = "additional-files" in self.header or not self.header
        maybe_calibrated = has_additionals and CALIBRATOR_VEHICLE_ID.fullmatch(trajectory.vehicle_id)
        has_state = "load-state" in self.header or not self.header
        maybe_from_state = has_state and trajectory.depart < self._first_arrival
        maybe_replaced = has_additionals and self.header.get("vehroute-output.last-route") == "true"
        return None if maybe_calibrated or maybe_from_state or maybe_replaced else trajectory.depart_index

    def _add_rows(self, trajectory: Trajectory, rows: _RowBuffer, excluded_edges: frozenset[str]) -> None:
        times = trajectory.exit_times
        stop = max(min(len(times), len(trajectory.edges) - 1), 1)  # rows 1 to stop - 1 are whole edges
        self.counts["edges driven"] += len(times)
        self.counts["first and last edges"] += len(times) - (stop - 1)
        teleports = self.teleports.get(trajectory.vehicle_id, []) if self.teleports else []
        suspected = self._find_possible_teleport(trajectory)
        if not (teleports or suspected or trajectory.stops or excluded_edges or trajectory.truncated):
            rows.add_rows(trajectory, 1, stop)
            return
        for index in range(1, stop):
            entered = times[index - 1]
            teleport_starts = [start for start, _ in teleports + suspected if entered < start <= times[index]]
            exited = min(teleport_starts, default=times[index])
            if any(start <= entered <= end for start, end in teleports):
                self.counts["teleports"] += 1
            elif any(start <= entered for start, _ in suspected):
                self.counts["possible teleports"] += 1
            elif any(entered <= end and start - TOLERANCE <= exited for start, end in trajectory.stops):
                self.counts["planned stops"] += 1
            elif trajectory.edges[index] in excluded_edges:
                self.counts["other lane permissions"] += 1
            else:
                rows.add_rows(trajectory, index, index + 1)
                if teleport_starts or (trajectory.truncated and index == len(times) - 1):
                    rows.censor_last_row(exited)

    def _find_possible_teleport(self, trajectory: Trajectory) -> list[Span]:
        """Return the time after the first wait that is long enough: a teleport can cross any number of edges."""
        if trajectory.exit_times[-1] - trajectory.depart > self.teleport_timeout:
            for entered, exited in pairwise([trajectory.depart, *trajectory.exit_times]):
                if exited - entered > self.teleport_timeout:
                    stopped = sum(max(min(end, exited) - max(start, entered), 0) for start, end in trajectory.stops)
                    if exited - entered - stopped > self.teleport_timeout:
                        return [(exited, math.inf)]
        return []
