"""A node's path entries as freetree's keys, for `where=`, flat names and the paths in errors."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from itertools import chain, count, islice, repeat, tee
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
        result = tuple(islice(flatten(node), 4))  # Any of these iterables may be endless.
        if len(result) not in (2, 3):
            return result
        children, metadata = result[:2]
        entries = result[2] if len(result) == 3 else None
        if entries is None:
            return zip(map(by_position, count()), children, strict=False), metadata, None
        named, entries = (entries, entries) if type(entries) in (tuple, list) else tee(entries)
        keys = map(key, count(), chain(named, repeat(None)))  # all the children, for the engine to count
        return zip(keys, children, strict=False), metadata, entries

    return keyed
