"""Stress runs for freetree. `python -m stress --help` lists the scenarios; docs/internals/stress.md explains them."""
