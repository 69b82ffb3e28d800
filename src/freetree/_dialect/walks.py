"""Walks over whole trees. All but `call_each` are C's own functions, which _native.pyi describes.

Each takes `(registry, tree, is_leaf, ...)`, and its treedefs are of the registry's `treedef_class`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from freetree._core.trees import direct_calls
from freetree._native import (
    IS_LEAF_TAKES_PATH,
    PLAIN,
    STRICT,
    WITH_PATH,
    TreeDefCore,
    align,
    flatten,
    flatten_with_path,
    iterate,
    leaves,
    map,
    opens,
    structure,
)

__all__ = [
    "IS_LEAF_TAKES_PATH",
    "PLAIN",
    "STRICT",
    "WITH_PATH",
    "align",
    "call_each",
    "direct_calls",
    "flatten",
    "flatten_up_to",
    "flatten_with_path",
    "iterate",
    "leaves",
    "map",
    "opens",
    "structure",
    "unflatten",
]

# These two pass over what a dialect's treedef class overrides.
unflatten = TreeDefCore.unflatten
flatten_up_to = TreeDefCore.flatten_up_to


def call_each(
    f: Callable[..., Any], columns: Sequence[Sequence[Any]], treedef: Any, tree: Any, *, keep: bool
) -> list[Any]:
    """Call `f` on each row of what `align` gave. As in `map`, a failure gets a note that names its leaf."""
    results = []
    for index, arguments in enumerate(zip(*columns, strict=True)):
        try:
            if keep:
                results.append(f(*arguments))
            else:
                f(*arguments)
        except BaseException as error:
            treedef._blame_leaf(error, index, tree)
            raise
    return results
