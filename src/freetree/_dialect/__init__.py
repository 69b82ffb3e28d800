"""The seam: all that a dialect may use of freetree, besides the public API.

A dialect is a registry class, a treedef class, and functions with another library's signatures. It makes no walk of its
own, and reads no private attribute of a registry or a treedef.

    registries      its options, its views, and the hooks by which it classifies
    registrations   the ways in which a class can be a node, and adding and finding them
    records         a treedef as records and back; one level of a tree opened and closed
    walks           whole trees, with no Python frame between the dialect and C
    keys            paths in its own key classes
    mismatches      the core locates them; a treedef class's `_word_mismatch` words one

Three parts are slower to import, so those who need them name them: `stored`, for pickles and JSON; `bridged`, for a
dialect that reads its library's own registry; and `helpers`, for `testing` and `demo`.
"""

from freetree._base.errors import show, show_class, show_path, show_whole
from freetree._base.forks import unlock_after_fork
from freetree._base.signals import reraise_from_handler
from freetree._core.mismatch import Mismatch, describe_keys, line_up, mismatches
from freetree._core.records import CLASS_KINDS, DICT_KINDS, fold, node_class, node_data, render, walk_data
from freetree._core.treedef import TreeDefBase, punctuate
from freetree._core.unbridged import warn_user
from freetree._dialect import registrations, walks
from freetree._dialect.keys import KeyClasses
from freetree._dialect.records import (
    LEAF,
    Kind,
    Node,
    assemble,
    aux_of,
    bare_paths,
    child,
    close_node,
    dict_node,
    entries_of,
    leaf_paths,
    make_node,
    nodes,
    open_node,
    paths_at,
    registry_of,
    root,
)
from freetree._dialect.registries import DialectRegistry, Options, new_registry, view

__all__ = [
    "CLASS_KINDS",
    "DICT_KINDS",
    "LEAF",
    "DialectRegistry",
    "KeyClasses",
    "Kind",
    "Mismatch",
    "Node",
    "Options",
    "TreeDefBase",
    "assemble",
    "aux_of",
    "bare_paths",
    "child",
    "close_node",
    "describe_keys",
    "dict_node",
    "entries_of",
    "fold",
    "leaf_paths",
    "line_up",
    "make_node",
    "mismatches",
    "new_registry",
    "node_class",
    "node_data",
    "nodes",
    "open_node",
    "paths_at",
    "punctuate",
    "registrations",
    "registry_of",
    "render",
    "reraise_from_handler",
    "root",
    "show",
    "show_class",
    "show_path",
    "show_whole",
    "unlock_after_fork",
    "view",
    "walk_data",
    "walks",
    "warn_user",
]
