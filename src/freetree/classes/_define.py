"""`auto_pytree` and `field`: makes a class a dataclass, gives it its members and registers it."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import FunctionType
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack, dataclass_transform, overload

from freetree._base.errors import show, show_class
from freetree._base.shutdown import allow_imports
from freetree._core.registry import check_class, default_registry
from freetree._core.rules.dataclasses import dataclass_registration
from freetree._core.rules.fields import class_attribute, is_generated
from freetree.classes._equality import has_generated_eq, make_eq
from freetree.classes._hints import SCOPE, class_name, field_hints, find_scope
from freetree.classes._members import Members, readable_repr
from freetree.classes._static import WeightWatch, is_guessed_callable, is_static

T = TypeVar("T")

_SETTINGS = "__pytree_settings__"
_JSON_MEMBERS = ("to_dict", "from_dict", "to_json", "from_json")


class DataclassOptions(TypedDict, total=False):
    init: bool
    repr: bool
    eq: bool
    order: bool
    unsafe_hash: bool
    match_args: bool
    kw_only: bool
    slots: bool
    weakref_slot: bool


OPTIONS = frozenset({"meta_fields", "json_serializable", "frozen", "rebuild", *DataclassOptions.__optional_keys__})


class _Settings(NamedTuple):
    """The options that subclasses inherit, besides `frozen`."""

    meta_fields: frozenset[str] = frozenset()
    json_serializable: bool = True
    rebuild: Literal["fields", "init"] = "fields"


class _Withheld:
    """Hides an inherited JSON method from a class with json_serializable=False."""

    def __get__(self, instance: object, owner: type) -> Any:
        raise AttributeError(f"{show_class(owner)} has no JSON methods, because json_serializable is False")


def field(pytree_node: bool | None = None, *, metadata: Mapping[str, Any] | None = None, **kwargs: Any) -> Any:
    """`dataclasses.field`, for a field that is data (True), static (False) or whichever its hint suggests (None).

    >>> from freetree import tree_leaves
    >>> @auto_pytree
    ... class Attention:
    ...     scale: float
    ...     heads: int = field(pytree_node=False, default=8)
    >>> tree_leaves(Attention(0.5))
    [0.5]
    """
    metadata = {"pytree_node": None, **(metadata or {})}
    if pytree_node is not None:
        metadata["pytree_node"] = pytree_node
    return dataclasses.field(metadata=metadata, **kwargs)


def _annotated_names(cls: type) -> Iterable[str]:
    if sys.version_info >= (3, 14):
        allow_imports()
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    names: Iterable[str] = vars(cls).get("__annotations__", ())
    return names


def _follow_copy(old: type, new: type) -> None:
    """slots=True makes a second class, while `super()` and frozen's `__setattr__` go on naming the first."""
    for member in vars(new).values():
        pending = [member, *(getattr(member, part, None) for part in ("__func__", "fget", "fset", "fdel", "func"))]
        for function in [*pending, *(getattr(function, "__wrapped__", None) for function in pending)]:
            for cell in function.__closure__ or () if isinstance(function, FunctionType) else ():
                with suppress(ValueError):  # an empty cell
                    if cell.cell_contents is old:
                        cell.cell_contents = new


def _make_dataclass(cls: type, frozen: bool | None, options: dict[str, Any]) -> type:
    if frozen is None:
        frozen = any(getattr(vars(base).get("__dataclass_params__"), "frozen", False) for base in cls.__mro__)
    # dataclass would take an inherited method for the default of a field that has its name.
    for name in {"replace", "register", *_JSON_MEMBERS}.intersection(_annotated_names(cls)).difference(vars(cls)):
        if class_attribute(cls, name) in (None, vars(Members).get(name)):
            setattr(cls, name, dataclasses.field())
    new: type = dataclasses.dataclass(cls, **options | {"frozen": frozen, "repr": False})
    if new is not cls:
        _follow_copy(cls, new)
    return new


def _check_reuse(cls: Any, options: dict[str, Any]) -> None:
    """A class is made a dataclass only once, so the options must be those that it has."""
    known = {"slots": "__slots__" in vars(cls), "kw_only": any(f.kw_only for f in dataclasses.fields(cls))}
    for name, wanted in options.items():
        if name != "repr" and wanted not in (None, getattr(cls.__dataclass_params__, name, known.get(name, wanted))):
            raise TypeError(
                f"{show_class(cls)} is already a dataclass, made without {name}={wanted}; give that option to "
                "@dataclass, or as a class keyword if the class extends PyTree"
            )


def prepare_to_repeat(cls: Any, params: Any) -> None:
    """Gives a finished class back the `field()` objects that `dataclass` used up, for a second `@dataclass`."""
    first = cls.__dataclass_params__
    names = ("init", "eq", "order", "unsafe_hash", "frozen", "kw_only", "slots")
    differs = any(getattr(first, name, None) != getattr(params, name, None) for name in names)
    if differs or first.order or first.unsafe_hash or "__slots__" in vars(cls):
        raise TypeError(
            f"{show_class(cls)} is already a dataclass; remove @dataclass, and give its options as class keywords"
        )
    own = set(_annotated_names(cls))
    for declared in dataclasses.fields(cls):
        if declared.name in own and vars(cls).get(declared.name, declared.default) is declared.default:
            setattr(cls, declared.name, declared)
    if first.frozen:
        del cls.__setattr__, cls.__delattr__


def _has_own_repr(cls: type) -> bool:
    method = class_attribute(cls, "__repr__")
    return not is_generated(getattr(method, "__wrapped__", method))


