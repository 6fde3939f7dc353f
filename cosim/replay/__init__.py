"""The replay world, its job runner and the Gymnasium environment."""
