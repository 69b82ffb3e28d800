"""Names that `freetree` exports but imports only when they are first used, to keep `import freetree` quick."""

import sys
from importlib import import_module
from typing import Any

# Each is also imported under TYPE_CHECKING, and listed in __all__, in __init__.py.
_HOMES: dict[str, str] = {
    "TreeExecutor": "freetree.parallel",
    "bridge": "freetree._bridge",
    "parallel_tree_map": "freetree.parallel",
    "Difference": "freetree._toolkit.diff",
    "tree_diff": "freetree._toolkit.diff",
    "tree_from_flat": "freetree._toolkit.flat",
    "tree_to_flat": "freetree._toolkit.flat",
}


def load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'freetree' has no attribute {name!r}")
    value = getattr(import_module(_HOMES[name]), name)
    setattr(sys.modules["freetree"], name, value)
    return value


def names() -> list[str]:
    return sorted({*vars(sys.modules["freetree"]), *_HOMES})
