"""Names that `freetree` exports but imports only when they are first used, to keep `import freetree` quick."""

import sys
from importlib import import_module
from typing import Any

from freetree._base.shutdown import allow_imports

# Each is also imported under TYPE_CHECKING, and listed in __all__, in __init__.py.
_HOMES: dict[str, str] = {
    "FrozenPyTree": "freetree.classes",
    "PyTree": "freetree.classes",
    "auto_pytree": "freetree.classes",
    "field": "freetree.classes",
    "resolve_mappings": "freetree._core.rules.mappings",
    "resolve_models": "freetree._core.rules.models",
    "LeafErrors": "freetree.parallel._failures",
    "TreeExecutor": "freetree.parallel",
    "bridge": "freetree._bridge",
    "parallel_tree_map": "freetree.parallel",
    "Difference": "freetree._toolkit.diff",
    "tree_diff": "freetree._toolkit.diff",
    "tree_from_flat": "freetree._toolkit.flat",
    "tree_to_flat": "freetree._toolkit.flat",
    "tree_all": "freetree._toolkit.reductions",
    "tree_any": "freetree._toolkit.reductions",
    "tree_reduce": "freetree._toolkit.reductions",
    "tree_broadcast": "freetree._toolkit.reshape",
    "tree_transpose": "freetree._toolkit.reshape",
    "tree_unzip": "freetree._toolkit.reshape",
    "tree_merge": "freetree._toolkit.partition",
    "tree_partition": "freetree._toolkit.partition",
    "parse_keystr": "freetree._toolkit.parse",
    "tree_get": "freetree._toolkit.access",
    "tree_load": "freetree._checkpoints.functions",
    "tree_save": "freetree._checkpoints.functions",
    "tree_set": "freetree._toolkit.access",
    "tree_ravel": "freetree._toolkit.ravel",
    "tree_stack": "freetree._toolkit.stack",
    "async_tree_map": "freetree.parallel._coroutines",
    "tree_prune": "freetree._toolkit.update",
    "tree_update": "freetree._toolkit.update",
    "tree_summary": "freetree._toolkit.summary",
}


def load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'freetree' has no attribute {name!r}")
    allow_imports()
    value = getattr(import_module(_HOMES[name]), name)
    setattr(sys.modules["freetree"], name, value)
    return value


def names() -> list[str]:
    return sorted({*vars(sys.modules["freetree"]), *_HOMES})
