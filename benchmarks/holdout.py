"""Fit the KDE on half of a recording's vehicles and predict the other half's trips. Also measure the fit's cost.

usage: python benchmarks/holdout.py [SCENARIO RECORDING]

The default is LuST's day. A recording that is not in vehicle order has no trips, so each row counts as one.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cosim
from common import DATA_DIRECTORY, measure_command, print_header, print_row
from cosim.scenario.resolve import open_scenario
from cosim.traffic.imputation import compute_base_times
from cosim.traffic.kde import KdeTrafficModel
from cosim.traffic.recording import RecordBatches, read_recording

TIME_STEP = 10  # seconds to which the time of a prediction is rounded
MAX_RARE_COUNT = 20  # an edge with at most this many records represents an unrecorded one
COLD_FIT_SOURCE = """
import sys, time, pathlib, cosim
from cosim.traffic.kde import KdeTrafficModel
network = cosim.Network.load(pathlib.Path(sys.argv[1]))
KdeTrafficModel.open(pathlib.Path(sys.argv[2]), network, bandwidth="cv", unrecorded="estimate")
print(time.process_time())
"""


def _read_columns(network: cosim.Network, recording: Path) -> list[np.ndarray]:
    """Return the edge indices, entry times, travel times and censoring flags of the rows on open edges."""
    columns = [np.concatenate(parts) for parts in zip(*read_recording(recording, network).batches, strict=True)]
    return [column[columns[0] >= 0] for column in columns]


def _fit_rows(network: cosim.Network, columns: list[np.ndarray], mask: np.ndarray, bandwidth: str) -> KdeTrafficModel:
    batch = tuple(column[mask] for column in columns)
    records = RecordBatches(np.bincount(batch[0], minlength=len(network)), [batch])
    return KdeTrafficModel.fit(records, network, bandwidth=bandwidth, unrecorded="estimate")


def _predict_rows(model: KdeTrafficModel, edges: np.ndarray, times: np.ndarray) -> np.ndarray:
    steps = (times % cosim.DAY // TIME_STEP).astype(np.uint16)
    order = np.argsort(steps, kind="stable")
    predictions = np.empty(len(edges))
    for rows in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1):
        predictions[rows] = model.means((int(steps[rows[0]]) + 0.5) * TIME_STEP)[edges[rows]]
    return predictions


def _report_trips(network: cosim.Network, columns: list[np.ndarray]) -> None:
    edges, entered, times, censored = columns
    is_first = np.append(True, (np.abs(entered[1:] - entered[:-1] - times[:-1]) > 0.01) | (edges[1:] == edges[:-1]))
    trips = np.cumsum(is_first) - 1
    is_training = (np.random.default_rng(0).random(trips[-1] + 1) < 0.5)[trips]
    is_test = ~is_training & ~censored
    departures = entered[is_first][trips[is_test]]
    test_trips = np.cumsum(np.diff(trips[is_test], prepend=-1) > 0) - 1
    observed = np.bincount(test_trips, times[is_test])
    half_hours = np.zeros(len(observed), int)
    half_hours[test_trips] = departures % cosim.DAY // 1800
    totals = np.bincount(half_hours, observed)
    title = f"{len(observed):,} held-out trips"
    print_header(title, "Edges evaluated at", "RMSE", "Bias by half hour", "Half hours beyond 2%")
    for bandwidth in ("silverman", "cv"):
        model = _fit_rows(network, columns, is_training, bandwidth)
        for label, query_times in (("entry", entered[is_test]), ("departure", departures)):
            errors = np.bincount(test_trips, _predict_rows(model, edges[is_test], query_times)) - observed
            biases = np.bincount(half_hours, errors)[totals > 0] / totals[totals > 0]
            bias_range = f"{biases.min():+.1%} to {biases.max():+.1%}"
            rmse = np.sqrt(np.mean(errors**2))
            print_row(bandwidth, label, f"{rmse:.1f} s", bias_range, (np.abs(biases) > 0.02).sum())


def _report_unrecorded(network: cosim.Network, columns: list[np.ndarray]) -> None:
    edges, _, times, _ = columns
    counts = np.bincount(edges, minlength=len(network))
    is_hidden = (counts > 0) & (counts <= MAX_RARE_COUNT) & (np.random.default_rng(0).random(len(network)) < 0.5)
    observed = np.bincount(edges, times, len(network))[is_hidden] / counts[is_hidden]
    estimates = {
        "free flow": network.free_flow,
        "with the signal's wait": compute_base_times(network),
        "estimate": _fit_rows(network, columns, ~is_hidden[edges], "cv").means(0.0),
    }
    print_header(f"{is_hidden.sum()} hidden, rarely used edges", "Bias", "Mean absolute error")
    for label, estimate in estimates.items():
        errors = estimate[is_hidden] - observed
        print_row(label, f"{errors.sum() / observed.sum():+.1%}", f"{np.abs(errors).mean():.2f} s")


def _report_costs(scenario: str, network: cosim.Network, recording: Path) -> None:
    pair_count = 4
    cpu_seconds = []
    with tempfile.TemporaryDirectory() as directory:
        network_file = Path(directory, "network.npz")
        network.save(network_file)
        command = (sys.executable, "-c", COLD_FIT_SOURCE, network_file, recording)
        measure_command(*command, env={"COSIM_CACHE": f"{directory}/compile"})
        fit = measure_command(*command, env={"COSIM_CACHE": f"{directory}/cold"})
        for trip_count in (10, 10, 1010):  # the first run fills the cache
            output_directory = tempfile.mkdtemp(dir=directory)
            start_time = time.process_time()
            cosim.run_replay(
                scenario, recording=recording, agents=["ts"], pairs=pair_count, trips=trip_count, out=output_directory
            )
            cpu_seconds.append(time.process_time() - start_time)
    print_header("Cost", "Value")
    print_row("Cold fit", f"{fit.seconds:.1f} s ({float(fit.output):.1f} s of CPU), {fit.megabytes:.0f} MB")
    print_row("A `ts` trip, scored", f"{(cpu_seconds[2] - cpu_seconds[1]) / pair_count:.2f} ms of CPU")


def main() -> None:
    """Print the prediction errors and the costs."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario", nargs="?", default=str(DATA_DIRECTORY / "lust" / "restored.sumocfg"))
    parser.add_argument("recording", nargs="?", type=Path, default=DATA_DIRECTORY / "lust" / "day.parquet")
    arguments = parser.parse_args()
    network = open_scenario(arguments.scenario).read_network()
    columns = _read_columns(network, arguments.recording)
    _report_trips(network, columns)
    _report_unrecorded(network, columns)
    _report_costs(arguments.scenario, network, arguments.recording)


if __name__ == "__main__":
    main()
