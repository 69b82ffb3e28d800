"""The `tree_*` functions under short names."""

from freetree.compat.optree import dataclasses as dataclasses
from freetree.compat.optree import functools as functools
from freetree.compat.optree import ops as _ops
from freetree.compat.optree import registry as _registry
from freetree.compat.optree._reexport import ReexportedModule as ReexportedModule
from freetree.compat.optree._reexport import reexport
from freetree.compat.optree.typing import PyTreeEntry, PyTreeKind, PyTreeSpec
from freetree.compat.optree.version import __version__ as __version__

__all__ = [
    "PyTreeEntry",
    "PyTreeKind",
    "PyTreeSpec",
    "accessors",
    "all",
    "any",
    "broadcast_common",
    "broadcast_map",
    "broadcast_map_with_accessor",
    "broadcast_map_with_path",
    "broadcast_prefix",
    "dict_insertion_ordered",
    "flatten",
    "flatten_one_level",
    "flatten_with_accessor",
    "flatten_with_path",
    "is_leaf",
    "iter",
    "leaves",
    "map",
    "map_",
    "map_with_accessor",
    "map_with_accessor_",
    "map_with_path",
    "map_with_path_",
    "max",
    "min",
    "partition",
    "paths",
    "reduce",
    "reexport",
    "register_node",
    "register_node_class",
    "replace_nones",
    "structure",
    "sum",
    "transpose",
    "transpose_map",
    "transpose_map_with_accessor",
    "transpose_map_with_path",
    "unflatten",
    "unregister_node",
]

broadcast_prefix = _ops.tree_broadcast_prefix
broadcast_common = _ops.tree_broadcast_common
broadcast_map = _ops.tree_broadcast_map
broadcast_map_with_path = _ops.tree_broadcast_map_with_path
broadcast_map_with_accessor = _ops.tree_broadcast_map_with_accessor
map = _ops.tree_map
map_ = _ops.tree_map_
map_with_path = _ops.tree_map_with_path
map_with_path_ = _ops.tree_map_with_path_
map_with_accessor = _ops.tree_map_with_accessor
map_with_accessor_ = _ops.tree_map_with_accessor_
replace_nones = _ops.tree_replace_nones
partition = _ops.tree_partition
transpose = _ops.tree_transpose
transpose_map = _ops.tree_transpose_map
transpose_map_with_path = _ops.tree_transpose_map_with_path
transpose_map_with_accessor = _ops.tree_transpose_map_with_accessor
reduce = _ops.tree_reduce
sum = _ops.tree_sum
max = _ops.tree_max
min = _ops.tree_min
all = _ops.tree_all
any = _ops.tree_any
flatten = _ops.tree_flatten
flatten_with_path = _ops.tree_flatten_with_path
flatten_with_accessor = _ops.tree_flatten_with_accessor
unflatten = _ops.tree_unflatten
iter = _ops.tree_iter
leaves = _ops.tree_leaves
structure = _ops.tree_structure
paths = _ops.tree_paths
accessors = _ops.tree_accessors
is_leaf = _ops.tree_is_leaf
flatten_one_level = _ops.tree_flatten_one_level

register_node = _registry.register_pytree_node
register_node_class = _registry.register_pytree_node_class
unregister_node = _registry.unregister_pytree_node
dict_insertion_ordered = _registry.dict_insertion_ordered
