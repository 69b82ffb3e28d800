"""Makes an object from dicts, lists and scalars, by its class's hints. The input is not trusted."""

import copy
import dataclasses
import re
from collections.abc import Callable, Mapping
from enum import Enum
from itertools import product
from typing import Any

from freetree._base.errors import add_note, clip, is_ordinary, show, show_class
from freetree._base.shutdown import allow_imports
from freetree._core.rules.dataclasses import Field, constructor_objection, declared_fields
from freetree._core.rules.fields import allocate, is_namedtuple_class
from freetree._formats.forms import CLASS_FORMS
from freetree._formats.values import Form, form_in
from freetree.classes._format import (
    ANYTHING,
    COLLECTIONS,
    DICTS,
    SCALARS,
    TAGS,
    Place,
    Walk,
    array_class,
    converts_itself,
    has_int_keys,
    item_hints,
    object_class,
    option_for,
    overrides,
    rebuilds_by_init,
)
from freetree.classes._hints import ANY, Hint, Option

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4299}")
_LONGEST_NAME = 200


def _default_of(field: Field) -> Callable[[Any], Any] | None:
    """Makes a field's default, given the instance; None if there is none."""
    default, factory = field.source.default, getattr(field.source, "default_factory", dataclasses.MISSING)
    if factory is not dataclasses.MISSING:
        return lambda _: factory()
    if hasattr(default, "takes_self"):  # attrs' Factory
        return default.factory if default.takes_self else lambda _: default.factory()
    return None if default is dataclasses.MISSING or type(default).__name__ == "_Nothing" else lambda _: default


def _misspelling(names: list[str], data: Mapping[Any, Any]) -> tuple[str, str] | None:
    """An unknown key, and the absent field that it resembles: but for case and separators, or for a few letters."""
    absent = {_letters(name): name for name in names if name not in data}
    for key in data if absent else ():
        if isinstance(key, str) and key not in names and len(key) <= _LONGEST_NAME:
            allow_imports()
            from difflib import get_close_matches

            letters = _letters(key)
            shuffled = [other for other in absent if sorted(other) == sorted(letters)]
            if near := shuffled or get_close_matches(letters, absent, 1, cutoff=0.75):
                return key, absent[near[0]]
    return None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


class _Misfit(Exception):
    """A value does not fit its hint, though it may fit another member of a union."""


