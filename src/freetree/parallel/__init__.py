"""Run a function over a tree's leaves on every core."""

from freetree import _public
from freetree.parallel._executor import TreeExecutor, explain_map, parallel_tree_map

__all__ = ["TreeExecutor", "explain_map", "parallel_tree_map"]

_public.publish(__name__)
