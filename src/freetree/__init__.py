"""A fast, thread-safe pytree runtime for free-threaded CPython."""

from typing import TYPE_CHECKING

from freetree import _moved, _native, _public
from freetree._base import imported as _imported
from freetree._base import shutdown as _shutdown
from freetree._base.errors import CycleError, StructureError
from freetree._compile import hook as _compile_hook
from freetree._core.paths import KeyEntry, KeyPath, keystr
from freetree._core.records import Record as _Record
from freetree._core.register import (
    register_dataclass,
    register_pytree_node,
    register_pytree_node_class,
    register_static,
    unregister_pytree_node,
)
from freetree._core.registry import Registry, default_registry
from freetree._core.rules.dataclasses import resolve_dataclasses
from freetree._core.selector import PathPattern, Selector
from freetree._core.treedef import TreeDef
from freetree._core.trees import (
    tree_flatten,
    tree_flatten_with_path,
    tree_iter,
    tree_leaves,
    tree_leaves_with_path,
    tree_map,
    tree_map_with_path,
    tree_structure,
    tree_unflatten,
)
from freetree._hole import HOLE
from freetree._native import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey

if TYPE_CHECKING:
    from freetree._bridge import bridge
    from freetree._checkpoints.load import tree_load
    from freetree._checkpoints.save import tree_save
    from freetree._checkpoints.save_map import tree_save_map
    from freetree._core.rules.mappings import resolve_mappings
    from freetree._core.rules.models import resolve_models
    from freetree._toolkit.access import tree_get, tree_set
    from freetree._toolkit.diff import Difference, tree_diff
    from freetree._toolkit.flat import tree_from_flat, tree_to_flat
    from freetree._toolkit.parse import parse_keystr
    from freetree._toolkit.partition import tree_merge, tree_partition
    from freetree._toolkit.ravel import tree_ravel
    from freetree._toolkit.reductions import tree_all, tree_any, tree_reduce
    from freetree._toolkit.reshape import tree_broadcast, tree_transpose, tree_unzip
    from freetree._toolkit.stack import tree_stack
    from freetree._toolkit.summary import tree_summary
    from freetree._toolkit.update import tree_prune, tree_update
    from freetree.classes import FrozenPyTree, PyTree, auto_pytree, field
    from freetree.parallel import TreeExecutor, explain_map, parallel_tree_map
    from freetree.parallel._coroutines import async_tree_map
    from freetree.parallel._failures import LeafErrors
else:
    __getattr__, __dir__ = _public.load, _public.names
    del TYPE_CHECKING

__version__ = "0.3.0"

__all__ = [
    "HOLE",
    "CycleError",
    "DictKey",
    "Difference",
    "FlattenedIndexKey",
    "FrozenPyTree",
    "GetAttrKey",
    "KeyEntry",
    "KeyPath",
    "LeafErrors",
    "PathPattern",
    "PyTree",
    "Registry",
    "Selector",
    "SequenceKey",
    "StructureError",
    "TreeDef",
    "TreeExecutor",
    "async_tree_map",
    "auto_pytree",
    "bridge",
    "default_registry",
    "explain_map",
    "field",
    "keystr",
    "parallel_tree_map",
    "parse_keystr",
    "register_dataclass",
    "register_pytree_node",
    "register_pytree_node_class",
    "register_static",
    "resolve_dataclasses",
    "resolve_mappings",
    "resolve_models",
    "tree_all",
    "tree_any",
    "tree_broadcast",
    "tree_diff",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_from_flat",
    "tree_get",
    "tree_iter",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_load",
    "tree_map",
    "tree_map_with_path",
    "tree_merge",
    "tree_partition",
    "tree_prune",
    "tree_ravel",
    "tree_reduce",
    "tree_save",
    "tree_save_map",
    "tree_set",
    "tree_stack",
    "tree_structure",
    "tree_summary",
    "tree_to_flat",
    "tree_transpose",
    "tree_unflatten",
    "tree_unzip",
    "tree_update",
    "unregister_pytree_node",
]

# What must happen at import is called here, since Python may put off any import until its name is used.
_native.set_up(default_registry, HOLE, _Record)
_shutdown.take_note_at_exit()
_moved.install()
_public.publish(__name__)
_compile_hook.install()
_imported.finish_lazy_imports()
