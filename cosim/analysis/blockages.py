"""The blockages that probes met, expressed as closures."""

from collections.abc import Iterable

from cosim.analysis.trip_records import TripRecord
from cosim.network.graph import Network
from cosim.sumo.closures import Closures

BLOCKED_DELAY = 120.0  # seconds beyond free flow, longer than a red phase


def add_blockages(closures: Closures, records: Iterable[TripRecord], network: Network) -> Closures:
    """Add a closure for each edge on which a probe got stuck, from the probe's departure until it left the edge.

    Args:
        closures: The declared closures. They are not modified.
        records: The trips of one simulation.
        network: The network of the probes' vehicle class.

    Returns:
        The declared closures and the blockages.
    """
    combined = dict(closures)
    for record in records:
        for edge, entry_time, duration, censored in record.list_traversals()[1:]:
            if censored and duration > network.free_flow[edge] + BLOCKED_DELAY:
                combined[edge] = sorted([*combined.get(edge, ()), (record.trip.depart, entry_time + duration)])
    return combined
