"""Helpers for testing your own node types and leaf functions."""

from freetree import _public
from freetree.testing._equality import assert_trees_equal
from freetree.testing._hammer import hammer
from freetree.testing._laws import check_node
from freetree.testing._parallel import check_parallel
from freetree.testing._strategies import pytrees

__all__ = ["assert_trees_equal", "check_node", "check_parallel", "hammer", "pytrees"]

_public.publish(__name__)
