"""Flatten and unflatten functions for the built-in nodes.

The engine calls none of them. Libraries register their own subclasses with them, and find them in
`SUPPORTED_NODES`.
"""

from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable
from typing import Any

from freetree.compat.torch._keys import GetAttrKey, MappingKey, SequenceKey
from freetree.compat.torch._types import Context, FlattenFn, FlattenWithKeysFn, KeyEntry, NodeDef


def _keyed(flatten: FlattenFn, key: Callable[[Any], KeyEntry], labels: Callable[[Any], Any]) -> FlattenWithKeysFn:
    def flatten_with_keys(d: Any) -> tuple[list[tuple[KeyEntry, Any]], Context]:
        values, context = flatten(d)
        return list(zip(map(key, labels(d)), values, strict=True)), context

    return flatten_with_keys


def _indices(d: Any) -> range:
    return range(len(d))


def _keys(d: Any) -> list[Any]:
    return [*d.keys()]


def _list_flatten(d: Any) -> tuple[list[Any], Context]:
    return [*d], None


def _list_unflatten(values: Iterable[Any], context: Context) -> list[Any]:
    return [*values]


def _tuple_unflatten(values: Iterable[Any], context: Context) -> tuple[Any, ...]:
    return (*values,)


def _deque_flatten(d: Any) -> tuple[list[Any], Context]:
    return [*d], d.maxlen


def _deque_unflatten(values: Iterable[Any], context: Context) -> deque[Any]:
    return deque(values, context)


def _namedtuple_flatten(d: Any) -> tuple[list[Any], Context]:
    return [*d], type(d)


def _namedtuple_unflatten(values: Iterable[Any], context: Context) -> Any:
    return context(*values)


def _dict_flatten(d: Any) -> tuple[list[Any], Context]:
    return [*d.values()], _keys(d)


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


def _ordereddict_unflatten(values: Iterable[Any], context: Context) -> OrderedDict[Any, Any]:
    return OrderedDict(_dict_unflatten(values, context))


def _defaultdict_flatten(d: Any) -> tuple[list[Any], Context]:
    return [*d.values()], [d.default_factory, _keys(d)]


def _defaultdict_unflatten(values: Iterable[Any], context: Context) -> defaultdict[Any, Any]:
    return defaultdict(context[0], _dict_unflatten(values, context[1]))


_tuple_flatten = _list_flatten
_odict_flatten = _ordereddict_flatten = _dict_flatten
_odict_unflatten = _ordereddict_unflatten
_tuple_flatten_with_keys = _list_flatten_with_keys = _keyed(_list_flatten, SequenceKey, _indices)
_deque_flatten_with_keys = _keyed(_deque_flatten, SequenceKey, _indices)
_namedtuple_flatten_with_keys = _keyed(_namedtuple_flatten, GetAttrKey, lambda d: d._fields)
_ordereddict_flatten_with_keys = _dict_flatten_with_keys = _keyed(_dict_flatten, MappingKey, _keys)
_defaultdict_flatten_with_keys = _keyed(_defaultdict_flatten, MappingKey, _keys)

BUILTIN_NODES = (
    NodeDef(tuple, _tuple_flatten, _tuple_unflatten, _tuple_flatten_with_keys),
    NodeDef(list, _list_flatten, _list_unflatten, _list_flatten_with_keys),
    NodeDef(dict, _dict_flatten, _dict_unflatten, _dict_flatten_with_keys),
    NodeDef(namedtuple, _namedtuple_flatten, _namedtuple_unflatten, _namedtuple_flatten_with_keys),
    NodeDef(OrderedDict, _ordereddict_flatten, _ordereddict_unflatten, _ordereddict_flatten_with_keys),
    NodeDef(defaultdict, _defaultdict_flatten, _defaultdict_unflatten, _defaultdict_flatten_with_keys),
    NodeDef(deque, _deque_flatten, _deque_unflatten, _deque_flatten_with_keys),
)
BUILTIN_TYPES = frozenset(node.type for node in BUILTIN_NODES)
STANDARD_DICT_TYPES = frozenset({dict, OrderedDict, defaultdict})
