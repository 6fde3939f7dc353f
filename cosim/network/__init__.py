"""Roads, their features, shortest paths and origin-destination pairs."""
