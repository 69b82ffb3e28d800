"""The keys and aux data in a treedef's JSON. docs/formats.md has the table of forms."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum, Flag
from typing import Any

from freetree._base.errors import show, show_class
from freetree._core.rules.fields import is_namedtuple_class
from freetree._formats.names import Names

MAX_LENGTH = 32 * 2**20  # of the whole text
MAX_NESTING = 100  # of tuples, whose hashing recurses in C, unchecked
MAX_COLLISIONS = 256  # keys of one dict that share a hash; building the dict is quadratic in them

_EXACT_INTS = range(-(2**53), 2**53 + 1)  # the ones that every JSON reader keeps
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON readers would join two of these into one character


def check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise ValueError(f"the JSON is longer than the limit of {MAX_LENGTH:,} characters; use pickle instead")


def check_collisions(keys: Iterable[Any]) -> None:
    if max(Counter(map(hash, keys)).values(), default=0) > MAX_COLLISIONS:
        raise ValueError(f"more than {MAX_COLLISIONS} keys of one dict have the same hash")


def _check_nesting(depth: int) -> None:
    if depth >= MAX_NESTING:
        raise ValueError(f"a key or aux data has tuples nested more than {MAX_NESTING} deep")


class Encoder:
    """Turns values into what `json.dumps` takes."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self._length = 0  # at most that of the text: shared tuples and strings can be far larger written out

    def __call__(self, value: Any, depth: int = 0) -> Any:
        cls = type(value)
        self._length += 1 + (len(value) if cls in (str, bytes) else value.bit_length() // 4 if cls is int else 0)
        check_length(self._length)
        if value is None or cls is bool:
            return value
        if cls is int:
            return value if value in _EXACT_INTS else {"int": f"{value:x}"}
        if cls is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if cls is str:
            return {"str": value.encode("utf-8", "surrogatepass").hex()} if _SURROGATE.search(value) else value
        if cls is bytes:
            return {"bytes": value.hex()}
        if isinstance(value, Flag):
            return {"flag": self.names.name_of(cls), "value": self(value.value)}
        if isinstance(value, Enum):
            return {"enum": self.names.name_of(cls), "member": value.name}
        if cls is tuple or is_namedtuple_class(cls):
            _check_nesting(depth)
            items = [self(item, depth + 1) for item in value]
            if cls is tuple:
                return items
            return {"namedtuple": self.names.name_of(cls), "fields": cls._fields, "items": items}
        if callable(value):
            return {"named": self.names.name_of(value)}
        raise ValueError(
            f"a key or aux data holds the {show_class(cls)} {show(value)}; make it of None, bool, int, float, str, "
            "bytes, tuples and enums, or use pickle instead"
        )


def _find_class(names: Names, name: str, base: type) -> Any:
    cls = names.find(name)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise ValueError(f"{show(name)} is now {show(cls)}, which is not a subclass of {base.__name__}")
    return cls


def decode(data: Any, names: Names, depth: int = 0) -> Any:
    """The inverse of `Encoder`."""
    if type(data) is list:
        _check_nesting(depth)
        return tuple([decode(item, names, depth + 1) for item in data])
    if type(data) is not dict:
        return data
    match data:
        case {"int": str(digits), **rest} if not rest:
            return int(digits, 16)
        case {"float": "inf" | "-inf" | "nan" as word, **rest} if not rest:
            return float(word)
        case {"str": str(digits), **rest} if not rest:
            return bytes.fromhex(digits).decode("utf-8", "surrogatepass")
        case {"bytes": str(digits), **rest} if not rest:
            return bytes.fromhex(digits)
        case {"flag": str(name), "value": int() | {"int": _} as bits, **rest} if not rest:
            return _find_class(names, name, Flag)(decode(bits, names))
        case {"enum": str(name), "member": str(member), **rest} if not rest:
            members = _find_class(names, name, Enum).__members__
            if member not in members:
                raise ValueError(f"the enum {show(name)} has no member {show(member)}")
            return members[member]
        case {"namedtuple": str(name), "fields": list(fields), "items": list(items), **rest} if not rest:
            cls = _find_class(names, name, tuple)
            if not is_namedtuple_class(cls) or list(cls._fields) != fields or len(items) != len(fields):
                raise ValueError(f"{show(name)} is not a namedtuple with {len(items)} fields, {show(fields)}")
            return tuple.__new__(cls, decode(items, names, depth))
        case {"named": str(name), **rest} if not rest:
            return names.find(name)
    raise ValueError(f"{show(data)} is not a form of key or aux data")
