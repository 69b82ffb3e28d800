"""Reads type hints the same way on every Python version, whether they are objects, strings or half defined."""

import builtins
import sys
import typing
from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from types import CodeType, FrameType, NoneType, UnionType
from typing import Any, NamedTuple

from freetree._core.rules.dataclasses import Field, declared_fields

SCOPE = "__pytree_scope__"  # the class attribute that holds a Scope
_MOST_STEPS = 1000  # in unwrapping one hint; only an alias that stands for itself takes more
_WRAPPERS = frozenset({"Annotated", "Final", "Required", "NotRequired", "ReadOnly"})


class _Undefined(type):
    """Stands in for a name that does not exist, or not yet, so that the rest of a hint can be read."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(typing, name, cls)  # as in `abc.Callable`

    def __getitem__(cls, item: object) -> Any:
        return cls

    def __call__(cls, *args: object, **kwargs: object) -> Any:
        return cls


_UNDEFINED = _Undefined("undefined", (), {})


class _Fallback(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return getattr(typing, name, _UNDEFINED)  # as if imported under TYPE_CHECKING


class _Recorder(dict[str, Any]):
    """Keeps those names of a function that are asked for, so that a class does not hold on to all its locals."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.source = names

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self.source[name])


class Scope(NamedTuple):
    """The names around a class statement."""

    module: dict[str, Any]
    function: _Recorder


def _module_names(cls: type) -> dict[str, Any]:
    return getattr(sys.modules.get(cls.__module__), "__dict__", {})


def find_scope(cls: type) -> Scope:
    """The scope of a class whose statement is running now."""
    function, _, _ = cls.__qualname__.rpartition(".<locals>.")
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == cls.__module__ and frame.f_code.co_qualname == (function or "<module>"):
            return Scope(frame.f_globals, _Recorder(frame.f_locals if function else {}))
        frame = frame.f_back
    return Scope(_module_names(cls), _Recorder({}))


@lru_cache(maxsize=1024)
def _compile(text: str) -> CodeType:
    return compile(f"({text}\n)", "<type hint>", "eval")


def _evaluate(text: str, owner: type, extra: Mapping[str, Any]) -> Any:
    scope = vars(owner).get(SCOPE) or Scope(_module_names(owner), _Recorder({}))
    # A class body's other names are defaults and methods, which must not hide the types that they are named for.
    inner = {name: value for name, value in vars(owner).copy().items() if _is_hint(value)}
    own = {parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())}
    own[owner.__name__] = owner
    names = ChainMap(dict(extra), own, inner, scope.function, scope.module, vars(builtins), _Fallback())
    try:
        return eval(_compile(text), {}, names)  # the class's own source, as typing.get_type_hints runs it
    except (SyntaxError, ImportError, NameError, AttributeError, LookupError, TypeError, ValueError):  # it is no type
        return Any


def _is_hint(value: object) -> bool:
    return isinstance(value, type) or typing.get_origin(value) is not None or _is_alias(value)


def _is_alias(value: object) -> bool:
    return type(value).__name__ == "TypeAliasType"


def _follow(reference: Any, owner: type) -> Any:
    """What a ForwardRef stands for."""
    try:  # from 3.14 on, a deferred annotation knows the variable that it refers to
        return reference.__cell__.cell_contents
    except (AttributeError, ValueError):
        return _evaluate(reference.__forward_arg__, owner, getattr(reference, "__extra_names__", None) or {})


def class_name(cls: type) -> str:
    """What stored files call a class."""
    return f"{cls.__module__}.{cls.__qualname__}"


def is_subclass(cls: type, base: type) -> bool:
    try:
        return issubclass(cls, base)
    except TypeError:  # a protocol that cannot be checked
        return False


class Option(NamedTuple):
    """One member of a union. `object` stands for anything."""

    origin: type
    args: tuple["Hint", ...] = ()
    values: tuple[Any, ...] | None = None  # a Literal's

    def arg(self, index: int) -> "Hint":
        return self.args[index] if index < len(self.args) else ANY

    def admits(self, value: object) -> bool:
        """Whether the value is of this kind, whatever it holds."""
        cls = type(value)
        if self.values is not None:
            return cls is self.origin and value in self.values
        if self.origin in (int, float, complex) and cls in (bool, int, float):
            return cls is int or (cls is float and self.origin is not int)
        return is_subclass(cls, self.origin)


