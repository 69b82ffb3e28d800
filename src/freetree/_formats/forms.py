"""The tables of forms: that of a treedef's keys and aux data, and class JSON's. docs/formats.md lists them."""

import base64
import math
import re
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, Flag
from types import EllipsisType, NoneType
from typing import Any

from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import show
from freetree._base.shutdown import allow_imports
from freetree._core.rules.fields import is_namedtuple_class
from freetree._formats.names import Names
from freetree._formats.values import Codec, Form, atom

MAX_COLLISIONS = 256  # keys of one dict that share a hash; building the dict is quadratic in them

_EXACT_INTS = range(-(2**53), 2**53 + 1)  # the ones that every JSON reader keeps
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON readers would join two of these into one character


def check_collisions(keys: Iterable[Any]) -> None:
    if max(Counter(map(hash, keys)).values(), default=0) > MAX_COLLISIONS:
        raise ValueError(f"more than {MAX_COLLISIONS} keys of one dict have the same hash")


def _read_float(word: str) -> float:
    if word not in ("inf", "-inf", "nan"):
        raise ValueError(f"got {show(word)}")
    return float(word)


def _read_flag(codec: "TreeDefCodec", name: str, written: Any) -> Any:
    cls = codec.find_class(name, Flag)
    if not isinstance(bits := codec.read(written), int):
        raise ValueError(f"the value of a flag must be an integer, got {show(bits)}")
    return cls(bits)


def _read_member(codec: "TreeDefCodec", name: str, member: str) -> Any:
    members = codec.find_class(name, Enum).__members__
    if member not in members:
        raise ValueError(f"the enum {show(name)} has no member {show(member)}")
    return members[member]


def _read_namedtuple(codec: "TreeDefCodec", name: str, fields: list[Any], items: list[Any]) -> Any:
    cls = codec.find_class(name, tuple)
    if not is_namedtuple_class(cls) or list(cls._fields) != fields or len(items) != len(fields):
        raise ValueError(f"{show(name)} is not a namedtuple with {len(items)} fields, {show(fields)}")
    return tuple.__new__(cls, codec.read(items))


TREEDEF_FORMS = (
    atom("int", int, "{:x}".format, lambda digits: int(digits, 16)),
    atom("float", float, repr, _read_float),
    atom(
        "str",
        str,
        lambda text: text.encode("utf-8", "surrogatepass").hex(),
        lambda digits: bytes.fromhex(digits).decode("utf-8", "surrogatepass"),
    ),
    atom("bytes", bytes, bytes.hex, bytes.fromhex),
    Form(
        {"flag": str, "value": int | dict},
        lambda value: isinstance(value, Flag),
        lambda codec, flag: (codec.names.name_of(type(flag)), codec.write(flag.value)),
        _read_flag,
    ),
    Form(
        {"enum": str, "member": str},
        lambda value: isinstance(value, Enum),
        lambda codec, member: (codec.names.name_of(type(member)), member.name),
        _read_member,
    ),
    Form(
        {"namedtuple": str, "fields": list, "items": list},
        lambda value: is_namedtuple_class(type(value)),
        lambda codec, value: (codec.names.name_of(type(value)), value._fields, codec.each(codec.write, value)),
        _read_namedtuple,
    ),
    Form(
        {"named": str},
        callable,
        lambda codec, named: [codec.names.name_of(named)],
        lambda codec, name: codec.names.find(name),
    ),
)


def _container(tag: str, cls: type) -> Form:
    def write(codec: Codec, value: Any) -> list[Any]:
        items = codec.each(codec.write, list(value.items() if isinstance(value, dict) else value))
        if cls is not list:
            check_collisions(value)
        return [sorted(items, key=repr) if cls in (set, frozenset) else items]  # whose own order varies

    def read(codec: Codec, written: list[Any]) -> Any:
        items = codec.read(written)
        if cls is not list:
            check_collisions([key for key, _ in items] if issubclass(cls, dict) else items)
        return Counter(dict(items)) if cls is Counter else cls(items)

    return Form({tag: list}, lambda value: type(value) is cls, write, read)


COLLECTIONS = {"$list": list, "$tuple": tuple, "$set": set, "$frozenset": frozenset}
DICTS = {"$dict": dict, "$ordered_dict": OrderedDict}
CONTAINER_FORMS = tuple(
    _container(tag, cls) for tag, cls in (COLLECTIONS | DICTS | {"$counter": Counter}).items() if cls is not tuple
)


class TreeDefCodec(Codec):
    forms: tuple[Form, ...] = TREEDEF_FORMS
    advice = "make it of None, bool, int, float, str, bytes, tuples and enums, or use pickle instead"

    def __init__(self, names: Names) -> None:
        self.names = names

    @contextmanager
    def taking_containers(self) -> Iterator[None]:
        """For an OrderedDict's attributes, which are no part of its structure, and are usually dicts."""
        forms, self.forms = self.forms, (*CONTAINER_FORMS, *self.forms)
        try:
            yield
        finally:
            self.forms = forms

    def is_plain(self, value: Any) -> bool:
        cls = type(value)
        if cls is str:
            return not _SURROGATE.search(value)
        return value in _EXACT_INTS if cls is int else math.isfinite(value) if cls is float else cls in (NoneType, bool)

    def find_class(self, name: str, base: type) -> Any:
        cls = self.names.find(name)
        if not (isinstance(cls, type) and issubclass(cls, base)):
            raise ValueError(f"{show(name)} is now {show(cls)}, which is not a subclass of {base.__name__}")
        return cls


def _read_complex(parts: list[Any]) -> complex:
    if [*map(type, parts)] != [str, str]:
        raise ValueError(f"got {show(parts)}")
    return complex(*map(float, parts))


def _numpy() -> Any:
    allow_imports()
    from freetree._arrays import numpy_json

    return numpy_json


# The tags of the containers that JSON lacks, or would take for others.

CLASS_FORMS = (
    atom("$float", float, repr, _read_float),
    atom("$complex", complex, lambda z: [repr(z.real), repr(z.imag)], _read_complex, list),
    atom("$bytes", bytes, lambda data: base64.b64encode(data).decode(), lambda s: base64.b64decode(s, validate=True)),
    atom("$ellipsis", EllipsisType, lambda _: None, lambda _: ..., NoneType),
    atom(
        "$array",
        NUMPY.is_exact,
        lambda array: _numpy().write(array),
        lambda written: _numpy().read(written),
        object,
    ),
    atom(
        "$scalar",
        NUMPY.is_scalar,
        lambda scalar: _numpy().write(scalar),
        lambda written: _numpy().read_scalar(written),
        object,
    ),
)
NUMPY_TYPE_FORMS = (
    atom(
        "numpy.dtype",
        NUMPY.is_dtype,
        lambda dtype: _numpy().name_dtype(dtype),
        lambda name: _numpy().find_dtype(name),
    ),
    atom(
        "numpy.dtype.type",
        NUMPY.is_scalar_class,
        lambda cls: _numpy().name_scalar_class(cls),
        lambda name: _numpy().find_dtype(name).type,
    ),
)
