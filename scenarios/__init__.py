"""Named scenarios and studies, as TOML files."""
