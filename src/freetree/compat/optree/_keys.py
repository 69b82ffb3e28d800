"""A node's path entries as freetree's keys, for `where=`, flat names and the paths in errors."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from itertools import chain, count
from typing import Any

from freetree import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey
from freetree.compat.optree._kinds import is_namedtuple_class, is_structseq_class
from freetree.compat.optree.accessors import AutoEntry, GetAttrEntry, PyTreeEntry


def flatten_with_keys(cls: type, flatten: Callable[[Any], Any], entry_class: type[PyTreeEntry]) -> Callable[[Any], Any]:
    """`flatten`, with a key beside each child. What is wrong with its result is left for the engine to report."""
    has_fields = is_dataclass(cls) or is_namedtuple_class(cls) or is_structseq_class(cls)
    by_attribute = has_fields if entry_class is AutoEntry else issubclass(entry_class, GetAttrEntry)
    by_position = SequenceKey if issubclass(cls, tuple) else FlattenedIndexKey

    def key(position: int, entry: Any) -> Any:
        if type(entry) is int and entry == position and not issubclass(cls, Mapping):
            return by_position(position)
        return GetAttrKey(entry) if by_attribute and isinstance(entry, str) else DictKey(entry)

    def keyed(node: Any) -> Any:
        result = tuple(flatten(node))
        if len(result) not in (2, 3):
            return result
        children, metadata, *rest = result
        entries = tuple(rest[0]) if rest and rest[0] is not None else None
        keys = chain(map(key, count(), entries or ()), map(by_position, count(len(entries or ()))))
        return zip(keys, children, strict=False), metadata, entries

    return keyed
