"""Leaves that stand for any others, and comparing what a registration made of them."""

from typing import Any

from freetree import Registry, TreeDef, tree_diff


class _Placeholder:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<placeholder {self._name}>"


def placeholders(treedef: TreeDef, owner: str = "") -> list[object]:
    return [_Placeholder(f"{index}{owner}") for index in range(treedef.num_leaves)]


def first_change(a: Any, b: Any, registry: Registry) -> str | None:
    """The first difference, passing over fresh objects that compare by identity, such as locks."""
    for difference in tree_diff(a, b, registry=registry):
        if difference.kind != "value" or type(difference.a).__eq__ is not object.__eq__:  # type: ignore[comparison-overlap]
            return str(difference)
    return None