def _add_members(cls: type, json_serializable: bool) -> None:
    """Whatever the class or a base of it defines stays."""
    fields = {field.name for field in dataclasses.fields(cls)}
    for name in {"replace", *_JSON_MEMBERS} - fields:
        ours, present = vars(Members)[name], class_attribute(cls, name)
        if json_serializable or name == "replace":
            if present is None or isinstance(present, _Withheld):
                setattr(cls, name, ours)
        elif present is ours:
            setattr(cls, name, _Withheld())


def _register(cls: Any, settings: _Settings) -> None:
    data: list[str] = []
    static: list[str] = []
    guessed: set[str] = set()
    for declared, hint in field_hints(cls):
        hint.touch()
        if declared.keyword or settings.rebuild == "fields":
            (static if is_static(cls, declared, hint, settings.meta_fields) else data).append(declared.name)
            if static[-1:] == [declared.name] and is_guessed_callable(declared, hint, settings.meta_fields):
                guessed.add(declared.name)
    vars(cls)[SCOPE].function.source = {}
    frozen = cls.__dataclass_params__.frozen
    watch = WeightWatch(cls, guessed) if guessed else None
    name = class_name(cls)
    registration = dataclass_registration(cls, data, static, settings.rebuild, serialized_name=name, watch=watch)
    default_registry._add(registration, replace=True)
    cls.__pytree_meta__ = {"data_fields": tuple(data), "meta_fields": tuple(static), "frozen": frozen}


def define(
    cls: type,
    meta_fields: Iterable[str] | None = None,
    json_serializable: bool | None = None,
    frozen: bool | None = None,
    rebuild: Literal["fields", "init"] | None = None,
    **options: Any,
) -> type:
    check_class(cls)
    if hasattr(cls, "__attrs_attrs__"):
        raise TypeError(f"{show_class(cls)} is an attrs class; make it a node with register_dataclass instead")
    if "__dataclass_fields__" in vars(cls):
        _check_reuse(cls, {"frozen": frozen, **options})
        wants_repr = options.get("repr", cls.__dataclass_params__.repr)  # type: ignore[attr-defined]
    else:
        cls, wants_repr = _make_dataclass(cls, frozen, options), options.get("repr", True)

    named = [meta_fields] if isinstance(meta_fields, str) else list(meta_fields or ())
    fields = [declared.name for declared in dataclasses.fields(cls)]
    if unknown := [name for name in named if name not in fields]:
        raise ValueError(f"meta_fields names {show(unknown)}, but the fields of {show_class(cls)} are {show(fields)}")
    inherited = [vars(base)[_SETTINGS] for base in cls.__mro__ if _SETTINGS in vars(base)] or [_Settings()]
    settings = _Settings(
        frozenset(named).union(*(parent.meta_fields for parent in inherited)),
        inherited[0].json_serializable if json_serializable is None else json_serializable,
        inherited[0].rebuild if rebuild is None else rebuild,
    )
    setattr(cls, _SETTINGS, settings)
    if SCOPE not in vars(cls):
        setattr(cls, SCOPE, find_scope(cls))
    if wants_repr and not _has_own_repr(cls):
        cls.__repr__ = readable_repr  # type: ignore[method-assign, assignment]
    if has_generated_eq(cls):
        cls.__eq__ = make_eq(cls)  # type: ignore[method-assign, assignment]
    _add_members(cls, settings.json_serializable)
    _register(cls, settings)
    return cls


@overload
def auto_pytree(
    cls: type[T],
    meta_fields: Iterable[str] | None = None,
    json_serializable: bool | None = None,
    frozen: bool | None = None,
    *,
    rebuild: Literal["fields", "init"] | None = None,
    **options: Unpack[DataclassOptions],
) -> type[T]: ...
@overload
def auto_pytree(
    cls: None = None,
    meta_fields: Iterable[str] | None = None,
    json_serializable: bool | None = None,
    frozen: bool | None = None,
    *,
    rebuild: Literal["fields", "init"] | None = None,
    **options: Unpack[DataclassOptions],
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(field_specifiers=(field, dataclasses.field))
def auto_pytree(
    cls: Any = None,
    meta_fields: Iterable[str] | None = None,
    json_serializable: bool | None = None,
    frozen: bool | None = None,
    *,
    rebuild: Literal["fields", "init"] | None = None,
    **options: Unpack[DataclassOptions],
) -> Any:
    """Make a class a dataclass and a node, with `replace`, a readable repr and, by default, the JSON methods.

    Fields hinted as text, classes or functions are static, as are those in `meta_fields`; `field` overrides both.
    An option left at None is inherited, or else `json_serializable=True`, `frozen=False` and `rebuild="fields"`.
    The other options are those of `dataclasses.dataclass`.

    >>> from freetree import tree_map
    >>> @auto_pytree
    ... class Layer:
    ...     weight: float
    ...     name: str = "dense"
    >>> tree_map(lambda x: x * 2, Layer(1.5))
    Layer(
      weight : 3.0
      name : dense
    )
    """
    if unknown := sorted(options.keys() - OPTIONS):
        raise TypeError(f"auto_pytree has no option {unknown[0]!r}; it takes {', '.join(sorted(OPTIONS))}")
    if meta_fields is not None and not isinstance(meta_fields, str):
        meta_fields = tuple(meta_fields)  # the decorator may be applied more than once

    def decorate(cls: type) -> type:
        return define(cls, meta_fields, json_serializable, frozen, rebuild, **options)

    return decorate if cls is None else decorate(cls)
