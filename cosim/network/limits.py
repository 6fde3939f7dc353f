"""Size limits. This module imports nothing, so that validating options does not load NumPy."""

MAX_EDGES = 2_000_000
MAX_PAIRS = 100_000
