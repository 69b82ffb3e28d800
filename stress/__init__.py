"""Stress runs for freetree. `python -m stress --help` lists the scenarios; docs/thread-safety.md explains them."""
