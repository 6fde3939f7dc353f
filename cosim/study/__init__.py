"""Many runs from one TOML file."""
