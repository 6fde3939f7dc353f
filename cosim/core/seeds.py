"""Independent random streams. Each depends only on the seed and the pair, never on the other agents of a run."""

from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    """The purpose of a stream. The values are part of the seed, so changing one changes results."""

    LEARNER = 0
    DEPARTURES = 1
    NOISE = 2
    WORLD = 3
    SIMULATOR = 4


def create_generator(stream: RandomStream, seed: int, pair: int | None = None) -> np.random.Generator:
    """Create the generator of a stream.

    Args:
        stream: The stream's purpose.
        seed: The job's seed.
        pair: The pair's number, or None for a stream that all pairs share.

    Returns:
        A generator in its initial state.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, 0 if pair is None else pair + 1)))


def derive_sumo_seed(seed: int, day: int, given: str | None = None) -> int:
    """Derive the value of SUMO's `--seed` for one simulation.

    Args:
        seed: The job's seed.
        day: The simulated day's index.
        given: The scenario's own `--seed`, if any. It is used unchanged for seed 0, day 0.

    Returns:
        SUMO's seed.
    """
    if given is not None and seed == day == 0:
        return int(given)
    return int(create_generator(RandomStream.SIMULATOR, seed, day).integers(2**30)) ^ int(given or 0)
