"""`python -m freetree.demo [PATH]` runs the same work serially and in parallel, and checks that the results agree."""

from freetree.demo._command import main as main

__all__: list[str] = []  # a command, with nothing to import
