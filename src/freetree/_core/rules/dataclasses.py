"""Which fields of a dataclass or attrs class are data, and which are static."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from freetree import _native
from freetree._base.errors import show, show_class
from freetree._base.shutdown import allow_imports
from freetree._core.rules.fields import (
    allocate,
    caches_hash,
    class_attribute,
    fields_registration,
    is_generated,
    is_namedtuple_class,
    namedtuple_registration,
)
from freetree._native import Registration

_TAKES_ANY_KEYWORD = 8  # a bit of co_flags


class Field(NamedTuple):
    name: str
    keyword: str | None  # in the constructor, if that takes it
    metadata: Mapping[str, Any]
    source: Any = None  # the library's own description


def _keyword(attribute: Any) -> str | None:
    return getattr(attribute, "alias", attribute.name.lstrip("_")) if attribute.init else None  # from attrs 22.2


def declared_fields(cls: type) -> list[Field] | None:
    """The fields of a dataclass or attrs class in declaration order, or None for another class."""
    for base in cls.__mro__:
        if "__dataclass_fields__" in vars(base):
            allow_imports()
            import dataclasses

            return [Field(f.name, f.name if f.init else None, f.metadata, f) for f in dataclasses.fields(base)]
        if "__attrs_attrs__" in vars(base):
            return [Field(a.name, _keyword(a), a.metadata, a) for a in vars(base)["__attrs_attrs__"]]
    return None


def marked_static(metadata: Mapping[str, Any]) -> bool | None:
    """What a field's metadata says about its being static, if anything."""
    if metadata.get("pytree_node") is not None:
        return not metadata["pytree_node"]
    return None if metadata.get("static") is None else bool(metadata["static"])


def constructor_objection(cls: type, keywords: Iterable[str]) -> str | None:
    """Why `cls` cannot be called with just these keywords, if its signature shows that."""
    allow_imports()
    import inspect

    try:
        inspect.signature(cls).bind(**dict.fromkeys(keywords))
    except TypeError as error:
        return str(error)
    except (ValueError, NameError):  # no signature to go by
        pass
    return None


def has_plain_init(cls: type) -> bool:
    """Whether calling `cls` only runs an `__init__`, to which the order of its keywords cannot matter."""
    init = class_attribute(cls, "__init__")
    return (
        type(cls).__call__ is type.__call__
        and class_attribute(cls, "__new__") is object.__new__
        and isinstance(init, FunctionType)
        and not init.__code__.co_flags & _TAKES_ANY_KEYWORD
    )


def init_only_stores(cls: type, names: Iterable[str]) -> bool:
    """Whether calling a dataclass with these keywords only stores every field in order, before any `__post_init__`."""
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    init, declared = vars(owner)["__init__"], class_attribute(cls, "__dataclass_fields__")
    if declared is None or vars(owner).get("__dataclass_fields__") is not declared or not has_plain_init(cls):
        return False
    parameters = init.__code__.co_varnames[1 : init.__code__.co_argcount + init.__code__.co_kwonlyargcount]
    return (
        is_generated(init)
        and is_generated(class_attribute(cls, "__setattr__"))
        and set(parameters) == set(names) == {field.name for field in declared_fields(cls) or ()}
    )


