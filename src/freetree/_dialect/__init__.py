"""The seam: all that a dialect may use of freetree, besides the public API.

A dialect is a registry class, a treedef class, and functions with another library's signatures. It makes no walk of its
own. Of the private methods, it may call a treedef's `_records`, `_record_at`, `_child`, `_paths` and `_registry`, and a
registry's `_find`, `_registration_of`, `_own`, `_version` and `_follow`.

    registries      the rules that it walks by, and the hooks by which it classifies
    registrations   the ways in which a class can be a node, and adding and removing them
    records         the nodes of a treedef
    walks           whole trees, with no Python frame between the dialect and C
    keys            paths in its own key classes
    mismatches      the core locates them; a treedef class's `_word_mismatch` words one

`stored`, for pickles and JSON, is slower to import, so those who need it name it.
"""

from freetree._base.errors import is_ordinary, show, show_class, show_path, show_whole
from freetree._base.forks import unlock_after_fork
from freetree._base.tracing import fact
from freetree._base.warnings import warn_user
from freetree._core.foreign.libraries import JAX, LeafUntil, leaf_until
from freetree._core.levels import close_level, open_level
from freetree._core.mismatch import Mismatch, bare_aux, describe_keys, line_up, mismatches
from freetree._core.records import (
    BUILTIN_CLASSES,
    CLASS_KINDS,
    DICT_KINDS,
    fold,
    node_class,
    node_data,
    render,
    walk_data,
)
from freetree._core.registry import registry_or_default
from freetree._core.treedef import TreeDefBase, punctuate
from freetree._dialect import registrations, walks
from freetree._dialect.keys import KeyClasses
from freetree._dialect.records import (
    LEAF,
    Node,
    NodeKind,
    assemble,
    dict_node,
    entries_of,
    make_node,
)
from freetree._dialect.registries import DialectRegistry, WalkRules, new_registry

__all__ = [
    "BUILTIN_CLASSES",
    "CLASS_KINDS",
    "DICT_KINDS",
    "JAX",
    "LEAF",
    "DialectRegistry",
    "KeyClasses",
    "LeafUntil",
    "Mismatch",
    "Node",
    "NodeKind",
    "TreeDefBase",
    "WalkRules",
    "assemble",
    "bare_aux",
    "close_level",
    "describe_keys",
    "dict_node",
    "entries_of",
    "fact",
    "fold",
    "is_ordinary",
    "leaf_until",
    "line_up",
    "make_node",
    "mismatches",
    "new_registry",
    "node_class",
    "node_data",
    "open_level",
    "punctuate",
    "registrations",
    "registry_or_default",
    "render",
    "show",
    "show_class",
    "show_path",
    "show_whole",
    "unlock_after_fork",
    "walk_data",
    "walks",
    "warn_user",
]