class Hint:
    """An annotation, with the class that it was written in and the types that its variables stand for."""

    def __init__(self, annotation: Any, owner: type = object, variables: Mapping[Any, "Hint"] | None = None) -> None:
        self.annotation = annotation
        self._owner = owner
        self._variables = variables or {}
        # A recursive alias gives new hints at each level, which must still be recognised as the same.
        self._key = id(annotation), id(owner), *self._variables.items()
        self._hash = hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hint) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def options(self) -> list[Option]:
        """The union that the hint comes to, without aliases, wrappers and references."""
        options: list[Option] = []
        pending = [self]
        for _ in range(_MOST_STEPS):
            if not pending:
                return options
            hint = pending.pop()
            parts = hint._unwrap()
            options += hint._plain_options() if parts is None else ()
            pending += reversed(parts or ())
        return [Option(object)]

    def _beside(self, annotation: Any) -> "Hint":
        if isinstance(annotation, typing.TypeVar):
            return self._variables.get(annotation, ANY)
        return Hint(annotation, self._owner, self._variables)

    def _unwrap(self) -> list["Hint"] | None:
        """The hints that this one is the union of, or None if it is plain."""
        annotation = self.annotation
        origin, args = typing.get_origin(annotation), typing.get_args(annotation)
        if isinstance(annotation, str):
            return [self._beside(_evaluate(annotation, self._owner, {}))]
        if isinstance(annotation, typing.ForwardRef):
            return [self._beside(_follow(annotation, self._owner))]
        if isinstance(annotation, typing.TypeVar):
            return [self._beside(annotation)]
        if isinstance(annotation, typing.NewType):
            return [self._beside(annotation.__supertype__)]
        if origin is typing.Union or origin is UnionType:
            return [*map(self._beside, args)]
        if getattr(origin, "__name__", None) in _WRAPPERS and origin.__module__.startswith("typing"):
            return [self._beside(args[0])]
        alias = origin or annotation
        if _is_alias(alias):
            variables = dict(zip(alias.__type_params__, map(self._beside, args), strict=False))
            try:
                return [Hint(alias.__value__, self._owner, variables)]
            except NameError:
                return [ANY]
        return None

    def _plain_options(self) -> list[Option]:
        annotation = self.annotation
        origin, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if origin is typing.Literal:
            return [Option(type(value), values=(value,)) for value in args]
        if origin is None or origin is typing.LiteralString:
            return [Option(NoneType if origin is None else str)]
        if origin is typing.Self or (isinstance(origin, type) and class_name(origin) == class_name(self._owner)):
            origin = self._owner  # and not an earlier class of that name, from a notebook cell's last run
        if not isinstance(origin, type) or origin is Any or origin is _UNDEFINED:
            return [Option(object)]
        if issubclass(origin, dict) and hasattr(origin, "__total__"):
            return [Option(dict, (Hint(str), ANY))]  # a TypedDict
        return [Option(origin, tuple(map(self._beside, args)))]

    def __str__(self) -> str:
        names = [
            repr(option.values[0]) if option.values else "None" if option.origin is NoneType else option.origin.__name__
            for option in self.options
        ]
        return " or ".join(dict.fromkeys(names))

    def touch(self, depth: int = 6) -> None:
        """Look up the names in the hint now, while the function around its class still runs."""
        for option in self.options if depth else ():
            for arg in option.args:
                arg.touch(depth - 1)


ANY = Hint(Any)


def _bindings(cls: type, args: tuple[Hint, ...]) -> Iterator[tuple[type, dict[Any, Hint]]]:
    """What the type variables of `cls[args]` and of its bases stand for."""
    variables = dict(zip(getattr(cls, "__parameters__", ()), args, strict=False))
    yield cls, variables
    for base in vars(cls).get("__orig_bases__", cls.__bases__):
        origin = typing.get_origin(base) or base
        if isinstance(origin, type) and declared_fields(origin) is not None:
            yield from _bindings(origin, tuple(Hint(arg, cls, variables) for arg in typing.get_args(base)))


def declaring_class(cls: type, field: Field) -> type:
    """The class in whose body the field was written."""
    for base in reversed(cls.__mro__):
        if vars(base).get("__dataclass_fields__", {}).get(field.name) is field.source:
            return base
    for base in cls.__mro__:
        if any(a.name == field.name and not a.inherited for a in vars(base).get("__attrs_attrs__", ())):
            return base
    return cls


def field_hints(cls: type, args: tuple[Hint, ...] = ()) -> list[tuple[Field, Hint]]:
    """The fields of a dataclass or attrs class `cls[args]`, with their hints."""
    bindings = dict(_bindings(cls, args))
    owned = [(field, declaring_class(cls, field)) for field in declared_fields(cls) or ()]
    return [(field, Hint(field.source.type or Any, owner, bindings.get(owner))) for field, owner in owned]


def namedtuple_hints(cls: Any, args: tuple[Hint, ...]) -> list[Hint]:
    owner = next(base for base in cls.__mro__ if "_fields" in vars(base))
    variables = dict(zip(getattr(cls, "__parameters__", ()), args, strict=False))
    try:
        annotations = owner.__annotations__
    except (AttributeError, NameError):
        annotations = {}
    return [Hint(annotations.get(name, Any), owner, variables) for name in cls._fields]
