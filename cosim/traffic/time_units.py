"""Plausibility checks that a recording's numbers are seconds."""

from pathlib import Path

import numpy as np

from cosim.errors import UserError
from cosim.io.arrays import Floats, Ints
from cosim.io.clock import DAY
from cosim.network.graph import Network

UNITS = {"milliseconds": 1e-3, "minutes": 60.0, "hours": 3600.0, "days": DAY}  # seconds per unit
EPOCH_SECONDS = (6e8, 4.2e9)  # about 1989 to 2103
SERIAL_DATES = (30_000, 60_000)  # a spreadsheet's day numbers, 1982 to 2064
MIN_ROWS = 10  # for the statistical checks
MAX_LANE_FLOW = 1.0  # vehicles per second; a lane's capacity is about 0.6


def check_travel_times(edges: Ints, travel_times: Floats, network: Network, path: Path) -> None:
    """Raise `UserError` if the travel times are orders of magnitude from the free-flow times.

    Args:
        edges: The edge indices of a sample of uncensored records.
        travel_times: Their travel times.
        network: The network.
        path: The file, for error messages.
    """
    free_flow = network.free_flow[edges]
    measurable = free_flow >= 1  # a simulation step rounds shorter times to 0
    if not measurable.any():
        return
    ratios = travel_times[measurable] / free_flow[measurable]
    median = np.median(ratios)
    if median < 0.08 or np.quantile(ratios, 0.1) > 300:
        unit = "milliseconds" if median > 1 else "minutes, hours or days"
        raise UserError(
            f"{path}: travel_time is typically {median:.3g} times the free-flow time, which suggests {unit}. "
            "Convert it to seconds."
        )


def check_entry_times(
    edges: Ints, entered: Floats, travel_times: Floats, limits: tuple[float, float], network: Network, path: Path
) -> None:
    """Raise `UserError` if `entered` cannot be seconds since the first midnight.

    Args:
        edges: The edge indices of a sample of consecutive records.
        entered: Their entry times.
        travel_times: Their travel times, in seconds.
        limits: The minimum and maximum of `entered` in the whole file.
        network: The network.
        path: The file, for error messages.
    """
    reason = _diagnose_magnitude(entered, *limits)
    if not reason:
        unit = _infer_unit(edges, entered, travel_times, network)
        if unit == "seconds":
            return
        if unit:
            reason = f"the travel times between consecutive rows show that it is in {unit}"
        else:
            reason = _diagnose_range(entered, *limits) or _diagnose_flow(edges, entered, network)
    if reason:
        raise UserError(
            f"{path}: entered runs from {limits[0]:.12g} to {limits[1]:.12g}, and {reason}. "
            "Give seconds since the first midnight, HH:MM[:SS] or ISO date-times."
        )


def _diagnose_magnitude(entered: Floats, first: float, last: float) -> str | None:
    if last > EPOCH_SECONDS[1]:
        return "looks like epoch milliseconds, a finer unit, or the digits of a date"
    if first >= EPOCH_SECONDS[0]:
        return None
    whole_thousands = not (entered % 1000).any() and len(np.unique(entered)) >= MIN_ROWS
    if first > 31 * DAY or last > 3660 * DAY or (last > 2 * DAY and whole_thousands):
        return "looks like milliseconds, or does not count from the first midnight"
    return None


def _infer_unit(edges: Ints, entered: Floats, travel_times: Floats, network: Network) -> str | None:
    """Where consecutive rows follow a vehicle, `entered` advances by `travel_time`, which gives its unit."""
    turn_keys = network.turns.astype(np.int64) @ [len(network), 1]
    connected = np.isin(edges[:-1] * len(network) + edges[1:], turn_keys) & (travel_times[:-1] > 0)
    ratios = np.diff(entered)[connected] / travel_times[:-1][connected]
    for unit, seconds in ({"seconds": 1.0} | UNITS).items():
        match_count = np.count_nonzero(np.abs(ratios * seconds - 1) < 0.02)
        if match_count >= max(len(ratios) / 2, 1 if unit == "seconds" else MIN_ROWS):
            return unit
    return None


def _diagnose_range(entered: Floats, first: float, last: float) -> str | None:
    distinct_count = len(np.unique(entered))
    fractional = bool((entered % 1).any())
    if fractional and distinct_count > 1 and last - first < 1:
        return "spans less than a second, like day fractions or a spreadsheet's serial dates"
    finer_than_milliseconds = not np.allclose(entered, entered.round(3), rtol=0, atol=1e-7)
    serial = SERIAL_DATES[0] < first and last < SERIAL_DATES[1]
    if serial and last - first <= 31 and (finer_than_milliseconds or distinct_count >= MIN_ROWS):
        return "looks like a spreadsheet's serial dates"
    if len(entered) >= MIN_ROWS and first <= 2 and (np.diff(entered) == 1).all():
        return "looks like a row number"
    if last <= 24 and distinct_count > 1 and (finer_than_milliseconds or len(entered) >= 2 * MIN_ROWS):
        return "looks like hours, days or a vehicle count"
    if last <= 120 and not fractional and distinct_count >= MIN_ROWS and len(entered) >= 10 * MIN_ROWS:
        return "looks like minutes or a vehicle count"
    return None


def _diagnose_flow(edges: Ints, entered: Floats, network: Network) -> str | None:
    """Detect more vehicles than an edge's lanes can carry. Times rounded to 5 s or more are intervals, and pass."""
    distinct = np.unique(entered)
    if len(distinct) < 3 or np.diff(distinct).min() >= 5:
        return None
    capacity = MAX_LANE_FLOW * np.maximum(network.attributes[:, Network.feature_names.index("lanes")], 1)
    flows = np.bincount(edges, minlength=len(network)) / (np.ptp(entered) + 1)
    edge = int(np.argmax(flows / capacity))
    if flows[edge] > capacity[edge] and np.count_nonzero(edges == edge) >= MIN_ROWS:
        return (
            f"as seconds it would put {flows[edge]:.3g} vehicles a second on edge {network.edge_ids[edge]!r}, "
            "so it looks like minutes, hours, days or a vehicle count"
        )
    return None
