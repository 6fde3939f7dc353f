"""Measure a study's speedup from a second worker, and the cost of the report of a million trips.

usage: python benchmarks/study.py [workers|report ...] [--scale 0.05]
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import cosim
from common import (
    COSIM_COMMAND,
    LUXEMBOURG_CONFIG,
    LUXEMBOURG_DAY,
    LUXEMBOURG_PAIRS,
    measure_command,
    print_header,
    print_row,
)

SHARED_KEYS = f"""
scenario = '{LUXEMBOURG_CONFIG}'
recording = '{LUXEMBOURG_DAY}'
pairs = '{LUXEMBOURG_PAIRS}'
"""
REPORT_SEED_COUNT = 25
CLOSE_STUDY_SOURCE = """
import sys, pathlib
from cosim.report.writer import write_report
from cosim.storage.directory import OutputDirectory
directory = pathlib.Path(sys.argv[1])
OutputDirectory(directory).join_parts()
write_report(directory)
"""


def _measure_workers(directory: Path, scale: float) -> None:
    """Measure whole commands, including the start of the workers and the report."""
    study_file = directory / "workers.toml"
    study_file.write_text(f'{SHARED_KEYS}agents = ["teucb-xgb", "pooled", "ts"]\ntrips = {round(1000 * scale)}')
    command = (*COSIM_COMMAND, "study", study_file)
    measure_command(*command, "--trips", 2, "--jobs", 1, "--out", directory / "warmup")
    serial = measure_command(*command, "--seeds", 3, "--jobs", 1, "--out", directory / "serial")
    parallel = measure_command(*command, "--seeds", 3, "--jobs", 2, "--out", directory / "parallel")
    columns = ["agent", "travel_time", "regret", "compute_time"]
    serial_trips = cosim.load(directory / "serial", columns)
    parallel_trips = cosim.load(directory / "parallel", columns)
    # The slowdown from using both cores at once, which cosim cannot affect.
    compute_ratio = parallel_trips.pop("compute_time").sum() / serial_trips.pop("compute_time").sum()
    assert serial_trips.equals(parallel_trips)
    print_header("Trips", "`--jobs 1`", "`--jobs 2`", "Ratio", "Agents' compute time, relative to one worker's")
    print_row(
        f"{len(serial_trips):,}",
        f"{serial.seconds:.1f} s",
        f"{parallel.seconds:.1f} s",
        f"{serial.seconds / parallel.seconds:.2f}",
        f"{compute_ratio:.2f}",
    )


def _measure_report(directory: Path, scale: float) -> None:
    """Measure 20 agents, 8 pairs, 25 seeds and 250 trips. Driving is not measured, so all seeds are copies of one."""
    study_file = directory / "report.toml"
    output_directory = directory / "report"
    nu_values = [round(0.1 * index, 1) for index in range(1, 21)]
    study_file.write_text(f'{SHARED_KEYS}agents = [{{ agent = "ts", nu = {nu_values} }}]\ntrips = {round(250 * scale)}')
    measure_command(*COSIM_COMMAND, "study", study_file, "--jobs", 1, "--out", output_directory)
    for path in list((output_directory / "parts").glob("*.parquet")):
        part = pq.read_table(path)
        for seed in range(1, REPORT_SEED_COUNT):
            copy = part.set_column(part.schema.get_field_index("seed"), "seed", pa.array(np.full(len(part), seed)))
            pq.write_table(copy, path.with_stem(f"{path.stem}-{seed}"), compression="zstd")
    (output_directory / "trips.parquet").unlink()
    closing = measure_command(sys.executable, "-c", CLOSE_STUDY_SOURCE, output_directory)
    shutil.rmtree(output_directory / "parts")
    reporting = measure_command(*COSIM_COMMAND, "report", output_directory)
    agents = cosim.load(output_directory, ["agent"])["agent"]
    page_megabytes = (output_directory / "report.html").stat().st_size / 1e6
    print_header(f"{len(agents):,} trips of {agents.nunique()} agents", "Time", "Peak memory", "report.html")
    for label, cost in [
        ("Closing the study: the table and the page", closing),
        ("`cosim report`, with PDF", reporting),
    ]:
        print_row(label, f"{cost.seconds:.1f} s", f"{cost.megabytes:,.0f} MB", f"{page_megabytes:.1f} MB")


def main() -> None:
    """Run the parts that the command line selects, or both."""
    parts = {"workers": _measure_workers, "report": _measure_report}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the number of trips")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name in arguments.parts or parts:
            parts[name](Path(directory), arguments.scale)


if __name__ == "__main__":
    main()
