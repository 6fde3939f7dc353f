"""The inputs and regression targets of the published agents, which depend on the option `informed`."""

from functools import cached_property

import numpy as np

import cosim
from cosim_agents.learner import Floats, Ints, Observations

ALL_EDGES = slice(None)


def get_offsets(network: cosim.Network, informed: bool) -> Floats:
    """Get the part of each edge's travel time that a model need not learn.

    Args:
        network: The road network.
        informed: Whether the agent knows the map.

    Returns:
        The free-flow times if `informed`, or else zeros.
    """
    return network.free_flow if informed else np.zeros(len(network))


class EdgeFeatures:
    """The features that a model may use, and the targets that it learns."""

    def __init__(self, network: cosim.Network, informed: bool) -> None:
        """Select the features and the offsets.

        Args:
            network: The road network.
            informed: If true, all features are used, and a target is the delay over the free-flow time. If false, only
                the thesis's features are used, and a target is the travel time.
        """
        self.edge_count = len(network)
        self.offsets = get_offsets(network, informed)
        self._network = network
        self._informed = informed

    def compute_targets(self, observations: Observations) -> Floats:
        """Subtract the offsets from observed travel times.

        Args:
            observations: The observed edges and times.

        Returns:
            A target for each observation, in seconds.
        """
        return observations.times - self.offsets[observations.edges]

    def build_contexts(self, edges: Ints | slice, clock: Floats | float) -> Floats:
        """Build the context vectors of some edges.

        Args:
            edges: The edge indices.
            clock: The time of day in seconds: one for all edges, or one for each.

        Returns:
            A row for each edge, scaled to [0, 1]. The time of day is the last column.
        """
        static_features = self._static_features[edges]
        time_of_day = np.broadcast_to(clock % cosim.DAY / cosim.DAY, len(static_features))
        return np.column_stack([static_features, time_of_day])

    @cached_property
    def _static_features(self) -> Floats:
        column_count = None if self._informed else self._network.thesis_features
        features = self._network.features(0, scaled=True)[:, :column_count]
        return np.delete(features, self._network.feature_names.index("time_of_day"), axis=1)
