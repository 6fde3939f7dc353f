"""The live world, its job runner and the record command."""
