"""Registry entries, and those of the built-in nodes. The engine never calls the functions here; users may."""

import builtins
import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import NoneType
from typing import Any, Generic, TypeVar

from freetree._dialect import show
from freetree.compat.optree._kinds import PyTreeKind
from freetree.compat.optree._nodes import ENTRY_CLASSES
from freetree.compat.optree.accessors import AutoEntry, PyTreeEntry
from freetree.compat.optree.typing import StructSequence
from freetree.compat.optree.utils import safe_zip, total_order_sorted

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, slots=True)
class PyTreeNodeRegistryEntry(Generic[T]):
    """How a class is taken apart and rebuilt, as `register_pytree_node.get` reports it."""

    type: builtins.type
    flatten_func: Callable[[Any], Any]
    unflatten_func: Callable[[Any, Iterable[T]], Any]
    _: dataclasses.KW_ONLY
    path_entry_type: builtins.type[PyTreeEntry] = AutoEntry
    kind: PyTreeKind = PyTreeKind.CUSTOM
    namespace: str = ""


class DictMetaData(list[T]):
    """A dict's keys in leaf order. Its `original_keys` are in the order that the dict is rebuilt in.

    >>> DictMetaData("ab", original_keys="ba").original_keys
    {'b': None, 'a': None}
    """

    __slots__ = ("original_keys",)

    def __init__(
        self,
        keys: Iterable[T] = (),
        /,
        *,
        original_keys: Iterable[T] | None = None,
        check_keys_consistency: bool = True,
    ) -> None:
        super().__init__(keys)
        self.original_keys: dict[T, None] = dict.fromkeys(self if original_keys is None else original_keys)
        if check_keys_consistency and (len(self) != len(self.original_keys) or set(self) != self.original_keys.keys()):
            raise ValueError(
                f"the keys {show(list(self))} must be those of {show(list(self.original_keys))}, once each"
            )


def _flatten_mapping(in_order: bool, mapping: Mapping[Any, Any]) -> tuple[Any, ...]:
    items = dict(mapping)
    keys = DictMetaData(items if in_order else total_order_sorted(items), original_keys=items)
    metadata = (mapping.default_factory, keys) if isinstance(mapping, defaultdict) else keys
    return tuple(items[key] for key in keys), metadata, tuple(keys)


def _items(keys: Iterable[Any], children: Iterable[Any]) -> dict[Any, Any]:
    return {**getattr(keys, "original_keys", {}), **dict(safe_zip(keys, children))}


def _unflatten_none(metadata: None, children: Iterable[Any]) -> None:
    for child in children:
        raise ValueError(f"None has no children, but got {show(child)}")


def _builtin_entries(in_order: bool) -> dict[Any, PyTreeNodeRegistryEntry[Any]]:
    def mapping(items: Mapping[Any, Any]) -> tuple[Any, ...]:  # torch accepts no partial here
        return _flatten_mapping(in_order, items)

    rows: list[tuple[Any, PyTreeKind, Callable[[Any], Any], Callable[[Any, Any], Any]]] = [
        (NoneType, PyTreeKind.NONE, lambda _: ((), None), _unflatten_none),
        (tuple, PyTreeKind.TUPLE, lambda items: (items, None), lambda _, children: tuple(children)),
        (list, PyTreeKind.LIST, lambda items: (items, None), lambda _, children: list(children)),
        (dict, PyTreeKind.DICT, mapping, _items),
        (namedtuple, PyTreeKind.NAMEDTUPLE, lambda items: (items, type(items)), lambda cls, children: cls(*children)),
        (
            OrderedDict,
            PyTreeKind.ORDEREDDICT,
            partial(_flatten_mapping, True),
            lambda keys, children: OrderedDict(_items(keys, children)),
        ),
        (
            defaultdict,
            PyTreeKind.DEFAULTDICT,
            mapping,
            lambda metadata, children: defaultdict(metadata[0], _items(metadata[1], children)),
        ),
        (deque, PyTreeKind.DEQUE, lambda items: (items, items.maxlen), lambda most, children: deque(children, most)),
        (
            StructSequence,
            PyTreeKind.STRUCTSEQUENCE,
            lambda items: (items, type(items)),
            lambda cls, children: cls(children),
        ),
    ]
    if frozendict := getattr(builtins, "frozendict", None):
        rows.append((frozendict, PyTreeKind.FROZENDICT, mapping, lambda *parts: frozendict(_items(*parts))))
    return {
        cls: PyTreeNodeRegistryEntry(cls, flatten, unflatten, path_entry_type=ENTRY_CLASSES[kind], kind=kind)
        for cls, kind, flatten, unflatten in rows
    }


# By whether dicts keep their insertion order.
BUILTIN_ENTRIES = {in_order: _builtin_entries(in_order) for in_order in (False, True)}
