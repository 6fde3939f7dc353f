"""Reading SUMO's inputs, starting or joining SUMO, and reading its outputs."""
