"""Dataclasses that are pytrees, and that go to JSON and back. `freetree` exports these names."""

from freetree import _public
from freetree.classes._bases import FrozenPyTree, PyTree
from freetree.classes._define import auto_pytree, field

__all__ = ["FrozenPyTree", "PyTree", "auto_pytree", "field"]

_public.publish(__name__)