class Decoder(Walk):
    verb = "load"

    def __init__(self, root: type) -> None:
        super().__init__(root)
        # For each union tried on a container: the container, which keeps its id in use, and the outcome.
        self._tried: dict[tuple[int, Hint, bool], tuple[object, Any, _Misfit | None]] = {}

    def run(self, data: Any) -> Any:
        try:
            if not isinstance(data, Mapping):
                raise self._error(Place(), f"expected an object with the fields, got {show(data)}")
            if "$class" in data:
                return self._named(dict(data), Hint(self.root), Place())
            return self._by_fields(self.root, data, ANYTHING, Place())
        except _Misfit as misfit:
            raise ValueError(*misfit.args) from misfit.__cause__

    def _error(self, place: Place, text: str) -> _Misfit:
        return _Misfit(self.problem(place, text))

    def _mismatch(self, data: object, hint: Hint, place: Place) -> _Misfit:
        return self._error(place, f"expected {clip(str(hint), 200)}, got {show(data)}")

    def _call(self, place: Place, cls: type, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs code that may object to the values, such as a constructor. Its own verdict passes, with the path."""
        try:
            return function(*args, **kwargs)
        except Exception as error:
            reason = f"making the {show_class(cls)} raised {clip(f'{type(error).__name__}: {error}', 400)}"
            if is_ordinary(error) and type(error) is not ValueError:  # it choked on them
                raise self._error(place, reason) from error
            add_note(error, self.problem(place, reason))
            raise

    def _value(self, data: Any, hint: Hint, place: Place) -> Any:
        self.check_depth(place)
        cls = type(data)
        if cls is dict and "$class" in data:
            return self._named(data, hint, place)
        if cls is dict and not TAGS.isdisjoint(data):
            return self._tagged(data, hint, place)
        if cls is dict or cls is list or (cls is tuple and ANYTHING not in hint.options):
            return self._untagged(data, hint, place)
        if any(option.admits(data) for option in hint.options):
            return data
        enums = [option for option in hint.options if issubclass(option.origin, Enum)] if cls in SCALARS else []
        errors = []
        for option in enums:
            try:
                member = self._member(option.origin, data, place)
            except _Misfit as error:
                errors.append(error)
            else:
                if option.admits(member):
                    return member
        # From 2**53 on, the float may not be the number that the text gave.
        whole = cls is float and not place.exact and data.is_integer() and abs(data) < 2**53
        if whole and any(option.admits(int(data)) for option in hint.options):
            return int(data)
        if cls is str and not place.exact:
            allow_imports()
            from freetree._formats.text_forms import form_for_hint

            for form in filter(None, (form_for_hint(option.origin) for option in hint.options)):
                try:
                    return form.read({form.tag: data})
                except ValueError as error:
                    errors.append(self._error(place, clip(str(error), 400)))
        raise errors[0] if len(errors) == 1 and len(enums) <= 1 else self._mismatch(data, hint, place)

    def _untagged(self, data: Any, hint: Hint, place: Place) -> Any:
        is_object = type(data) is dict
        choices = [(kind, o) for o in hint.options if (kind := object_class(o) if is_object else array_class(o))]
        read = self._object if is_object else self._items
        if not choices:
            raise self._mismatch(data, hint, place)
        if len(choices) == 1:
            return read(*choices[0], data, place)
        # Remembered, or unions inside unions would take exponential time.
        if (key := (id(data), hint, place.exact)) not in self._tried:
            errors = []
            for exact, (cls, option) in product([True] if place.exact else [True, False], choices):
                try:
                    self._tried[key] = data, read(cls, option, data, place._replace(exact=exact)), None
                    break
                except _Misfit as error:
                    errors.append(error)
            else:
                self._tried[key] = data, None, errors[-len(choices)]
        _, result, failure = self._tried[key]
        if failure:
            raise _Misfit(*failure.args) from failure.__cause__
        return result

    def _tagged(self, data: dict[Any, Any], hint: Hint, place: Place) -> Any:
        if len(data) > 1:
            raise self._error(place, f"a tag must be the only key of its object, got the keys {show(list(data))}")
        ((tag, payload),) = data.items()
        if tag == "$any":
            if type(payload) is dict and tag in payload:  # never written; a chain would get past the depth limit
                raise self._error(place, "the $any is damaged: it holds another")
            return self._value(payload, ANY, place)
        if form := form_in(data, CLASS_FORMS):
            return self._atom(form, payload, hint, place)
        cls = COLLECTIONS.get(tag) or DICTS[tag]
        if type(payload) is not list or (tag in DICTS and any(type(p) is not list or len(p) != 2 for p in payload)):
            raise self._error(place, f"the {tag} is damaged: got {show(payload)}")
        option = option_for(cls, len(payload), hint)
        if option is None:
            raise self._mismatch(data, hint, place)
        return (self._pairs if tag in DICTS else self._items)(cls, option, payload, place)

    def _atom(self, form: Form, payload: Any, hint: Hint, place: Place) -> Any:
        try:
            value = form.read({form.tag: payload})
        except ValueError as error:
            raise self._error(place, f"the {form.tag} is damaged: {clip(str(error), 300)}") from None
        if not any(option.admits(value) for option in hint.options):
            raise self._mismatch(value, hint, place)
        return value

    def _named(self, data: dict[Any, Any], hint: Hint, place: Place) -> Any:
        name = data["$class"]
        for option in hint.options if type(name) is str else ():
            if cls := self.find_class(name, option.origin):
                if not issubclass(cls, Enum) and not is_namedtuple_class(cls):
                    return self._object(cls, option, {k: v for k, v in data.items() if k != "$class"}, place)
                if "value" not in data or (is_namedtuple_class(cls) and type(data["value"]) is not list):
                    raise self._error(place, f"the value of the {show_class(cls)} is missing or damaged")
                if is_namedtuple_class(cls):
                    return self._items(cls, option, data["value"], place)
                member = self._member(cls, self._value(data["value"], ANY, place.field("value")), place)
                if any(other.admits(member) for other in hint.options):
                    return member
                raise self._mismatch(member, hint, place)
        allow_imports()
        from freetree._formats.text_forms import TEXT_FORMS

        if place.depth and type(name) is str and (form := form_in({name: None}, TEXT_FORMS)):
            return self._atom(form, data.get("value"), hint, place)
        kind = "" if ANYTHING in hint.options else f" that is a {clip(str(hint), 200)}"
        raise self._error(place, f"there is no class {show(name)}{kind}; import its module, then load again")

    def _member(self, cls: Any, value: Any, place: Place) -> Any:
        try:
            member = cls(value)
        except Exception as error:
            # A ValueError in other words than enum's is the verdict of the class's own _missing_.
            is_verdict = cls._missing_.__module__ != "enum" and type(error) is ValueError
            is_verdict &= "not a valid" not in str(error)
            if is_verdict or not is_ordinary(error):
                add_note(error, self.problem(place, f"{show(value)} was given to {show_class(cls)}"))
                raise
            member = None
        if member is None or (type(member.value) is bool) != (type(value) is bool):
            values = show([known.value for known in cls])
            raise self._error(place, f"expected {show_class(cls)}, one of {values}, got {show(value)}")
        return member

    def _items(self, cls: type, option: Option, data: Any, place: Place) -> Any:
        hints, items = item_hints(cls, option), []
        if isinstance(hints, list) and len(hints) != len(data):
            raise self._error(place, f"expected {len(hints)} items, got {len(data)}")
        for index, item in enumerate(data):
            items.append(self._value(item, hints[index] if isinstance(hints, list) else hints, place.item(index)))
        if is_namedtuple_class(cls):
            return self._call(place, cls, tuple.__new__, cls, items)
        return items if cls is list else self._call(place, cls, cls, items)

    def _object(self, cls: type, option: Option, data: dict[Any, Any], place: Place) -> Any:
        if cls in DICTS.values():
            return self._pairs(cls, option, data, place)
        if overrides(cls, "from_dict") and (converts_itself(cls) or hasattr(cls, "__pytree_meta__")):
            return self._call(place, cls, cls.from_dict, data)  # type: ignore[attr-defined]
        return self._by_fields(cls, data, option, place)

    def _pairs(self, cls: type, option: Option, data: Any, place: Place) -> Any:
        keys, values, pairs = option.arg(0), option.arg(1), []
        numbered = type(data) is dict and has_int_keys(keys)
        for key, item in data.items() if type(data) is dict else data:
            key = int(key) if numbered and type(key) is str and _INTEGER.fullmatch(key) else key
            key = self._value(key, keys, place.item(key))
            pairs.append((key, self._value(item, values, place.item(key))))
        result = self._call(place, cls, cls, pairs)
        if len(result) < len(pairs):
            raise self._error(place, "two of the keys are equal; remove one")
        return result

    def _by_fields(self, cls: type, data: Mapping[Any, Any], option: Option, place: Place) -> Any:
        values, absent, fields = {}, [], self.fields(cls, option)
        if found := _misspelling([field.name for field, _ in fields], data):
            key, name = found
            problem = f"the key {show(key)} is unknown, and the field {name!r} is absent"
            raise self._error(place, f"{problem}; correct the key, or remove it")
        for field, hint in fields:
            if field.name in data:
                values[field.name] = self._value(data[field.name], hint, place.field(field.name))
            elif field.source.default is ...:
                values[field.name] = ...
            elif field.keyword and _default_of(field) is None:
                raise self._error(place.field(field.name), f"the field is missing; expected {clip(str(hint), 200)}")
            else:
                absent.append(field)
        return self._call(place, cls, _restore, cls, values, absent)


def _restore(cls: type, values: dict[str, Any], absent: list[Field]) -> Any:
    """Stored fields come back exactly as they are. Absent ones get what the constructor gives them."""
    by_init = rebuilds_by_init(cls)
    if not absent and not by_init:
        return allocate(cls, values.items())
    keywords = {field.keyword: field.name for field in declared_fields(cls) or () if field.name in values}
    arguments = {keyword: values[name] for keyword, name in keywords.items() if keyword}
    if by_init:
        return cls(**arguments)
    if constructor_objection(cls, arguments):
        instance = allocate(cls, values.items())
        for field in absent:
            if (default := _default_of(field)) is None:
                raise ValueError(f"its field {field.name!r} is missing, and the constructor needs more than the fields")
            object.__setattr__(instance, field.name, default(instance))
        return instance
    # The constructor gets copies, in case it changes them in place.
    instance = cls(**{keyword: copy.copy(value) for keyword, value in arguments.items()})
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    return instance