def _names(given: Iterable[str], argument: str) -> list[str]:
    names = list(given)
    if isinstance(given, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be a list of field names, got {show(given)}")
    return names


def _check_lists(cls: type, listed: list[str], fields: list[Field], by_init: bool) -> None:
    declared, times = dict.fromkeys(field.name for field in fields), Counter(listed)
    problems = {
        "listed twice": sorted(name for name in times if times[name] > 1),
        "missing": [name for name in declared if name not in times],
        "unknown": [name for name in listed if name not in declared],
    }
    if found := "; ".join(f"{problem}: {names}" for problem, names in problems.items() if names):
        which = "init=True field" if by_init else "field"
        raise ValueError(f"data_fields and meta_fields must name each {which} of {show_class(cls)} once; {found}")


def dataclass_registration(
    cls: type,
    data_fields: Iterable[str] | None = None,
    meta_fields: Iterable[str] | None = None,
    rebuild: str = "fields",
    *,
    serialized_name: str | None = None,
    derived: bool = False,
    watch: Callable[[str, Any], bool] | None = None,
    guarded: bool = True,
) -> Registration:
    if rebuild not in ("fields", "init"):
        raise ValueError(f'rebuild must be "fields" or "init", got {show(rebuild)}')
    by_init = rebuild == "init"
    fields = declared_fields(cls)
    if fields is not None and by_init:
        fields = [field for field in fields if field.keyword]  # the constructor makes the others again

    if data_fields is not None and meta_fields is not None:
        data, static = _names(data_fields, "data_fields"), _names(meta_fields, "meta_fields")
        if fields is None:
            fields = [Field(name, name, {}) for name in dict.fromkeys(data + static)]
        _check_lists(cls, data + static, fields, by_init)
    elif data_fields is not None or meta_fields is not None:
        raise TypeError("data_fields and meta_fields must both be given, or neither")
    elif fields is not None:
        data = [field.name for field in fields if not marked_static(field.metadata)]
        static = [field.name for field in fields if marked_static(field.metadata)]
    elif is_namedtuple_class(cls):
        return namedtuple_registration(cls, call_class=by_init, serialized_name=serialized_name, derived=derived)
    else:
        raise TypeError(
            f"{show_class(cls)} is not a dataclass or attrs class; apply @dataclass first, or give both "
            "data_fields and meta_fields"
        )

    keywords = {field.name: field.keyword or field.name for field in fields}
    if by_init and (objection := constructor_objection(cls, keywords.values())):
        raise TypeError(
            f'rebuild="init" calls {show_class(cls)} with its fields as keywords, which fails: {objection}; use '
            'rebuild="fields", or register_pytree_node'
        )
    registration = fields_registration(
        cls,
        data,
        static,
        declared=list(keywords),
        init_names=[keywords[name] for name in data + static] if by_init else None,
        serialized_name=serialized_name,
        derived=derived,
        watch=watch,
        guarded=guarded,
    )
    return _resetting_hash(registration, derived) if caches_hash(cls) and not by_init else registration


class _Flatten(NamedTuple):
    data: tuple[str, ...]
    static: tuple[str, ...]
    guard: Any

    def __call__(self, instance: object) -> tuple[list[Any], tuple[Any, ...]]:
        if self.guard:
            self.guard(instance)
        return [getattr(instance, name) for name in self.data], tuple(getattr(instance, name) for name in self.static)


class _Unflatten(NamedTuple):
    cls: type
    names: tuple[str, ...]

    def __call__(self, static: tuple[Any, ...], children: tuple[Any, ...]) -> Any:
        return allocate(self.cls, zip(self.names, (*children, *static), strict=True))


def _resetting_hash(native: Registration, derived: bool) -> Registration:
    """For attrs' cache_hash=True: each new object needs an empty cache, which the builder cannot give it. The
    functions are tuples, so that registering the class twice gives equal registrations."""
    return Registration(
        native.cls,
        _native.CUSTOM,
        _Flatten(native.fields, native.static_fields, native.guard),
        _Unflatten(native.cls, native.fields + native.static_fields),
        fields=native.fields,
        static_fields=native.static_fields,
        serialized_name=native.serialized_name,
        derived=derived,
    )


def resolve_dataclasses(cls: type) -> Registration | None:
    """A resolver that makes every dataclass and attrs class a node, as `register_dataclass(cls)` would.

    One that is also a dict is left to `resolve_mappings`.

    >>> from dataclasses import dataclass
    >>> from freetree import Registry, tree_map
    >>> registry = Registry()
    >>> registry.add_resolver(resolve_dataclasses)
    >>> @dataclass
    ... class Point:
    ...     x: int
    >>> tree_map(abs, Point(-1), registry=registry)
    Point(x=1)
    """
    if declared_fields(cls) is None or issubclass(cls, dict):
        return None
    return dataclass_registration(cls, derived=True)
