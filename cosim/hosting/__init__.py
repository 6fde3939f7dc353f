"""Agent specs, options, checkpoints and the in-process agent host."""
