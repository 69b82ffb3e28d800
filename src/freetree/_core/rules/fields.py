"""Registrations for classes that are taken apart field by field: dataclasses, namedtuples and structseqs."""

import sys
from collections.abc import Callable, Iterable, Sequence
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, WrapperDescriptorType
from typing import Any, NamedTuple, cast

from freetree import _native
from freetree._base.errors import show_class
from freetree._native import Registration

_IMMUTABLE_TYPE, _BASE_TYPE, _NO_INSTANCES = 1 << 8, 1 << 10, 1 << 7  # bits of type.__flags__
_HASH_CACHE = "_attrs_cached_hash"  # the attribute behind attrs' cache_hash=True, which its __hash__ expects to find
_HASH_WORDS = frozenset({"hash", "hashcode", "cache", "cached", "code", "value"})


def class_attribute(cls: type, name: str) -> Any:
    """What the class or its nearest base defines under `name`, without running a descriptor; else None."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def is_generated(method: Any) -> bool:
    """Whether the interpreter, dataclasses, attrs or namedtuple wrote this method."""
    method = getattr(method, "__func__", method)
    if not isinstance(method, FunctionType):
        return method is None or isinstance(method, BuiltinFunctionType | WrapperDescriptorType)
    return (
        method.__code__.co_qualname.startswith("__create_fn__")
        or method.__code__.co_filename.startswith("<attrs generated")
        or str(method.__globals__.get("__name__")).startswith(("namedtuple_", "attr."))
    )


def constructor_hook(cls: type) -> str | None:
    """The name of a method that the class's author wrote and that rebuilding skips."""
    hooks = "__post_init__", "__attrs_post_init__", "__attrs_pre_init__", "__init__", "__new__", "__setattr__"
    return next((name for name in hooks if not is_generated(class_attribute(cls, name))), None)


def is_disposable(cls: type, name: object) -> bool:
    """Whether an instance attribute is a cache or a note, which a rebuilt object can do without."""
    kind = type(class_attribute(cls, name)).__name__ if isinstance(name, str) else ""
    if name in ("__orig_class__", _HASH_CACHE) or kind.replace("_", "").lower().endswith("cachedproperty"):
        return True
    # On a class with slots, attrs turns each cached property into a slot that its own __getattr__ fills.
    fillers = [vars(base).get("__getattr__") for base in cls.__mro__]
    return any(name in getattr(f, "__globals__", {}).get("cached_properties", ()) for f in fillers if is_generated(f))


def _words(name: str) -> list[str]:
    return [word for word in name.strip("_").rpartition("__")[2].lower().split("_") if word]  # without a class's prefix


def is_cached_hash(name: str, value: object) -> bool:
    words = _words(name)
    return type(value) is int and name.startswith("_") and "hash" in name and _HASH_WORDS.issuperset(words)


def is_cache(cls: type, name: Any, value: object) -> bool:
    """Whether an attribute says that it is a cache. A number such as `_cache_size` is a setting."""
    if not isinstance(name, str):
        return False
    is_filled_later = name.startswith("_") and value is not None and not isinstance(value, str | int | float)
    named_so = is_filled_later and not {"cache", "cached", "memo"}.isdisjoint(_words(name))
    return named_so or is_cached_hash(name, value) or is_disposable(cls, name)


def slots_of(cls: type) -> list[MemberDescriptorType]:
    """The slots that Python code declared, in the class or its bases."""
    bases = [base for base in cls.__mro__ if not base.__flags__ & _IMMUTABLE_TYPE]
    return [slot for base in bases for slot in vars(base).copy().values() if isinstance(slot, MemberDescriptorType)]


def _instance_dict(instance: object) -> dict[str, Any]:
    if not isinstance(class_attribute(type(instance), "__dict__"), property):
        found: dict[str, Any] = object.__getattribute__(instance, "__dict__")
        return found
    state: Any = object.__getstate__(instance)  # reads the real one, which the class's property hides
    return (state[0] if isinstance(state, tuple) else state) or {}


def attributes_of(instance: object, slots: Iterable[MemberDescriptorType]) -> dict[str, Any]:
    """What the instance holds in its `__dict__` and in those of `slots` that are set."""
    found = dict.copy(_instance_dict(instance)) if type(instance).__dictoffset__ else {}
    for slot in slots:
        try:
            found[slot.__name__] = slot.__get__(instance)
        except AttributeError:
            continue
    return found


def copy_further_attributes(source: object, copy: object) -> None:
    """Give a new object the attributes that it lacks and `source` has, but for caches."""
    cls, slots = type(source), slots_of(type(source))
    present = attributes_of(copy, slots)
    for name, value in attributes_of(source, slots).items():
        if name not in present and not is_cache(cls, name, value):
            object.__setattr__(copy, name, value)


def _is_data_descriptor(attribute: object) -> bool:
    kind = type(attribute)
    return kind is not MemberDescriptorType and (hasattr(kind, "__set__") or hasattr(kind, "__delete__"))


def caches_hash(cls: type) -> bool:
    return _HASH_CACHE in getattr(getattr(cls.__hash__, "__code__", None), "co_names", ())


