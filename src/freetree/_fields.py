"""Registrations for classes that are taken apart field by field: dataclasses, namedtuples and structseqs."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import MemberDescriptorType
from typing import Any

from freetree import _native
from freetree._errors import show_class
from freetree._native import Registration

_IMMUTABLE_TYPE, _BASE_TYPE, _NO_INSTANCES = 1 << 8, 1 << 10, 1 << 7  # bits of type.__flags__


def _class_attribute(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def _is_generated(method: Any) -> bool:
    """Whether the interpreter, dataclasses, attrs or namedtuple wrote this method."""
    method = getattr(method, "__func__", method)
    code = getattr(method, "__code__", None)
    return (
        code is None
        or code.co_qualname.startswith("__create_fn__")
        or code.co_filename.startswith("<attrs generated")
        or str(method.__globals__.get("__name__")).startswith(("namedtuple_", "attr."))
    )


def _constructor_hook(cls: type) -> str | None:
    """The name of a method that the class's author wrote and that rebuilding skips."""
    hooks = "__post_init__", "__attrs_post_init__", "__attrs_pre_init__", "__init__", "__new__", "__setattr__"
    return next((name for name in hooks if not _is_generated(_class_attribute(cls, name))), None)


def _is_disposable(cls: type, name: object) -> bool:
    kind = type(_class_attribute(cls, name)).__name__ if isinstance(name, str) else ""
    return name == "__orig_class__" or kind.replace("_", "").lower().endswith("cachedproperty")


def _refuse_other_state(fields: frozenset[str], slots: Sequence[Any], hook: str, instance: object) -> None:
    cls = type(instance)
    names = [*getattr(instance, "__dict__", {}).copy()]
    for slot in slots:
        try:
            slot.__get__(instance)
        except AttributeError:
            continue
        names.append(slot.__name__)
    for name in names:
        if name not in fields and not _is_disposable(cls, name):
            raise ValueError(
                f"cannot flatten {show_class(cls)}: its attribute {name!r} is not a field, and would be lost, "
                f"because rebuilding does not run {hook}. Declare it as a field (init=False will do), make it a "
                'cached_property, or register the class with register_dataclass(cls, rebuild="init")'
            )


def _guard(cls: type, fields: Iterable[str]) -> tuple[Callable[[Any], None] | None, bool]:
    """A check for state that only the constructor can restore, and whether that may hide in a slot."""
    hook, known = _constructor_hook(cls), frozenset(fields)
    if hook is None:
        return None, False
    slots = [
        slot
        for base in cls.__mro__
        if not base.__flags__ & _IMMUTABLE_TYPE
        for name, slot in vars(base).copy().items()
        if isinstance(slot, MemberDescriptorType) and name not in known
    ]
    return partial(_refuse_other_state, known, slots, hook) if slots or cls.__dictoffset__ else None, bool(slots)


def fields_registration(
    cls: type,
    data: Sequence[str],
    static: Sequence[str],
    *,
    declared: Sequence[str] | None = None,
    init_names: Sequence[str] | None = None,
    serialized_name: str | None = None,
    derived: bool = False,
) -> Registration:
    """Registers `data` as children and `static` as aux data. With `init_names`, the constructor's keywords for
    the two, the class is rebuilt by calling it; otherwise the fields are set in the order `declared`."""
    # These are attribute names, which the interpreter interns anyway; the walker compares their addresses.
    positions = {sys.intern(str(name)): index for index, name in enumerate((*data, *static))}
    storage = []
    direct = _class_attribute(cls, "__getattribute__") is object.__getattribute__
    for name in positions if declared is None else map(sys.intern, map(str, declared)):
        attribute = _class_attribute(cls, name)
        is_slot = isinstance(attribute, MemberDescriptorType)
        direct &= is_slot or not (hasattr(type(attribute), "__set__") or hasattr(type(attribute), "__delete__"))
        storage.append((name, positions[name], attribute if is_slot else None))
    guard, always_guard = _guard(cls, positions) if init_names is None else (None, False)
    return Registration(
        cls,
        _native.DATACLASS,
        fields=tuple(data),
        static_fields=tuple(static),
        storage=tuple(storage),
        init_names=tuple(init_names or ()),
        call_class=init_names is not None,
        direct=direct,
        guard=guard,
        always_guard=always_guard,
        serialized_name=serialized_name,
        derived=derived,
    )


def is_namedtuple_class(cls: type) -> bool:
    fields = getattr(cls, "_fields", None) if issubclass(cls, tuple) else None
    return (
        isinstance(fields, tuple)
        and all(isinstance(name, str) for name in fields)
        and callable(getattr(cls, "_make", None))
        and callable(getattr(cls, "_asdict", None))
    )


def namedtuple_registration(
    cls: type, *, call_class: bool = False, serialized_name: str | None = None, derived: bool = True
) -> Registration:
    fields = tuple(cls._fields)  # type: ignore[attr-defined]
    guard = None if call_class or not cls.__dictoffset__ else _guard(cls, ())[0]
    return Registration(
        cls,
        _native.NAMEDTUPLE,
        fields=fields,
        guard=guard,
        call_class=call_class,
        serialized_name=serialized_name,
        derived=derived,
    )


def is_structseq_class(cls: type) -> bool:
    counts = "n_fields", "n_sequence_fields", "n_unnamed_fields"
    return (
        cls.__bases__ == (tuple,)
        and not cls.__flags__ & _BASE_TYPE
        and all(isinstance(getattr(cls, name, None), int) for name in counts)
    )


def _flatten_structseq(value: Any) -> tuple[Any, Any]:
    # Fields beyond the tuple, such as struct_time.tm_zone, travel as aux data that equality ignores.
    return value, tuple(value.__reduce__()[1][1].items())


def structseq_registration(cls: type) -> Registration | None:
    """None for the likes of sys.version_info, which cannot be made and so stay leaves."""
    if cls.__flags__ & _NO_INSTANCES:
        return None
    return Registration(
        cls,
        _native.CUSTOM,
        _flatten_structseq,
        lambda hidden, children: cls(children, dict(hidden)),
        fields=tuple(getattr(cls, "__match_args__", ())),
        compare_aux=False,
        derived=True,
    )
