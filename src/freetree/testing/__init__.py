"""Helpers for testing your own node types and leaf functions."""

from freetree.testing._hammer import hammer
from freetree.testing._strategies import pytrees

__all__ = ["hammer", "pytrees"]
