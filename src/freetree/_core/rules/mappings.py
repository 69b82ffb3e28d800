"""The resolver that makes every mapping a node."""

from collections import ChainMap, OrderedDict, defaultdict
from collections.abc import Mapping
from functools import partial
from numbers import Number
from typing import Any

from freetree import _native
from freetree._base.errors import show, show_class
from freetree._core.key_order import order_keys
from freetree._core.rules.fields import attributes_of, class_attribute, is_disposable, is_generated, slots_of
from freetree._mappings import Shape
from freetree._native import DictKey, Registration


def _storage(cls: type) -> Any:
    """The built-in class that holds the items of a dict subclass."""
    return OrderedDict if issubclass(cls, OrderedDict) else dict


def _describe_dict(mapping: Any, items: dict[Any, Any], slots: list[Any], shape: Shape) -> None:
    cls = type(mapping)
    shape.own_dict = bool(cls.__dictoffset__) and object.__getattribute__(mapping, "__dict__") is mapping
    held = {} if shape.own_dict else attributes_of(mapping, slots)
    mirrors = frozenset(name for name, value in held.items() if name in items and items[name] is value)
    others = {name: value for name, value in held.items() if name not in mirrors and not is_disposable(cls, name)}
    if not is_generated(class_attribute(cls, "__setitem__")) and any(type(v).__hash__ is None for v in others.values()):
        shape.by_constructor = True  # it keeps books on its items, which a copy must not share
        return
    shape.mirrors, shape.attributes = mirrors, others
    if isinstance(mapping, defaultdict):
        others["default_factory"] = mapping.default_factory


def _refusal(cls: type, reason: str) -> TypeError:
    return TypeError(
        f"cannot treat {show_class(cls)} as a mapping node: it is rebuilt by calling it with a dict, which {reason}; "
        "give it functions of its own with register_pytree_node, or stop there with is_leaf"
    )


def _construct(cls: type, items: dict[Any, Any]) -> Any:
    keys = set(items)
    try:
        mapping = cls(items)
    except Exception as error:
        raise _refusal(cls, f"raised {show(error)}") from error
    if set(mapping) != keys:
        raise _refusal(cls, "gave other keys")
    return mapping


def _is_setting(name: str, value: object) -> bool:
    """Whether an attribute is the user's to choose, as opposed to private storage or a cache."""
    return not name.startswith("_") or (isinstance(value, str | Number) and "hash" not in name)


def _check_constructor(mapping: Any, items: dict[Any, Any], slots: list[Any]) -> None:
    """Refuses a mapping that calling its class would not bring back."""
    cls = type(mapping)
    remade = attributes_of(_construct(cls, dict(items)), slots)
    for name, value in attributes_of(mapping, slots).items():
        if not _is_setting(name, value) or is_disposable(cls, name) or (name == "maps" and issubclass(cls, ChainMap)):
            continue
        try:
            kept = name in remade and bool(remade[name] is value or remade[name] == value)
        except (TypeError, ValueError):
            kept = False
        if not kept and getattr(value, "__self__", None) is None:  # methods of its storage are bound afresh
            raise _refusal(cls, f"would lose its attribute {name!r}")


def _flatten(sort: bool, slots: list[Any], mapping: Any) -> tuple[list[Any], Shape]:
    is_dict = isinstance(mapping, dict)
    items = dict(list(_storage(type(mapping)).items(mapping) if is_dict else mapping.items()))
    built_keys = tuple(items)
    shape = Shape(tuple(built_keys[index] for index in order_keys(built_keys)) if sort else built_keys, built_keys)
    if is_dict:
        _describe_dict(mapping, items, slots, shape)
    if not is_dict or shape.by_constructor:
        shape.by_constructor = True
        _check_constructor(mapping, items, slots)
    return [items[key] for key in shape.keys], shape


def _flatten_with_keys(sort: bool, slots: list[Any], mapping: Any) -> tuple[list[tuple[DictKey, Any]], Shape]:
    values, shape = _flatten(sort, slots, mapping)
    return list(zip(map(DictKey, shape.keys), values, strict=True)), shape


def _unflatten(cls: type, shape: Shape, values: tuple[Any, ...]) -> Any:
    items = dict.fromkeys(shape.built_keys)
    items.update(zip(shape.keys, values, strict=True))
    if shape.by_constructor:
        return _construct(cls, items)
    storage = _storage(cls)
    mapping = storage.__new__(cls)
    for key, value in items.items():
        storage.__setitem__(mapping, key, value)
    if shape.own_dict:
        object.__setattr__(mapping, "__dict__", mapping)
    for name, value in {**shape.attributes, **{key: items[key] for key in items if key in shape.mirrors}}.items():
        object.__setattr__(mapping, name, value)
    return mapping


def _resolve(cls: type, *, sort: bool) -> Registration | None:
    if not issubclass(cls, Mapping):
        return None
    options = sort and not issubclass(cls, OrderedDict), slots_of(cls)
    functions = partial(_flatten, *options), partial(_unflatten, cls), partial(_flatten_with_keys, *options)
    return Registration(cls, _native.CUSTOM, *functions, derived=True)


def resolve_mappings(cls: type) -> Registration | None:
    """A resolver that makes every `collections.abc.Mapping` a node, with a dict's paths and leaf order.

    A mapping is rebuilt as the same class, in its own order. A dict subclass is filled directly, and its
    attributes are static; any other class is called with a dict.

    >>> from collections import Counter
    >>> from freetree import Registry, tree_map
    >>> registry = Registry()
    >>> registry.add_resolver(resolve_mappings)
    >>> tree_map(lambda count: count * 2, Counter("aba"), registry=registry)
    Counter({'a': 4, 'b': 2})
    """
    return _resolve(cls, sort=True)


# What a registry with dict_order="insertion" asks instead.
vars(resolve_mappings)["_in_insertion_order"] = partial(_resolve, sort=False)
