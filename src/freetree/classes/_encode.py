"""Turns an object into dicts, lists and scalars, from which the decoder makes the same object again."""

import json
import math
from collections.abc import Callable
from enum import Enum
from types import NoneType
from typing import Any

from freetree._base.errors import clip, show, show_class
from freetree._base.shutdown import allow_imports
from freetree._core.rules.fields import Guard, is_namedtuple_class, state_guard
from freetree._formats.forms import CLASS_FORMS
from freetree._formats.values import Form, form_of
from freetree.classes._format import (
    ANYTHING,
    COLLECTIONS,
    DICTS,
    SCALARS,
    Place,
    Walk,
    array_class,
    converts_itself,
    has_int_keys,
    is_record,
    item_hints,
    object_class,
    option_for,
    rebuilds_by_init,
)
from freetree.classes._hints import ANY, Hint, Option, class_name

_TAG_OF: dict[type, str] = {cls: tag for tag, cls in (COLLECTIONS | DICTS).items()}
_UNTAGGED = array_class, object_class
_HEAP_TYPE = 1 << 9  # a bit of type.__flags__
_LONGEST_INT = 14_000  # bits, a little under the 4,300 digits that Python reads


def _is_plain(value: object) -> bool:
    """Whether strict JSON has a scalar for this value."""
    if type(value) is float:
        return math.isfinite(value)
    return value.bit_length() <= _LONGEST_INT if type(value) is int else type(value) in SCALARS


def _is_default(cls: type, option: Option, hint: Hint, untagged: Callable[[Option], type | None]) -> bool:
    """Whether an untagged array or object would be read as a `cls` under `option`."""
    first = next((candidate for candidate in hint.options if untagged(candidate)), None)
    return first is option and untagged(option) is cls


class Encoder(Walk):
    verb = "save"

    def __init__(self, root: type) -> None:
        super().__init__(root)
        self._guards: dict[type, Guard | None] = {}

    def run(self, instance: object) -> dict[str, Any]:
        return self._by_fields(instance, ANYTHING, Place())

    def _value(self, value: Any, hint: Hint, place: Place) -> Any:
        self.check_depth(place)
        cls = type(value)
        if cls in _TAG_OF:
            option = option_for(cls, len(value), hint)
        else:
            option = next((option for option in hint.options if option.admits(value)), None)
        if option is None:
            return {"$any": self._value(value, ANY, place)}
        if _is_plain(value):
            return value
        if len(hint.options) > 1 and any(sum(bool(read(o)) for o in hint.options) > 1 for read in _UNTAGGED):
            place = place._replace(exact=True)
        if cls in DICTS.values():
            return self._dict(value, option, hint, place)
        if cls in _TAG_OF or is_namedtuple_class(cls):
            items = self._items(value, option, place)
            if _is_default(cls, option, hint, array_class):
                return items
            return {_TAG_OF[cls]: items} if cls in _TAG_OF else {**self._name(cls, option, place), "value": items}
        if isinstance(value, Enum):
            return self._member(value, option, hint, place)
        if not is_record(cls):
            return self._atom(value, hint, place)
        fields = self._by_method(value, place) if converts_itself(cls) else self._by_fields(value, option, place)
        return fields if _is_default(cls, option, hint, object_class) else self._name(cls, option, place) | fields

    def _refuse(self, value: object, place: Place, reason: str) -> TypeError:
        return TypeError(self.problem(place, f"the {show_class(type(value))} cannot be encoded: {reason}"))

    def _name(self, cls: type, option: Option, place: Place) -> dict[str, Any]:
        name = class_name(cls)
        if self.find_class(name, option.origin) is None:
            reason = f"loading could not find {name} by its name; put that class in the field's hint, or register it"
            raise TypeError(self.problem(place, reason))
        return {"$class": name}

    def _items(self, value: Any, option: Option, place: Place) -> list[Any]:
        hints, items = item_hints(type(value), option), []
        for index, item in enumerate(list(value)):
            items.append(self._value(item, hints[index] if isinstance(hints, list) else hints, place.item(index)))
        # A set's own order differs from one process to the next.
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items

    def _dict(self, value: Any, option: Option, hint: Hint, place: Place) -> Any:
        keys, values, pairs = option.arg(0), option.arg(1), []
        for key, item in list(value.items()):
            inside = place.item(key)
            pairs.append([self._value(key, keys, inside), self._value(item, values, inside)])
        if type(value) is dict and _is_default(dict, option, hint, object_class):
            if has_int_keys(keys):
                if all(type(key) is int for key, _ in pairs):
                    return {str(key): item for key, item in pairs}
            elif all(type(key) is str and not key.startswith("$") for key, _ in pairs):
                return dict(pairs)
        return {_TAG_OF[type(value)]: pairs}

    def _member(self, member: Enum, option: Option, hint: Hint, place: Place) -> Any:
        cls, value = type(member), member.value
        enums = {other.origin for other in hint.options if issubclass(other.origin, Enum)}
        if enums == {cls} and _is_plain(value) and not any(other.admits(value) for other in hint.options):
            return value
        return {**self._name(cls, option, place), "value": self._value(value, ANY, place.field("value"))}

    def _by_fields(self, instance: object, option: Option, place: Place) -> dict[str, Any]:
        cls, result = type(instance), {}
        fields = self.fields(cls, option)
        if cls not in self._guards:
            by_init = rebuilds_by_init(cls)
            if not by_init and any(not base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1]):
                raise self._refuse(instance, place, 'it extends a built-in type; register it with rebuild="init"')
            self._guards[cls] = None if by_init else state_guard(cls, tuple(field.name for field, _ in fields))
        if (guard := self._guards[cls]) and (objection := guard.objection(instance)):
            raise self._refuse(instance, place, objection)
        for field, hint in fields:
            if field.keyword is None and not hasattr(instance, field.name):
                continue
            value = getattr(instance, field.name)
            if not (value is ... and field.source.default is ...):
                result[field.name] = self._value(value, hint, place.field(field.name))
        return result

    def _by_method(self, instance: Any, place: Place) -> dict[str, Any]:
        try:
            result = instance.to_dict()
            json.dumps(result)
        except (TypeError, ValueError) as error:
            reason = f"its to_dict failed, or gave more than JSON holds: {clip(str(error), 400)}"
            raise self._refuse(instance, place, reason) from error
        if type(result) is not dict or any(type(key) is not str or key.startswith("$") for key in result):
            raise self._refuse(instance, place, f"its to_dict must give a dict of field names, not {show(result)}")
        return result

    def _write(self, form: Form, value: Any, place: Place) -> dict[str, Any]:
        try:
            return form.write(value)
        except ValueError as error:
            raise self._refuse(value, place, str(error)) from None

    def _atom(self, value: Any, hint: Hint, place: Place) -> Any:
        if form := form_of(value, CLASS_FORMS):
            return self._write(form, value, place)
        allow_imports()
        from freetree._formats.text_forms import TEXT_FORMS, form_for_hint

        if form := form_of(value, TEXT_FORMS):
            text = self._write(form, value, place)[form.tag]
            forms = [form_for_hint(option.origin) for option in hint.options if option.origin is not NoneType]
            return text if forms == [form] and not place.exact else {"$class": form.tag, "value": text}
        cls = type(value)
        if cls is int:
            raise self._refuse(value, place, "it has more digits than Python reads; store it as bytes")
        if hasattr(cls, "__array__"):
            raise self._refuse(value, place, "it is not a plain NumPy array; convert it with numpy.asarray")
        raise self._refuse(value, place, "store a name or a number instead, or give its class to_dict and from_dict")
