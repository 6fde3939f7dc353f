"""The recording format and the traffic models."""
