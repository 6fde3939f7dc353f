"""The data from which `page.js` draws the report's charts and maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cosim.analysis.comparison import RegretCurve
from cosim.analysis.summary import STATUSES
from cosim.network.graph import Network
from cosim.report.line_styles import get_line_style
from cosim.report.provenance import list_traffic_changes
from cosim.report.route_maps import EdgeUsage, PairMap
from cosim.report.world_results import WorldResults
from cosim.storage.manifest import Manifest

MAX_SHAPE_POINTS = 200_000  # in a network with more, each edge is drawn as a straight line
GRID_SIZE = 8000  # coordinate steps across the map
MAJOR_ROAD_QUANTILE = 0.6  # of the speed limit times the number of lanes


def build_page_data(
    manifest: Manifest,
    all_results: Sequence[WorldResults],
    all_maps: Sequence[Sequence[PairMap]],
    network: Network | None,
) -> dict[str, Any]:
    """Build the chart data.

    Args:
        manifest: The manifest of the run or study.
        all_results: The results of each world.
        all_maps: The maps of each world.
        network: The road network, or None if there are no maps.

    Returns:
        JSON-serializable data, in which an agent is its index in the manifest.
    """
    agents = list(manifest.agents)
    styles = [get_line_style(index) for index in range(len(agents))]
    return {
        "agents": [
            {"name": name, "color": style.color, "dashes": style.dashes}
            for name, style in zip(agents, styles, strict=True)
        ],
        "live": manifest.is_live,
        "roads": _encode_roads(network) if network is not None else {"steps": [], "counts": [], "major": []},
        "worlds": [_encode_world(results, maps, agents) for results, maps in zip(all_results, all_maps, strict=True)],
    }


def _encode_world(results: WorldResults, maps: Sequence[PairMap], agents: list[str]) -> dict[str, Any]:
    summary = results.summary
    profile = results.time_of_day
    gaps = _encode_numbers(summary[["gap", "gap_low", "gap_high"]])
    status_counts = summary[list(STATUSES)].to_numpy().tolist()
    rows = []
    for name, gap, counts in zip(summary["agent"], gaps, status_counts, strict=True):
        profile_index = results.comparison.agents.index(name)
        curve = results.curves.get(name)
        rows.append(
            {
                "agent": agents.index(name),
                "gap": gap,
                "curve": _encode_curve(curve) if curve else None,
                "regret": _encode_numbers(profile.regret[profile_index]) if profile else None,
                "travel": _encode_numbers(profile.travel_time[profile_index]) if profile else None,
                "statuses": dict(zip(STATUSES, counts, strict=True)),
                "decision": _encode_numbers(results.decision_times.loc[name], digits=4),
            }
        )
    day = None
    if profile:
        day = {
            "centers": _encode_numbers(profile.bin_centers),
            "width": profile.bin_width,
            "best": _encode_numbers(profile.best_time),
        }
    return {
        "rows": rows,
        "band": results.comparison.band_description,
        "changes": list_traffic_changes(results.manifest),
        "day": day,
        "maps": [_encode_map(pair_map, agents) for pair_map in maps],
    }


def _encode_curve(curve: RegretCurve) -> dict[str, Any]:
    trips, mean, low, high = _encode_numbers(curve)
    return {"trips": trips, "mean": mean, "low": low, "high": high}


def _encode_map(pair_map: PairMap, agents: list[str]) -> dict[str, Any]:
    return {
        "pair": pair_map.pair,
        "seed": pair_map.seed,
        "endpoints": pair_map.endpoints,
        "phases": [(phase.start + 1, phase.stop) for phase in pair_map.phases],
        "driven": {
            agents.index(name): [_encode_usage(usage) for usage in usages] for name, usages in pair_map.usages.items()
        },
        "best": [(round(best.depart), round(best.expected_time), best.route.tolist()) for best in pair_map.best_routes],
    }


def _encode_usage(usage: EdgeUsage) -> tuple[list[int], list[int]]:
    percentages = np.ceil(usage.shares * 100).astype(int)
    return usage.edges.tolist(), percentages.tolist()


def _encode_roads(network: Network) -> dict[str, Any]:
    """Quantize the edges' shapes to a grid whose y axis points down, and delta-encode the points."""
    points = network.shape_points
    starts = network.shape_starts
    if len(points) > MAX_SHAPE_POINTS:
        endpoint_indices = np.stack([starts[:-1], starts[1:] - 1], axis=1).ravel()
        points = points[endpoint_indices]
        starts = 2 * np.arange(len(starts))
    meters_per_step = float(np.ptp(points, axis=0).max() or 1) / GRID_SIZE
    grid_points = np.rint((points - points.min(axis=0)) * (1, -1) / meters_per_step).astype(np.int64)
    importance = network.feature("speed_limit") * network.feature("lanes")
    return {
        "steps": np.diff(grid_points, axis=0, prepend=[[0, 0]]).ravel().tolist(),
        "counts": np.diff(starts).tolist(),
        "major": np.flatnonzero(importance > np.quantile(importance, MAJOR_ROAD_QUANTILE)).tolist(),
        "meters": meters_per_step,
    }


def _encode_numbers(values: ArrayLike, digits: int = 2) -> Any:
    """Round an array and convert it to nested lists, with None for values that are not finite."""
    array = np.asarray(values, np.float64)
    return np.where(np.isfinite(array), array.round(digits).astype(object), np.array(None)).tolist()
