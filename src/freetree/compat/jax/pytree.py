"""The level beneath `tree_util`, in place of `jaxlib._jax.pytree`."""

from freetree import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey
from freetree.compat.jax._registry import PyTreeRegistry, all_leaves, default_registry, treedef_tuple, version
from freetree.compat.jax._treedef import PyTreeDef

__all__ = [
    "DictKey",
    "FlattenedIndexKey",
    "GetAttrKey",
    "PyTreeDef",
    "PyTreeRegistry",
    "SequenceKey",
    "all_leaves",
    "default_registry",
    "treedef_tuple",
    "version",
]
