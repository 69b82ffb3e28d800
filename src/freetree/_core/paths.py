"""Key paths as text."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from freetree._base.errors import KeyPath as KeyPath
from freetree._base.errors import show
from freetree._native import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey

KeyEntry: TypeAlias = SequenceKey | DictKey | GetAttrKey | FlattenedIndexKey | Any
"""One step of a `KeyPath`. It is open, because a custom node may give keys of any class.

>>> def is_bias(key: KeyEntry) -> bool:
...     return key in (DictKey("bias"), GetAttrKey("bias"))
>>> tree_leaves_with_path({"bias": 1, "w": 2}, where=lambda path, _: is_bias(path[-1]))
[((DictKey(key='bias'),), 1)]
"""

# Where a key keeps its value, by the name of its class. JAX's and torch's classes have these names too.
_VALUE_ATTRIBUTES = {
    "SequenceKey": "idx",
    "DictKey": "key",
    "MappingKey": "key",
    "GetAttrKey": "name",
    "FlattenedIndexKey": "key",
}


def key_value(key: object) -> Any:
    """The index, dict key or name inside a key; a custom node's own kind of key stands for itself."""
    for cls in type(key).__mro__:
        if attribute := _VALUE_ATTRIBUTES.get(cls.__name__):
            return getattr(key, attribute, key)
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


def check_separator(separator: object) -> None:
    if not isinstance(separator, str):
        raise TypeError(f"separator must be a str, got {show(separator)}")
    if not separator:
        raise ValueError('separator must not be empty; the usual ones are "." and "/"')
