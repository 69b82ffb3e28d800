"""The `freetree` command."""

from freetree._cli.command import main

__all__ = ["main"]
