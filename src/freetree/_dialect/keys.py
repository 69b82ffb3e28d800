"""Paths in a dialect's own key classes."""

from collections.abc import Callable, Sequence
from typing import Any

from freetree._core.paths import KeyPath
from freetree._native import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey

_Make = Callable[[Any], Any]


class KeyClasses:
    """What a dialect makes of an index, a dict's key, a field's name, and the index of a child that has no key.

    >>> KeyClasses(index=int, key=repr, field=str.upper).paths([(DictKey("w"), SequenceKey(0), GetAttrKey("b"), 1j)])
    [("'w'", 0, 'B', 1j)]
    """

    def __init__(self, *, index: _Make, key: _Make, field: _Make, flat_index: _Make = FlattenedIndexKey) -> None:
        self._index, self._key, self._field, self._flat_index = index, key, field, flat_index

    def key(self, key: Any) -> Any:
        """A custom node's own kind of key stands for itself."""
        cls = type(key)
        if cls is SequenceKey:
            return self._index(key.idx)
        if cls is DictKey:
            return self._key(key.key)
        if cls is GetAttrKey:
            return self._field(key.name)
        return self._flat_index(key.key) if cls is FlattenedIndexKey else key

    def paths(self, paths: Sequence[KeyPath]) -> list[KeyPath]:
        """The engine's paths share their keys, so each is translated once."""
        distinct = {id(key): key for path in paths for key in path}
        translate = dict(zip(distinct, map(self.key, distinct.values()), strict=True)).__getitem__
        return [tuple(map(translate, map(id, path))) for path in paths]
