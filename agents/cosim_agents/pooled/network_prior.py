"""The initial delay estimates and the regression features that `pooled` derives from the map."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

import cosim
from cosim_agents.learner import Floats
from cosim_agents.pooled.flows import estimate_turn_flows

PRIOR_VERSION = 2  # of the estimates and features; a checkpoint with another version relearns its regression

FLOOR_FRACTION = 0.7  # of the free-flow time: the time of a speeding driver
CRUISING_FRACTION = 1.12  # of the free-flow time: the time of a typical driver
MAX_CROSSING_TIME = 10.0  # seconds in a junction; a wider gap between two edges is an error in the geometry
TURN_DELAY = 0.065  # seconds for each radian of a turn and each m/s of the speed limit
START_DELAY = 1.2  # seconds to accelerate from a signal
YIELD_DELAY_RANGE = (0.6, 6.2)  # seconds at an empty junction and at the busiest one
SPILLBACK_FRACTION = 0.1  # of a signal's wait that upstream edges incur, for each unit of its load
SPILLBACK_EDGE_COUNT = 6  # the maximum number of upstream edges in a queue
QUEUE_DECAY_LENGTH = 100.0  # meters
PLATOON_DECAY_LENGTH = 50.0  # meters, over which two consecutive signals act as one
MAX_STRAIGHT_ANGLE = 0.6  # radians
LIGHT_FLOW = 1 / 300  # the fraction of all routes that use a lightly loaded edge


@dataclass(frozen=True)
class NetworkPrior:
    """A value or a row for each edge. These are initial estimates, which the model corrects from its observations."""

    free_flow: Floats
    log_delay: Floats  # the logarithm of the estimated seconds above FLOOR_FRACTION * free_flow
    signal_fraction: Floats  # the part of that delay that is spent at a signal
    exposure: Floats  # the possible delay from other traffic, relative to that delay
    features: Floats  # a column of ones, then standardized features
    adjacency: sparse.csr_array  # 1 for each turn between two edges, in either direction

    @property
    def times(self) -> Floats:
        """The estimated travel time of each edge, in seconds."""
        return FLOOR_FRACTION * self.free_flow + np.exp(self.log_delay)


@lru_cache(maxsize=4)
def compute_network_prior(network: cosim.Network) -> NetworkPrior:
    """Estimate each edge's delay and features. An edge's time includes the junction at its start.

    Args:
        network: The road network.

    Returns:
        The prior. It is cached, so it must not be modified.
    """
    free_flow = network.free_flow
    edge_count = len(network)
    from_edges, to_edges = network.turns.T
    signal_wait = network.feature("signal_wait")
    yields = network.feature("yields")
    lanes = network.feature("lanes")
    length = network.feature("length")
    speed = network.feature("speed_limit")
    turn_flows = estimate_turn_flows(network, free_flow + 2 + signal_wait + yields) + LIGHT_FLOW / 1000
    inflow = np.bincount(to_edges, turn_flows, edge_count) + LIGHT_FLOW / 1000
    outflow = np.bincount(from_edges, turn_flows, edge_count)

    def average_incoming(turn_values: Floats) -> Floats:
        """Average a value for each turn over the traffic that enters each edge."""
        return np.bincount(to_edges, turn_values * turn_flows / inflow[to_edges], edge_count)

    def average_outgoing(turn_values: Floats) -> Floats:
        """Average a value for each turn over the traffic that leaves each edge."""
        return np.bincount(from_edges, turn_values * turn_flows / outflow[from_edges], edge_count)

    load = np.log1p(inflow / LIGHT_FLOW / np.maximum(lanes, 1))
    conflict = _compute_conflicting_traffic(network, inflow)
    queue_delay = np.zeros(edge_count)
    for _ in range(SPILLBACK_EDGE_COUNT):
        downstream_delay = np.where(signal_wait > 0, SPILLBACK_FRACTION * load * signal_wait, queue_delay)
        queue_delay = average_outgoing((downstream_delay * np.exp(-length / QUEUE_DECAY_LENGTH))[to_edges])

    distances, angles = _measure_turns(network)
    crossing_times = np.minimum(distances / np.minimum(speed[from_edges], speed[to_edges]), MAX_CROSSING_TIME)
    follows_signal = np.minimum(average_incoming(signal_wait[from_edges]), 1)
    platoon_fraction = average_incoming((signal_wait[from_edges] > 0) * (angles < MAX_STRAIGHT_ANGLE))
    signal_delay = signal_wait * (1 - 0.8 * platoon_fraction * np.exp(-length / PLATOON_DECAY_LENGTH))
    driving_delay = (
        (CRUISING_FRACTION - FLOOR_FRACTION) * free_flow
        + average_incoming(crossing_times)
        + TURN_DELAY * speed * average_incoming(angles)
        + START_DELAY * follows_signal
    )
    delay = 0.5 + driving_delay + signal_delay + queue_delay + yields * np.interp(conflict, (0, 1), YIELD_DELAY_RANGE)

    x, y = network.middles.T
    columns = [
        np.log(delay),
        signal_delay / delay,
        free_flow / delay,
        length,
        lanes,
        speed,
        network.feature("stop"),
        yields,
        load,
        load * yields,
        x,
        y,
        np.hypot(x - x.mean(), y - y.mean()),
        queue_delay / delay,
        average_outgoing(yields[to_edges]),
        follows_signal,
    ]
    turns = sparse.csr_array((np.ones(len(from_edges)), (from_edges, to_edges)), shape=(edge_count, edge_count))
    return NetworkPrior(
        free_flow=free_flow,
        log_delay=np.log(delay),
        signal_fraction=signal_delay / delay,
        exposure=(4 * yields * conflict + 3 * queue_delay) / delay,
        features=_standardize_features(np.column_stack(columns), inflow),
        adjacency=sparse.csr_array(turns + turns.T),
    )


def _standardize_features(features: Floats, flows: Floats) -> Floats:
    """Standardize and clip each column, with more weight on edges with more flow, and prepend a column of ones."""
    weights = flows + flows.mean() / 2
    centered = features - np.average(features, 0, weights)
    standardized = centered / (np.sqrt(np.average(centered**2, 0, weights)) + 1e-6)
    return np.column_stack([np.ones(len(features)), standardized.clip(-3, 3)])


def _measure_turns(network: cosim.Network) -> tuple[Floats, Floats]:
    """Return each turn's distance in meters between its two edges, and its change of heading in radians."""
    points = network.shape_points @ np.array([1, 1j])
    from_edges, to_edges = network.turns.T
    last = network.shape_starts[from_edges + 1] - 1
    first = network.shape_starts[to_edges]
    rotations = (points[first + 1] - points[first]) * np.conj(points[last] - points[last - 1])
    return np.abs(points[first] - points[last]), np.abs(np.angle(rotations)) * (rotations != 0)


def _compute_conflicting_traffic(network: cosim.Network, flows: Floats) -> Floats:
    """Return the flow of the other edges into the junction at each edge's end, mapped to [0, 1)."""
    end_points = np.column_stack([network.feature("to_x"), network.feature("to_y")])
    junctions = np.unique(end_points, axis=0, return_inverse=True)[1]
    other_flows = np.bincount(junctions, flows)[junctions] - flows
    return other_flows / (other_flows + np.average(flows, weights=flows) / 2)