def allocate(cls: type, values: Iterable[tuple[str, Any]]) -> Any:
    """What the builder does in C: an instance with these attributes, for which no constructor has run."""
    instance: Any = object.__new__(cls)
    for name, value in values:
        object.__setattr__(instance, name, value)
    if caches_hash(cls):
        object.__setattr__(instance, _HASH_CACHE, None)
    return instance


class Guard(NamedTuple):
    """Refuses an instance with state besides its fields, which rebuilding would lose."""

    fields: tuple[str, ...]
    slots: tuple[MemberDescriptorType, ...]  # those that are not fields
    hook: str | None  # of the constructor, which the class may count on to make its caches
    known: frozenset[str] = frozenset()  # the fields, and what the class says is disposable

    def objection(self, instance: object) -> str | None:
        cls, held = type(instance), attributes_of(instance, self.slots)
        others = [name for name in held if name not in self.known]
        if others and self.hook is None:
            others = [name for name in others if not is_cache(cls, name, held[name])]
        if others and any(_is_data_descriptor(class_attribute(cls, name)) for name in self.fields):
            # A descriptor keeps its field under some other name, and does so again when the object is rebuilt.
            rebuilt = allocate(cls, [(name, getattr(instance, name)) for name in self.fields])
            restored = attributes_of(rebuilt, self.slots)
            others = [name for name in others if name not in restored]
        if not others:
            return None
        because = f", because rebuilding does not run {self.hook}" if self.hook else ""
        otherwise = 'register the class with rebuild="init"' if self.hook else "keep it outside the object"
        return (
            f"its attribute {others[0]!r} is not a field, and would be lost{because}. Declare it as a field "
            f"(init=False will do), make it a cached_property, or {otherwise}"
        )

    def __call__(self, instance: object) -> None:
        if objection := self.objection(instance):
            raise ValueError(f"cannot flatten {show_class(type(instance))}: {objection}")


def state_guard(cls: type, fields: tuple[str, ...]) -> Guard | None:
    """None if the class has no room for anything but its fields and its caches."""
    defined = {"__orig_class__", _HASH_CACHE}.union(*(vars(base).copy() for base in cls.__mro__[:-1]))
    known = frozenset(fields).union(name for name in defined if is_disposable(cls, name))
    slots = tuple(slot for slot in slots_of(cls) if slot.__name__ not in known)
    return Guard(fields, slots, constructor_hook(cls), known) if slots or cls.__dictoffset__ else None


def fields_registration(
    cls: type,
    data: Sequence[str],
    static: Sequence[str],
    *,
    declared: Sequence[str] | None = None,
    init_names: Sequence[str] | None = None,
    serialized_name: str | None = None,
    derived: bool = False,
    watch: Callable[[str, Any], bool] | None = None,
    unflatten: Callable[..., Any] | None = None,  # only kept, for a dialect to find
    guarded: bool = True,  # False if the caller answers for attributes that are not fields
) -> Registration:
    """Registers `data` as children and `static` as aux data. With `init_names`, the constructor's keywords for
    the two, the class is rebuilt by calling it; otherwise the fields are set in the order `declared`."""
    # These are attribute names, which the interpreter interns anyway; the walker compares their addresses.
    positions = {sys.intern(str(name)): index for index, name in enumerate((*data, *static))}
    names = tuple(positions if declared is None else map(sys.intern, map(str, declared)))
    storage = []
    direct = class_attribute(cls, "__getattribute__") is object.__getattribute__
    for name in names:
        attribute = class_attribute(cls, name)
        if init_names is None and isinstance(attribute, property) and attribute.fset is None:
            raise TypeError(
                f"cannot register {show_class(cls)}: its field {name!r} is a read-only property, which rebuilding "
                'cannot set; list the attribute behind it instead, or pass rebuild="init"'
            )
        direct &= not _is_data_descriptor(attribute)
        storage.append((name, positions[name], attribute if isinstance(attribute, MemberDescriptorType) else None))
    guard = state_guard(cls, names) if guarded and init_names is None else None
    return Registration(
        cls,
        _native.DATACLASS,
        unflatten=unflatten,
        fields=tuple(data),
        static_fields=tuple(static),
        storage=tuple(storage),
        init_names=tuple(init_names or ()),
        call_class=init_names is not None,
        direct=direct,
        guard=cast("Any", guard),
        watch=watch,
        always_guard=bool(guard and guard.slots),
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
    guard = None if call_class or not cls.__dictoffset__ else state_guard(cls, ())
    return Registration(
        cls,
        _native.NAMEDTUPLE,
        fields=fields,
        guard=cast("Any", guard),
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
    return value, tuple(value.__reduce__()[1][1].items()) if type(value).n_fields > len(value) else ()


def structseq_registration(cls: type) -> Registration | None:
    """None for the likes of sys.version_info, which cannot be made and so stay leaves."""
    if cls.__flags__ & _NO_INSTANCES:
        return None
    return Registration(
        cls,
        _native.CUSTOM,
        _flatten_structseq,
        lambda hidden, children: cls(children, dict(hidden)) if hidden else cls(children),
        fields=tuple(getattr(cls, "__match_args__", ())),
        compare_aux=False,
        derived=True,
    )
