"""What jobs measure about their simulations, beside the trips."""

from collections.abc import Sequence
from typing import Any

import pydantic


class JobMeasurements(pydantic.BaseModel, frozen=True):
    """The counts are sums over periodic samples of the vehicles on the road."""

    probe_count: int = 0
    vehicle_count: int = 0
    sumo_warnings: tuple[str, ...] = ()  # those about lost vehicles


def merge_measurements(measurements: Sequence[JobMeasurements]) -> dict[str, Any]:
    """Combine the measurements of several jobs.

    Args:
        measurements: One for each job.

    Returns:
        The entries `probe_share` and `sumo_warnings` of the manifest's `measured`, where there is a value.
    """
    measured: dict[str, Any] = {}
    vehicle_count = sum(job.vehicle_count for job in measurements)
    if vehicle_count:
        measured["probe_share"] = sum(job.probe_count for job in measurements) / vehicle_count
    warnings = sorted({warning for job in measurements for warning in job.sumo_warnings})
    if warnings:
        measured["sumo_warnings"] = warnings
    return measured
