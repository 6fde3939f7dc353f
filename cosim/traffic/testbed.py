"""The lecture's ten-armed testbed, as ten parallel roads between an entry and an exit."""

from typing import override

import numpy as np

from cosim.core.seeds import RandomStream, create_generator
from cosim.io.arrays import Floats
from cosim.network.graph import Network
from cosim.traffic.synthetic import RectifiedGaussianModel

ROAD_COUNT = 10
ENTRY = "entry"
EXIT = "exit"


def create_testbed_network() -> Network:
    """Create the testbed's network.

    Returns:
        The entry, the roads and the exit, in that order. The roads have equal features, and take 10 s at free flow.
    """
    roads = range(1, ROAD_COUNT + 1)
    shapes = [
        [(-10, 0), (0, 0)],
        *([(0, 0), (50, 10 * road - 5 * (ROAD_COUNT + 1)), (100, 0)] for road in roads),
        [(100, 0), (110, 0)],
    ]
    attributes = np.zeros((len(shapes), len(Network.feature_names)))
    for row, shape in zip(attributes, shapes, strict=True):
        length = shape[-1][0] - shape[0][0]
        row[:4] = [*shape[0], *shape[-1]]
        for name, value in {"speed_limit": 10, "length": length, "free_flow": length / 10, "lanes": 1}.items():
            row[Network.feature_names.index(name)] = value
    return Network(
        edge_ids=(ENTRY, *(f"road{road}" for road in roads), EXIT),
        turns=np.array([*((0, road) for road in roads), *((road, ROAD_COUNT + 1) for road in roads)]),
        attributes=attributes,
        shape_points=np.concatenate(shapes, dtype=np.float64),
        shape_starts=np.cumsum([0, *map(len, shapes)]),
    )


class TestbedTrafficModel(RectifiedGaussianModel):
    """Stationary travel times, with each road's location parameter drawn from N(10, 1).

    Args:
        seed: The seed of that draw.
        noise: The standard deviation of a travel time in seconds.
    """

    def __init__(self, seed: int, noise: float) -> None:
        super().__init__(noise)
        road_locations = create_generator(RandomStream.WORLD, seed).normal(10, 1, ROAD_COUNT)
        self._locations = np.concatenate([[1.0], road_locations, [1.0]])

    @override
    def compute_locations(self, time: float) -> Floats:
        return self._locations
