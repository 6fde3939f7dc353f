"""The recorder: it simulates a scenario, and writes every vehicle's edge times as a recording."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import pyarrow as pa

from cosim.core.seeds import derive_sumo_seed
from cosim.errors import RunError, UserError
from cosim.io import cache, files, xml
from cosim.io.clock import format_periods, format_time
from cosim.io.interrupts import allow_interrupts, defer_interrupts
from cosim.io.progress import Progress
from cosim.io.snapshot import InputSnapshot
from cosim.sumo import launch, outputs
from cosim.sumo.demand import get_probe_type, read_demand
from cosim.sumo.interval import DRAIN_SECONDS, SimulationInterval
from cosim.sumo.scenario import Scenario
from cosim.sumo.simulation import Simulation
from cosim.sumo.vehroutes import VEHICLE_REASONS, VehrouteReader
from cosim.traffic.recording import write_recording

RECORDER_VERSION = 2  # in the cache key: increase it when the same simulation would give other rows
CACHED_WARMUP = 1800.0  # seconds; the cached recording's rows depend on it, so it belongs to RECORDER_VERSION


@dataclass(frozen=True)
class RecordingResult:
    """A finished recording. It can be used as a path."""

    path: Path
    counts: dict[str, int]  # the vehicles, the records kept, and those omitted by reason
    cut_off: bool  # whether the vehroute file was truncated
    vclass: str
    hours: str  # the periods of the day that it covers

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class RecordingJob:
    """One simulation to record. The fields from `vtype` on are the options of `cosim record`."""

    scenario: Scenario
    output_path: Path
    vtype: str | None
    begin: float | None
    end: float | None
    warmup: float
    seed: int


def record_simulation(job: RecordingJob, progress: Progress) -> RecordingResult:
    """Simulate a snapshot of the scenario's files, and write the recording atomically.

    Args:
        job: The scenario, the interval and the output path. SUMO's own outputs go to a directory beside that path.
        progress: Receives stages and notes.

    Returns:
        The recording's path and counts.
    """
    with TemporaryDirectory(prefix="cosim-") as temporary_name:
        with allow_interrupts():
            vclass = get_probe_type(job.scenario, job.vtype).vclass
            demand = read_demand(job.scenario)
            interval = SimulationInterval.from_scenario(job.scenario, demand, job.begin, job.end, job.warmup)
            metadata = {"network": job.scenario.read_network(vclass).fingerprint}
            snapshot = InputSnapshot.create(Path(temporary_name, "snapshot"), job.scenario.checksums)
            scenario = job.scenario.relocate(snapshot.locate, Path(temporary_name, "scenario"))
        if interval.note:
            progress.show_note(interval.note)
        directory = outputs.create_output_directory(job.output_path)
        try:
            reader = _simulate_interval(scenario, interval, job.seed, vclass, directory, progress)
            progress.start_stage("Reading the vehicles' routes")
            with allow_interrupts():
                return convert_vehroutes(reader, job.output_path, metadata)
        finally:
            outputs.finish_outputs(scenario, directory, progress, deliver=True)


def get_cached_recording(scenario: Scenario, progress: Progress, vtype: str | None = None) -> Path:
    """Get the recording of a whole scenario from the cache, simulating it on first use.

    Args:
        scenario: A scenario that SUMO can run.
        progress: Receives stages and notes, with SUMO's warnings also when the recording is cached.
        vtype: The vehicle type whose class to record; by default, SUMO's default type.

    Returns:
        The recording's path in the cache.
    """
    vclass = get_probe_type(scenario, vtype).vclass
    key = files.compute_digest("recording", RECORDER_VERSION, vclass, scenario.fingerprint)
    is_cached = True

    def build_recording(directory: Path) -> None:
        nonlocal is_cached
        is_cached = False
        job = RecordingJob(scenario, directory / "day.parquet", vtype, None, None, CACHED_WARMUP, seed=0)
        record_simulation(job, progress)

    def load_recording(directory: Path) -> Path:
        if is_cached:
            outputs.report_outputs(directory / "day.sumo", progress)
        return directory / "day.parquet"

    return cache.load_entry("recordings", key, build_recording, load_recording)


def convert_vehroutes(reader: VehrouteReader, output_path: Path, metadata: Mapping[str, object]) -> RecordingResult:
    """Write a vehroute file's edge times as a recording. If there are none, raise `UserError` and write nothing.

    Args:
        reader: The reader of the vehroute file.
        output_path: The recording to write.
        metadata: Stored in the recording, beside the vehicle class and the counts.

    Returns:
        The recording's path and counts.
    """

    def read_batches() -> Iterator[pa.Table]:
        yield from read_verified_batches(reader) if reader.traffic_log else reader.read_batches()
        if not reader.counts["records"]:
            raise UserError(_explain_empty_recording(reader))

    write_recording(output_path, read_batches(), {**metadata, "vclass": reader.vclass, "counts": reader.counts})
    hours = format_periods(reader.entry_seconds)
    return RecordingResult(output_path, dict(reader.counts), reader.cut_off, reader.vclass, hours)


def read_verified_batches(reader: VehrouteReader) -> Iterator[pa.Table]:
    """Read the vehroute file of a simulation that cosim ran, and raise `RunError` at the end if it is incomplete.

    SUMO does not report a failed write. So the file must parse, and hold every vehicle that departed with a vehroute
    device according to SUMO.

    Args:
        reader: A reader from `VehrouteReader.from_simulation`.

    Returns:
        Tables with the recording's schema.
    """
    try:
        yield from reader.read_batches()
    except xml.XmlParseError as error:
        raise _create_output_error(reader, "is not valid XML") from error
    if reader.lost_vehicle_count:
        raise _create_output_error(reader, f"lacks {reader.lost_vehicle_count:,} of the vehicles that departed")
    if reader.cut_off:
        raise _create_output_error(reader, "is truncated")


def _create_output_error(reader: VehrouteReader, problem: str) -> RunError:
    return RunError(
        f"SUMO could not write all of its vehroute output in {reader.path.parent}: the file {problem}, so it was "
        "not used. Is the disk full?"
    )


def _simulate_interval(
    scenario: Scenario, interval: SimulationInterval, seed: int, vclass: str, directory: Path, progress: Progress
) -> VehrouteReader:
    """Run SUMO with its outputs in `directory`, and return the reader of its vehroute file."""
    last_departure = interval.last_background_departure or interval.begin
    stop_time = interval.end or last_departure + DRAIN_SECONDS
    expected_end = interval.end or interval.last_background_departure or stop_time
    progress.start_stage(f"Recording from {format_time(interval.begin)}", expected_end - interval.start)
    sumo_seed = derive_sumo_seed(seed, 0, scenario.options.get("seed"))
    options = launch.build_sumo_options(scenario, directory, interval.start, sumo_seed, vehroutes=True)
    with defer_interrupts(), launch.launch_sumo(options, directory) as sumo, allow_interrupts():
        simulation = Simulation(sumo, progress, track_vehicles=True)
        # SUMO does not expect a calibrator's vehicles before it inserts them.
        while simulation.now < stop_time and (
            simulation.now <= last_departure or sumo.simulation.getMinExpectedNumber()
        ):
            simulation.step()
        assert simulation.traffic_log
        never_inserted_count = simulation.traffic_log.count_never_inserted()
    path = launch.get_vehroute_path(scenario, directory)
    reader = VehrouteReader.from_simulation(path, simulation, vclass, interval.begin)
    reader.count_vehicles("never inserted", never_inserted_count)
    return reader


def _explain_empty_recording(reader: VehrouteReader) -> str:
    counts = reader.counts
    problem = f"None of the {counts['vehicles']:,} vehicles has an edge time to record"
    reasons = ", ".join(f"{reason}: {counts[reason]:,}" for reason in VEHICLE_REASONS if counts[reason])
    if reasons:
        problem += f" ({reasons})"
    if reader.skipped_vclasses and not counts["vehicles used"]:
        vclasses = ", ".join(sorted(reader.skipped_vclasses))
        return f"{problem}. The probe's class is {reader.vclass}, and theirs {vclasses}. Choose a type with `vtype`."
    return (
        f"{problem}. A record requires a route of three edges or more, and in a vehroute file SUMO's option "
        "--vehroute-output.exit-times."
    )
