"""The thesis's synthetic traffic models: a formula for each edge's time, with rectified Gaussian noise."""

from abc import abstractmethod
from typing import override

import numpy as np
from scipy.special import ndtr

from cosim.io.arrays import Floats, Ints
from cosim.io.clock import DAY
from cosim.network.graph import Network
from cosim.traffic import kernels
from cosim.traffic.model import TrafficModel

MEAN_EDGE_TIME = 5.0  # seconds
WEIGHT_SEED = 0


class RectifiedGaussianModel(TrafficModel):
    """Gaussian travel times, with negative values replaced by 0.

    Args:
        noise: The standard deviation in seconds, before rectification.
    """

    def __init__(self, noise: float) -> None:
        self.noise = noise

    @abstractmethod
    def compute_locations(self, time: float) -> Floats:
        """Compute the location parameter of each edge's Gaussian.

        Args:
            time: Seconds since the first midnight.

        Returns:
            Each edge's mean before rectification.
        """

    @override
    def means(self, time: float) -> Floats:
        locations = self.compute_locations(time)
        if not self.noise:
            return np.maximum(locations, 0)
        z = locations / self.noise
        return locations * ndtr(z) + self.noise * np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)

    @override
    def sample(self, edges: Ints, time: float, key: int) -> Floats:
        return np.maximum(self.compute_locations(time)[edges] + self.noise * kernels.draw_normals(key, edges), 0)


class LinearTrafficModel(RectifiedGaussianModel):
    """Thesis eq. 3.1: fixed positive weights times the thesis's features, each scaled to [0, 1].

    Args:
        network: The source of the features.
        noise: The standard deviation in seconds.
    """

    def __init__(self, network: Network, noise: float) -> None:
        super().__init__(noise)
        weights = np.random.default_rng(WEIGHT_SEED).uniform(0.1, 1, network.thesis_features)
        at_midnight = network.features(0, scaled=True)[:, : len(weights)] @ weights
        at_noon = network.features(DAY / 2, scaled=True)[:, : len(weights)] @ weights
        scale = MEAN_EDGE_TIME / at_noon.mean()
        self._intercepts = scale * at_midnight
        self._slopes = scale * (at_noon - at_midnight) / (DAY / 2)

    @override
    def compute_locations(self, time: float) -> Floats:
        return self._intercepts + self._slopes * (time % DAY)


class PiecewiseTrafficModel(RectifiedGaussianModel):
    """Thesis eq. 3.2: edge times rise with latitude before noon, and fall with it after noon.

    Args:
        network: The source of the coordinates.
        noise: The standard deviation in seconds.
    """

    def __init__(self, network: Network, noise: float) -> None:
        super().__init__(noise)
        ends = np.stack([network.feature("from_y"), network.feature("to_y")])
        self._latitudes = ((ends - ends.min()) / (np.ptp(ends) or 1)).mean(axis=0)  # scaled to [0, 1]

    @override
    def compute_locations(self, time: float) -> Floats:
        return 2 * MEAN_EDGE_TIME * (self._latitudes if time % DAY < DAY / 2 else 1 - self._latitudes)
