"""Resolution of a scenario name or path to its files."""
