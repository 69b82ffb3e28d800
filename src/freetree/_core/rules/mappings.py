"""The resolver that makes every mapping a node. A mapping comes back whole, or is refused when it is flattened."""

import gc
from collections import ChainMap, OrderedDict, UserDict, defaultdict
from collections.abc import Mapping
from functools import partial
from types import BuiltinMethodType, MappingProxyType, MethodType
from typing import Any

from freetree import _native
from freetree._base.errors import is_ordinary, show, show_class
from freetree._core.key_order import order_keys
from freetree._core.rules.fields import (
    attributes_of,
    class_attribute,
    is_cache,
    is_cached_hash,
    is_disposable,
    is_generated,
    slots_of,
)
from freetree._core.rules.sameness import is_same, native_base, native_state
from freetree._mappings import Layer, Shape
from freetree._native import DictKey, Registration

_KNOWN_STORAGE = object, dict, OrderedDict, defaultdict, MappingProxyType


def _refusal(cls: type, reason: str) -> TypeError:
    return TypeError(
        f"cannot treat {show_class(cls)} as a mapping node: {reason}; give it functions of its own with "
        "register_pytree_node, or stop there with is_leaf"
    )


def _call_refusal(cls: type, outcome: str) -> TypeError:
    return _refusal(cls, f"it is rebuilt by calling it with a dict, which {outcome}")


def _storage(cls: type) -> Any:
    """The built-in class that holds the items of a dict subclass."""
    return OrderedDict if issubclass(cls, OrderedDict) else dict


def _can_share(mapping: Any, attributes: dict[str, Any]) -> bool:
    """Whether a mapping with other values can be given these very attributes."""
    setter = class_attribute(type(mapping), "__setitem__")
    keeps_books = not is_generated(setter) and setter is not UserDict.__setitem__
    return not any(
        (keeps_books and type(value).__hash__ is None)
        or value is mapping
        or (isinstance(value, MethodType | BuiltinMethodType) and value.__self__ is mapping)
        or is_cached_hash(name, value)
        for name, value in attributes.items()
    )


def _keep_attributes(mapping: Any, items: dict[Any, Any], held: dict[str, Any], shape: Shape) -> bool:
    """Has the shape carry `held`, if that is safe."""
    mirrors = frozenset(name for name, value in held.items() if name in items and items[name] is value)
    cls = type(mapping)
    others = {name: value for name, value in held.items() if name not in mirrors and not is_disposable(cls, name)}
    if not _can_share(mapping, others):
        return False
    shape.mirrors, shape.attributes = mirrors, others
    return True


def _plan_filling(mapping: Any, items: dict[Any, Any], slots: list[Any], shape: Shape) -> bool:
    """Prepares to rebuild a dict subclass or a UserDict without its constructor, if that is safe."""
    cls = type(mapping)
    if native_base(cls) not in _KNOWN_STORAGE:
        return False
    shape.own_dict = bool(cls.__dictoffset__) and object.__getattribute__(mapping, "__dict__") is mapping
    held = {} if shape.own_dict else attributes_of(mapping, slots)
    if not isinstance(mapping, dict):
        data = held.pop("data", None)
        if type(data) is not dict or not is_same(list(data.items()), list(items.items()), (None, None)):
            return False
    elif isinstance(mapping, defaultdict):
        held["default_factory"] = mapping.default_factory
    return _keep_attributes(mapping, items, held, shape)


def _construct(cls: type, items: dict[Any, Any]) -> Any:
    keys = set(items)
    try:
        mapping = cls(items)
    except Exception as error:
        if not is_ordinary(error):
            raise
        raise _call_refusal(cls, f"raised {show(error)}") from error
    if set(mapping) != keys:
        raise _call_refusal(cls, "gave other keys")
    return mapping


def _pairs(mapping: Any) -> list[tuple[Any, Any]]:
    return list(_storage(type(mapping)).items(mapping) if isinstance(mapping, dict) else mapping.items())


def _check_contents(mapping: Any, remade: Any, items: dict[Any, Any]) -> None:
    cls, owners = type(mapping), (mapping, remade)
    if type(remade) is not cls:
        raise _call_refusal(cls, f"gave a {show_class(type(remade))}")
    if list(remade) != list(mapping):
        raise _call_refusal(cls, "would put its keys in another order")
    if not is_same(items, dict(_pairs(remade)), owners):
        raise _call_refusal(cls, "would change its values")
    if isinstance(mapping, defaultdict) and not is_same(mapping.default_factory, remade.default_factory, owners):
        raise _call_refusal(cls, "would lose its default_factory")
    if native_base(cls) not in _KNOWN_STORAGE and cls is not MappingProxyType:
        if (state := native_state(mapping)) is None:
            raise _refusal(cls, "it does not pickle, so there is no telling what it holds besides its items")
        if not is_same(state, native_state(remade), owners):
            raise _call_refusal(cls, "would lose some of what it pickles")


