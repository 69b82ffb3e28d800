"""Key paths as text."""

from collections.abc import Iterable
from typing import Any

from freetree._base.errors import KeyPath as KeyPath
from freetree._native import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey


def key_value(key: object) -> Any:
    """The index, dict key or name inside a key; a custom node's own kind of key stands for itself."""
    match key:
        case SequenceKey(value) | DictKey(value) | GetAttrKey(value) | FlattenedIndexKey(value):
            return value
    return key


def keystr(path: Iterable[Any], *, simple: bool = False, separator: str = "") -> str:
    """Write a key path as the Python that follows it, or with `simple` as bare keys.

    >>> path = (DictKey("layers"), SequenceKey(0), GetAttrKey("bias"))
    >>> keystr(path)
    "['layers'][0].bias"
    >>> keystr(path, simple=True, separator="/")
    'layers/0/bias'
    """
    return separator.join(map(str, map(key_value, path) if simple else path))
