"""The options of a traffic model and their defaults. `cosim --help` imports this module, so it has no heavy imports."""

from typing import Literal

type Bandwidth = Literal["cv", "silverman"]
type Unrecorded = Literal["estimate", "free-flow"]

DEFAULT_BANDWIDTH: Bandwidth = "cv"
DEFAULT_UNRECORDED: Unrecorded = "estimate"
DEFAULT_NOISE = 1.0  # seconds: the standard deviation of a synthetic edge time
DEFAULT_WORKS_FACTOR = 4.0  # multiplies the time of an edge with road works
