"""The output directory, its manifest and its tables."""
