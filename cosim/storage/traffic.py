"""Loading the traffic model that a stored run was scored against."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cosim.errors import UserError
from cosim.io import files
from cosim.io.snapshot import get_copy_path
from cosim.network.graph import Network
from cosim.storage.manifest import Manifest, read_manifest, read_network
from cosim.traffic.model import TrafficModel
from cosim.traffic.schedule import TrafficSchedule, TrafficSpec
lazy from cosim.storage.directory import INPUT_DIRECTORY
lazy from cosim.storage.evidence import RECORDING_FILE
lazy from cosim.traffic import kde, observed

FORMAT_1_RULES: dict[str, Any] = {"bandwidth": "silverman", "unrecorded": "free-flow"}  # of runs that store none


def load_world(
    folder: str | Path, *, seed: int | None = None, trip: int = 0, day: int = 0, world: str | None = None
) -> TrafficModel:
    """Load the traffic model that a run was scored against.

    Args:
        folder: The output directory of a run or study.
        seed: The seed, by default the run's first. It matters on the testbed and in a live run.
        trip: The trip number. It matters where the traffic changes during a replay.
        day: The day, in a live run of several.
        world: The name of one of a study's worlds.

    Returns:
        The model. Its `means(time)` gives every edge's expected time.
    """
    directory = Path(folder).expanduser()
    manifest = read_manifest(directory).select_world(world)
    network = read_network(directory)
    if seed is None:
        seed = manifest.settings.get("seed", 0)
    schedule = load_traffic_schedule(directory, manifest, network)
    if schedule:
        return schedule.get_model(seed, trip)
    return _load_simulation_traffic(directory, manifest, network, seed, day)


def load_traffic_schedule(directory: Path, manifest: Manifest, network: Network) -> TrafficSchedule | None:
    """Rebuild a stored run's traffic from the recordings in its directory, or else from their unchanged originals.

    Args:
        directory: The output directory of a run or study.
        manifest: Its manifest, with one world selected.
        network: Its network.

    Returns:
        The schedule, or None if each simulation was scored against its own traffic.
    """
    if manifest.world is None:
        return None
    spec = TrafficSpec(**FORMAT_1_RULES | manifest.world)
    return open_traffic_schedule(spec, network, lambda recording: _locate_recording(directory, manifest, recording))


def open_traffic_schedule(spec: TrafficSpec, network: Network, locate: Callable[[Path], Path]) -> TrafficSchedule:
    """Build a traffic schedule from copies of its recordings.

    Args:
        spec: The traffic, with the recordings' original paths.
        network: The network of the probes' vehicle class.
        locate: Gives the copy of a recording.

    Returns:
        The schedule.
    """
    paths = {"recording": spec.recording, "switch_to": spec.switch_to}
    copies = {name: locate(path) for name, path in paths.items() if path}
    return TrafficSchedule(spec.model_copy(update=copies), network)


def _locate_recording(directory: Path, manifest: Manifest, recording: Path) -> Path:
    checksum = manifest.inputs[str(recording)]
    copy = get_copy_path(directory / INPUT_DIRECTORY, recording, checksum)
    for path in (copy, recording):
        if path.is_file() and files.compute_checksum(path) == checksum:
            return path
    if copy.is_file():
        raise UserError(f"{copy} has changed since the run. Restore it from a copy.")
    problem = "has changed since" if recording.is_file() else "does not exist"
    if not recording.is_absolute():
        problem += f" (relative to {Path.cwd()})"
    raise UserError(
        f"The run in {directory} holds no copy of its recording, and {recording} {problem}. "
        f"Put the original (SHA-256 {checksum}) at that path, or at {copy}."
    )


def _load_simulation_traffic(
    directory: Path, manifest: Manifest, network: Network, seed: int, day: int
) -> TrafficModel:
    pattern = f"{manifest.simulations}/seed{seed}-day{day}"
    simulations = [
        path
        for path in (*directory.glob(pattern), *directory.glob(f"{pattern}-agent*"))
        if (path / observed.FILE_NAME).is_file() or (path / RECORDING_FILE).is_file()
    ]
    if len(simulations) != 1:
        raise UserError(f"{directory} was not scored against one world for seed {seed} and day {day}.")
    if (simulations[0] / observed.FILE_NAME).is_file():
        return observed.ObservedTrafficModel.load(simulations[0] / observed.FILE_NAME)
    if manifest.format > 1:
        raise UserError(f"The run was stopped before it had scored its trips. Run `cosim report {directory}` first.")
    rules = {name: manifest.settings.get(name, default) for name, default in FORMAT_1_RULES.items()}
    return kde.KdeTrafficModel.open(simulations[0] / RECORDING_FILE, network, **rules)
