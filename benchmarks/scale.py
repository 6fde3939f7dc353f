"""Measure every command, function and agent on a grid of Luxembourg's size, and on one ten times as large."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import cosim
from common import COSIM_COMMAND, Measurement, format_options, measure_command, print_header, print_row
from cosim.hosting.spec import get_registry
from cosim.sumo import binaries

# Junctions per side, for 5,624 and 57,120 edges.
SMALL_GRID_SIZE = 38
LARGE_GRID_SIZE = 120
AGENTS = sorted(get_registry().keys() - {"sumo-router"})
TRIP_COUNT = 100


def _write_scenario(network_file: Path, network: cosim.Network, rng: np.random.Generator) -> Path:
    """Write a config with one vehicle per ten edges, each on a random walk, and return its path."""
    turn_offsets = network.turns[:, 0].searchsorted(np.arange(len(network) + 1))
    vehicles = []
    for index, depart in enumerate(np.linspace(0, 600, len(network) // 10).round()):
        route = [rng.integers(len(network))]
        for _ in range(20):
            turn_index = rng.integers(turn_offsets[route[-1]], turn_offsets[route[-1] + 1])
            route.append(network.turns[turn_index, 1])
        edge_ids = " ".join(network.edge_ids[edge] for edge in route)
        vehicles.append(f'<vehicle id="{index}" depart="{depart}"><route edges="{edge_ids}"/></vehicle>')
    network_file.with_name("cars.xml").write_text(f"<routes>{''.join(vehicles)}</routes>")
    config = network_file.with_name("grid.sumocfg")
    config.write_text(
        f'<configuration><net-file value="{network_file}"/><route-files value="cars.xml"/></configuration>'
    )
    return config


def _write_recording(path: Path, network: cosim.Network, rng: np.random.Generator) -> None:
    """Write a random recording with 100 records per edge."""
    edges = rng.integers(len(network), size=100 * len(network))
    columns = {
        "edge": pd.Categorical.from_codes(edges, network.edge_ids),
        "entered": rng.uniform(0, cosim.DAY, len(edges)),
        "travel_time": rng.gamma(5, 2 + edges % 3),
    }
    pd.DataFrame(columns).to_parquet(path)


def _measure_tasks(grid_size: int, directory: Path) -> Iterator[tuple[str, Measurement]]:
    """Generate a grid, and yield the label and the measurement of each task on it."""
    network_file = directory / "grid.net.xml"
    recording = directory / "day.parquet"
    csv_recording = directory / "day.csv"
    vehroutes = directory / "vehroutes.xml"
    study_file = directory / "study.toml"
    study_directory = directory / "study"
    environment = {"COSIM_CACHE": str(directory / "cache")}
    grid_options = ["--grid", "--grid.number", str(grid_size), "--no-internal-links"]
    binaries.run_program("netgenerate", [*grid_options, "-o", network_file])
    network = cosim.Network.read(network_file)
    rng = np.random.default_rng(0)
    config = _write_scenario(network_file, network, rng)
    _write_recording(recording, network, rng)
    pd.read_parquet(recording).to_csv(csv_recording, index=False)
    study_file.write_text(f"scenario = '{network_file}'\nrecording = '{recording}'\ntrips = {TRIP_COUNT}")
    preamble = [
        "import cosim",
        f"network_file = {str(network_file)!r}",
        f"recording = {str(recording)!r}",
        f"study = {str(study_directory)!r}",
    ]

    def measure_python(*lines: str) -> Measurement:
        return measure_command(sys.executable, "-c", "\n".join([*preamble, *lines]), env=environment)

    def measure_cli(*arguments: object) -> Measurement:
        return measure_command(*COSIM_COMMAND, *arguments, env=environment)

    def measure_replay(agent: str, trip_count: int, recording: Path = recording) -> Measurement:
        options = {"recording": recording, "agent": agent, "trips": trip_count, "pairs": 1}
        return measure_cli("replay", network_file, *format_options(options), "--out", tempfile.mkdtemp(dir=directory))

    yield "`Network.read`, first time", measure_python("cosim.Network.read(network_file)")
    yield "`cosim replay`, fitting 100 records an edge", measure_replay("free-flow", 1)
    yield "The same from CSV", measure_replay("free-flow", 1, csv_recording)
    sumo_options = ("--", "--vehroute-output", vehroutes)
    yield "`cosim record`", measure_cli("record", config, "--out", directory / "simulated.parquet", *sumo_options)
    converted = directory / "converted.parquet"
    yield "`cosim record --vehroutes`", measure_cli("record", "--vehroutes", vehroutes, "--out", converted)
    yield "`cosim live`, 20 trips", measure_cli("live", config, "--trips", 5, "--out", directory / "live")
    study_options = ("--jobs", 1, "--out", study_directory)
    yield f"`cosim study`, {4 * TRIP_COUNT} trips", measure_cli("study", study_file, *study_options)
    yield "`cosim report`", measure_cli("report", study_directory)
    yield "`load` and `plot_regret`", measure_python("cosim.plot_regret(cosim.load(study))")
    yield "`load_world(...).means`", measure_python("cosim.load_world(study).means(0)")
    yield "`check_agent` on the network", measure_python("cosim.check_agent('ts', cosim.Network.read(network_file))")
    episode = [
        "env = cosim.ReplayEnv(network_file, recording=recording)",
        "env.reset()",
        f"for _ in range({TRIP_COUNT}): env.step(env.network.free_flow)",
    ]
    yield f"`ReplayEnv`, {TRIP_COUNT} steps", measure_python(*episode)
    for agent in AGENTS:
        yield f"{TRIP_COUNT} trips of `{agent}`", measure_replay(agent, TRIP_COUNT)


def main() -> None:
    """Print the cost of each task on both grids, and the startup time of the command."""
    print_header("Whole process", "5,624 edges", "57,120 edges", "Ratio of time", "Ratio of memory")
    with tempfile.TemporaryDirectory() as small_directory, tempfile.TemporaryDirectory() as large_directory:
        small_tasks = _measure_tasks(SMALL_GRID_SIZE, Path(small_directory))
        large_tasks = _measure_tasks(LARGE_GRID_SIZE, Path(large_directory))
        for (label, small), (_, large) in zip(small_tasks, large_tasks, strict=True):
            costs = [f"{measurement.seconds:.1f} s, {measurement.megabytes:.0f} MB" for measurement in (small, large)]
            print_row(label, *costs, f"{large.seconds / small.seconds:.1f}", f"{large.megabytes / small.megabytes:.1f}")
    print_header("Command", "Median of five")
    for argument in ("--help", "agents"):
        seconds = np.median([measure_command(*COSIM_COMMAND, argument).seconds for _ in range(5)])
        print_row(f"`cosim {argument}`", f"{seconds:.2f} s")


if __name__ == "__main__":
    main()
