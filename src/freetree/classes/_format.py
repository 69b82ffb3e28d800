"""What the encoder and the decoder agree on. Users' files depend on all of it; docs/formats.md states the format.

A value is written plainly where its hint tells the decoder what it was, and under a tag otherwise.
"""

from enum import Enum
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

from freetree._base.errors import clip, show, show_class
from freetree._core.registry import default_registry
from freetree._core.rules.dataclasses import Field, declared_fields
from freetree._core.rules.fields import class_attribute, is_namedtuple_class
from freetree._core.rules.subclasses import family
from freetree._formats.forms import CLASS_FORMS
from freetree._formats.forms import COLLECTIONS as COLLECTIONS
from freetree._formats.forms import DICTS as DICTS
from freetree._formats.names import Origins
from freetree.classes._hints import ANY, Hint, Option, class_name, field_hints, is_subclass, namedtuple_hints

MAX_DEPTH = 100
SCALARS = frozenset({NoneType, bool, int, float, str})
TAGS = frozenset({*COLLECTIONS, *DICTS, "$any", *(form.tag for form in CLASS_FORMS)})


class Place(NamedTuple):
    """Where a value is, as a chain that becomes text only in an error."""

    parent: "Place | None" = None
    key: Any = None
    is_field: bool = False
    depth: int = 0
    # Whether a bare string or float must be just that, and not a path or an int: so it is while a union's members
    # are first tried, for a member that takes the value as it is to win over an earlier one that could convert it.
    exact: bool = False

    def item(self, key: object) -> "Place":
        return Place(self, key, False, self.depth + 1, self.exact)

    def field(self, name: str) -> "Place":
        return Place(self, name, True, self.depth + 1, self.exact)

    def __str__(self) -> str:
        text, place = "", self
        while place.parent is not None:
            text, place = (f".{place.key}" if place.is_field else f"[{show(place.key)}]") + text, place.parent
        return clip(text, 300) or "the root"


def overrides(cls: type, name: str) -> bool:
    """Whether the class has a `to_dict` or `from_dict` other than freetree's."""
    method = class_attribute(cls, name)
    method = getattr(method, "__func__", method)
    return callable(method) and getattr(method, "__module__", None) != "freetree.classes._members"


def converts_itself(cls: type) -> bool:
    return overrides(cls, "to_dict") and hasattr(cls, "from_dict")


def rebuilds_by_init(cls: type) -> bool:
    """Whether the class is made by calling it, as rebuild="init" asks."""
    registration = default_registry._find(cls)
    return registration is not None and registration.call_class


def is_record(cls: type) -> bool:
    """Whether instances are written as objects with a key for each field."""
    return declared_fields(cls) is not None or converts_itself(cls)


def is_named(cls: type) -> bool:
    """Whether instances are tagged with their class's name."""
    return issubclass(cls, Enum) or is_namedtuple_class(cls) or is_record(cls)


def array_class(option: Option) -> type | None:
    """What an untagged JSON array becomes under this option."""
    if is_namedtuple_class(option.origin):
        return option.origin
    return next((cls for cls in COLLECTIONS.values() if is_subclass(cls, option.origin)), None)


def object_class(option: Option) -> type | None:
    """What an untagged JSON object becomes under this option."""
    if is_record(option.origin):
        return option.origin
    return next((cls for cls in DICTS.values() if is_subclass(cls, option.origin)), None)


def item_hints(cls: type, option: Option) -> list[Hint] | Hint:
    """A hint for each item of a tuple of fixed length, or one for all the items of a collection."""
    if is_namedtuple_class(cls):
        return namedtuple_hints(cls, option.args if cls is option.origin else ())
    if option.origin is tuple and option.args and option.args[-1].annotation is not ...:
        return list(option.args)
    return option.arg(0)


def option_for(cls: type, length: int, hint: Hint) -> Option | None:
    """The option that a built-in container of this class and length goes under."""
    for option in hint.options:
        hints = item_hints(cls, option) if cls is tuple else None
        if is_subclass(cls, option.origin) and not (isinstance(hints, list) and len(hints) != length):
            return option
    return None


def has_int_keys(keys: Hint) -> bool:
    """Whether the keys of an untagged object are integers written as text."""
    return all(option.origin is not bool and issubclass(option.origin, int) for option in keys.options)


_Fields: TypeAlias = list[tuple[Field, Hint]]


class Walk:
    """What one call has learnt about classes. Nothing outlives the call, so a redefined class is seen at once."""

    verb: str

    def __init__(self, root: type) -> None:
        self.root = root
        self._origins = Origins(default_registry)
        self._fields: dict[tuple[type, tuple[Hint, ...]], _Fields] = {}
        self._classes: dict[tuple[str, type], type | None] = {}

    def problem(self, place: Place, text: str) -> str:
        return f"cannot {self.verb} {show_class(self.root)}: at {place}, {text}"

    def check_depth(self, place: Place) -> None:
        if place.depth > MAX_DEPTH:
            raise ValueError(self.problem(place, f"it is nested more than {MAX_DEPTH} levels deep, or contains itself"))

    def fields(self, cls: type, option: Option) -> _Fields:
        key = cls, option.args if cls is option.origin else ()
        if key not in self._fields:
            self._fields[key] = field_hints(*key)
        return self._fields[key]

    def find_class(self, name: str, base: type) -> type | None:
        """The newest class of this name that a file may ask for where the hint says `base`."""
        if (name, base) not in self._classes:
            kin = family(base) if is_named(base) and base is not Enum else []
            found = base if class_name(base) == name else {class_name(cls): cls for cls in kin}.get(name)
            found = found or self._origins.find(name)
            self._classes[name, base] = found if found and is_named(found) and is_subclass(found, base) else None
        return self._classes[name, base]


ANYTHING = ANY.options[0]
