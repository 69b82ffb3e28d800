"""Registry entries, and those of the built-in nodes. The engine never calls the functions here; users may."""

import builtins
import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Mapping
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


# Each function has a name, so that entries pickle, and so does what `tree_flatten_one_level` returns.


def _flatten_none(_: None) -> tuple[Any, ...]:
    return (), None


def _flatten_sequence(items: Any) -> tuple[Any, ...]:
    return items, None


def _flatten_fields(items: Any) -> tuple[Any, ...]:
    return items, type(items)


def _flatten_deque(items: deque[Any]) -> tuple[Any, ...]:
    return items, items.maxlen


def _flatten_sorted(items: Mapping[Any, Any]) -> tuple[Any, ...]:
    return _flatten_mapping(False, items)


def _flatten_in_order(items: Mapping[Any, Any]) -> tuple[Any, ...]:
    return _flatten_mapping(True, items)


# After `install()`, torch's compiler has twins of these two, with metadata of their own. So they serve nothing else.


def _flatten_dict(items: dict[Any, Any]) -> tuple[Any, ...]:
    return _flatten_mapping(False, items)


def _unflatten_dict(keys: Iterable[Any], children: Iterable[Any]) -> Any:
    return _items(keys, children)


def _unflatten_tuple(_: None, children: Iterable[Any]) -> Any:
    return tuple(children)


def _unflatten_list(_: None, children: Iterable[Any]) -> Any:
    return list(children)


def _unflatten_ordereddict(keys: Iterable[Any], children: Iterable[Any]) -> Any:
    return OrderedDict(_items(keys, children))


def _unflatten_frozendict(keys: Iterable[Any], children: Iterable[Any]) -> Any:
    return vars(builtins)["frozendict"](_items(keys, children))


def _unflatten_namedtuple(cls: Any, children: Iterable[Any]) -> Any:
    return cls(*children)


def _unflatten_structseq(cls: Any, children: Iterable[Any]) -> Any:
    return cls(children)


def _unflatten_defaultdict(metadata: tuple[Any, Any], children: Iterable[Any]) -> Any:
    factory, keys = metadata
    return defaultdict(factory, _items(keys, children))


def _unflatten_deque(maxlen: int | None, children: Iterable[Any]) -> Any:
    return deque(children, maxlen)


def _builtin_entries(in_order: bool) -> dict[Any, PyTreeNodeRegistryEntry[Any]]:
    mapping = _flatten_in_order if in_order else _flatten_sorted
    rows: list[tuple[Any, PyTreeKind, Callable[[Any], Any], Callable[[Any, Any], Any]]] = [
        (NoneType, PyTreeKind.NONE, _flatten_none, _unflatten_none),
        (tuple, PyTreeKind.TUPLE, _flatten_sequence, _unflatten_tuple),
        (list, PyTreeKind.LIST, _flatten_sequence, _unflatten_list),
        (dict, PyTreeKind.DICT, mapping, _items)
        if in_order
        else (dict, PyTreeKind.DICT, _flatten_dict, _unflatten_dict),
        (namedtuple, PyTreeKind.NAMEDTUPLE, _flatten_fields, _unflatten_namedtuple),
        (OrderedDict, PyTreeKind.ORDEREDDICT, _flatten_in_order, _unflatten_ordereddict),
        (defaultdict, PyTreeKind.DEFAULTDICT, mapping, _unflatten_defaultdict),
        (deque, PyTreeKind.DEQUE, _flatten_deque, _unflatten_deque),
        (StructSequence, PyTreeKind.STRUCTSEQUENCE, _flatten_fields, _unflatten_structseq),
    ]
    if frozendict := getattr(builtins, "frozendict", None):
        rows.append((frozendict, PyTreeKind.FROZENDICT, mapping, _unflatten_frozendict))
    return {
        cls: PyTreeNodeRegistryEntry(cls, flatten, unflatten, path_entry_type=ENTRY_CLASSES[kind], kind=kind)
        for cls, kind, flatten, unflatten in rows
    }


# By whether dicts keep their insertion order.
BUILTIN_ENTRIES = {in_order: _builtin_entries(in_order) for in_order in (False, True)}
