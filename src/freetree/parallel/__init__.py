"""Run a function over a tree's leaves on every core."""

from freetree.parallel._executor import TreeExecutor, parallel_tree_map

__all__ = ["TreeExecutor", "parallel_tree_map"]
