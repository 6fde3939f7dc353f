"""The properties of an experiment that determine how its trips are compared."""

from dataclasses import dataclass
from typing import Literal

type SamplingUnit = Literal["pair", "seed"]


@dataclass(frozen=True)
class ExperimentDesign:
    """How a set of trips was generated.

    Attributes:
        is_live: Whether the trips were simulated in SUMO, so that agents are ranked by observed time.
        resample: The units that are independent of each other, or None if they are unknown.
        trip_count: The planned number of trips for each agent, pair and seed, if known.
        is_incomplete: Whether trips are missing because the run was stopped, and not because an agent failed.
    """

    is_live: bool = False
    resample: SamplingUnit | None = "pair"
    trip_count: int | None = None
    is_incomplete: bool = False