def _plan_calling(mapping: Any, items: dict[Any, Any], slots: list[Any], shape: Shape) -> None:
    """Prepares to rebuild a mapping by calling its class, once a trial has shown that this brings all of it back."""
    cls = type(mapping)
    remade = _construct(cls, dict(items))
    _check_contents(mapping, remade, items)
    held, again = attributes_of(mapping, slots), attributes_of(remade, slots)
    if isinstance(mapping, ChainMap | MappingProxyType):  # a proxy shows its mapping only to the collector
        layers = gc.get_referents(mapping) if cls is MappingProxyType else held.pop("maps", [{}])
        if len(layers) != 1 or type(layers[0]) is not dict:
            shape.layers = _describe_layers(cls, layers, items)
    lost = {
        name: value
        for name, value in held.items()
        if not is_cache(cls, name, value) and not (name in again and is_same(value, again[name], (mapping, remade)))
    }
    # Only of a UserDict is it known where the items are, and so that its other attributes are no second copy of them.
    if lost and not (
        isinstance(mapping, UserDict) and "data" not in lost and _keep_attributes(mapping, items, lost, shape)
    ):
        raise _call_refusal(cls, f"would lose its attribute {next(iter(lost))!r}")
    shape.by_constructor = True


def _describe_layers(cls: type, mappings: list[Any], items: dict[Any, Any]) -> tuple[Layer, ...]:
    """The mappings behind a view of them. Each is rebuilt as its own class, with the values that the view hides."""
    layers, seen = [], set[Any]()
    for mapping in mappings:
        values, shape = _flatten(False, slots_of(type(mapping)), mapping)
        shown = dict(zip(shape.keys, values, strict=True))
        hidden = {key: shown.pop(key) for key in shape.keys if key in seen}
        if not all(key in items and is_same(value, items[key], (None, None)) for key, value in shown.items()):
            raise _refusal(cls, f"its values are not those that the {show_class(type(mapping))} behind it holds")
        layers.append((type(mapping), shape, hidden))
        seen.update(shown)
    return tuple(layers)


def _plan(mapping: Any, items: dict[Any, Any], slots: list[Any], shape: Shape) -> None:
    if isinstance(mapping, dict) and _plan_filling(mapping, items, slots, shape):
        return
    try:  # a UserDict's constructor comes first, since it may work something out from the values
        _plan_calling(mapping, items, slots, shape)
    except TypeError as error:
        if not is_ordinary(error):
            raise
        if not isinstance(mapping, UserDict) or not _plan_filling(mapping, items, slots, shape):
            raise


def _flatten(sort: bool, slots: list[Any], mapping: Any) -> tuple[list[Any], Shape]:
    pairs = _pairs(mapping)
    items = dict(pairs)
    if len(items) < len(pairs):
        raise _refusal(type(mapping), "it has several values for one key")
    built_keys = tuple(items)
    shape = Shape(tuple(built_keys[index] for index in order_keys(built_keys)) if sort else built_keys, built_keys)
    _plan(mapping, items, slots, shape)
    return [items[key] for key in shape.keys], shape


def _flatten_with_keys(sort: bool, slots: list[Any], mapping: Any) -> tuple[list[tuple[DictKey, Any]], Shape]:
    values, shape = _flatten(sort, slots, mapping)
    return list(zip(map(DictKey, shape.keys), values, strict=True)), shape


def _fill(cls: type, items: dict[Any, Any]) -> Any:
    if not issubclass(cls, dict):
        mapping: Any = object.__new__(cls)
        object.__setattr__(mapping, "data", items)
        return mapping
    storage = _storage(cls)
    mapping = storage.__new__(cls)
    for key, value in items.items():
        storage.__setitem__(mapping, key, value)
    return mapping


def _unflatten(cls: type, shape: Shape, values: tuple[Any, ...]) -> Any:
    items = dict.fromkeys(shape.built_keys)
    items.update(zip(shape.keys, values, strict=True))
    mirrored = {name: items[name] for name in items if name in shape.mirrors} if shape.mirrors else {}
    layers = [
        _unflatten(kind, inner, tuple(hidden.get(key, items[key]) for key in inner.keys))
        for kind, inner, hidden in getattr(shape, "layers", ())
    ]
    if layers and cls is MappingProxyType:
        return MappingProxyType(layers[0])
    mapping = _construct(cls, items) if shape.by_constructor else _fill(cls, items)
    if layers:
        mapping.maps = layers
    if shape.own_dict and not shape.by_constructor:
        object.__setattr__(mapping, "__dict__", mapping)
    for name, value in (shape.attributes | mirrored).items():
        object.__setattr__(mapping, name, value)
    return mapping


def _registration(cls: type, *, sort: bool) -> Registration:
    options = sort, slots_of(cls)
    flatten = partial(_flatten, *options)
    if sort:  # a registry with dict_order="insertion" looks for this, by whichever resolver it got the answer
        vars(flatten)["_in_insertion_order"] = partial(_registration, cls, sort=False)
    functions = flatten, partial(_unflatten, cls), partial(_flatten_with_keys, *options)
    return Registration(cls, _native.CUSTOM, *functions, derived=True)


def resolve_mappings(cls: type) -> Registration | None:
    """A resolver that makes every `collections.abc.Mapping` a node, with a dict's paths and leaf order.

    A mapping is rebuilt as the same class, in its own order. The attributes of a dict subclass or a UserDict are
    static. Any other class is called with a dict, and refused with TypeError if that would not bring all of it back.

    >>> from collections import Counter
    >>> from freetree import Registry, tree_map
    >>> registry = Registry()
    >>> registry.add_resolver(resolve_mappings)
    >>> tree_map(lambda count: count * 2, Counter("aba"), registry=registry)
    Counter({'a': 4, 'b': 2})
    """
    return _registration(cls, sort=not issubclass(cls, OrderedDict)) if issubclass(cls, Mapping) else None
