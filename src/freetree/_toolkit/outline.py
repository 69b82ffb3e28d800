"""Views of a tree for code that needs its containers and their keys, but not a whole path for every leaf."""

from typing import Any, TypeAlias

from freetree import _native
from freetree._core.levels import open_level
from freetree._core.paths import KeyPath
from freetree._core.records import DICT_KINDS, child_positions
from freetree._core.registry import Registry
from freetree._core.trees import IsLeaf

# A path that takes constant time to extend: None at the root, and below it (the parent's trail, a key).
Trail: TypeAlias = "tuple[Trail, Any] | None"


def path_of(trail: Trail) -> KeyPath:
    keys = []
    while trail is not None:
        trail, key = trail
        keys.append(key)
    return tuple(reversed(keys))


def check_is_leaf(is_leaf: object) -> None:
    if is_leaf is not None and not callable(is_leaf):
        raise TypeError(f"is_leaf must be a function or None, got {type(is_leaf).__name__}")


class Outline:
    """A whole tree, walked once. Its containers and leaves are numbered parents first, from 0 for the root."""

    def __init__(self, tree: Any, is_leaf: IsLeaf, registry: Registry | None) -> None:
        check_is_leaf(is_leaf)
        objects: list[Any] = []

        def watch(node: Any) -> object:
            objects.append(node)
            return is_leaf is not None and is_leaf(node)

        self.registry = registry
        self.treedef = _native.structure(registry, tree, watch)
        self.records = self.treedef._records()
        self.objects = objects
        self.children = child_positions(self.records)

    def is_leaf(self, position: int) -> bool:
        return self.records[position].kind == _native.LEAF

    def paths(self, positions: list[int]) -> dict[int, KeyPath]:
        wanted = tuple(sorted(set(positions)))
        paths = self.treedef._paths(wanted, tree=self.objects[0], of_nodes=True) if wanted else ()
        return dict(zip(wanted, paths, strict=True))

    def keys(self, position: int) -> list[Any]:
        """The path keys of a container's children."""
        kind, arity, detail, _ = self.records[position]
        if kind in DICT_KINDS:
            return list(map(_native.DictKey, detail.keys))
        if detail is None:
            return list(map(_native.SequenceKey, range(arity)))
        if kind != _native.CUSTOM and len(detail.path_keys) == arity:
            return list(detail.path_keys)
        level = open_level(self.registry, self.objects[position], keyed=True)
        if level.is_leaf or len(level.keys) != arity:
            raise RuntimeError(
                f"a {detail.cls.__qualname__} gave different children when read again; do not modify a tree during "
                "a call, and have flatten and flatten_with_keys agree"
            )
        return level.keys
