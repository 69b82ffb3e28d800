"""Reading key paths back from text. Only a string literal, already matched as one, ever reaches Python's parser."""

import ast
import re
from typing import Any

from freetree._base.errors import show
from freetree._core.paths import KeyPath
from freetree._native import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey

MAX_NESTING = 100  # hashing a tuple recurses in C, unchecked

_ATTRIBUTE = re.compile(r"\.([^.\[]+)")
_FLAT_INDEX = re.compile(r"\[<flat index (-?[0-9]+)>\]")
_REAL = r"(?:[0-9]++(?:\.[0-9]*+)?(?:e[-+]?[0-9]++)?|inf|nan)"
_BYTE_ESCAPE = r"""\\[\\'"abfnrtv]|\\x[0-9a-fA-F]{2}"""
_ESCAPE = rf"{_BYTE_ESCAPE}|\\u[0-9a-fA-F]{{4}}|\\U[0-9a-fA-F]{{8}}"
_TOKEN = re.compile(
    rf"""\ *+(?:
        (?P<text>'(?:[^'\\]|{_ESCAPE})*+' | "(?:[^"\\]|{_ESCAPE})*+"
            | b'(?:[^'\\]|{_BYTE_ESCAPE})*+' | b"(?:[^"\\]|{_BYTE_ESCAPE})*+")
      | (?P<complex>\(-?{_REAL}[-+]{_REAL}j\) | -?{_REAL}j)
      | (?P<int>-?[0-9]++(?![.e]))
      | (?P<float>-?{_REAL})
      | (?P<constant>None|True|False)
      | (?P<mark>[(),\]])
    )""",
    re.VERBOSE,
)
_READERS: dict[Any, Any] = {
    "text": ast.literal_eval,
    "complex": complex,
    "int": int,
    "float": float,
    "constant": {"None": None, "True": True, "False": False}.get,
}


def _read_subscript(text: str, offset: int) -> tuple[Any, int] | None:
    """The literal that starts at `offset`, and the offset after its closing bracket."""
    tuples: list[list[Any]] = []  # the open ones
    value: list[Any] = []  # the one just read, if any
    while token := _TOKEN.match(text, offset):
        offset, mark = token.end(), token["mark"]
        if mark is None and not value:
            value = [_READERS[token.lastgroup](token[0].lstrip())]
        elif mark == "(" and not value and len(tuples) < MAX_NESTING:
            tuples.append([])
        elif mark == "," and value and tuples:
            tuples[-1].append(value.pop())
        elif mark == ")" and tuples:
            items = tuples.pop()
            value = value if value and not items else [(*items, *value)]
        else:
            return (value[0], offset) if mark == "]" and value and not tuples else None
    return None


def read_key(text: str, offset: int) -> tuple[Any, int] | None:
    """The key at `offset` and where it ends, or None if there is no literal key."""
    try:
        if (match := _ATTRIBUTE.match(text, offset)) and match[1].isidentifier():
            return GetAttrKey(match[1]), match.end()
        if match := _FLAT_INDEX.match(text, offset):
            return FlattenedIndexKey(int(match[1])), match.end()
        found = _read_subscript(text, offset + 1) if text.startswith("[", offset) else None
    except (SyntaxError, ValueError):  # a raw newline in a string, too many digits, ...
        return None
    if found is None:
        return None
    value, end = found
    return SequenceKey(value) if type(value) is int and value >= 0 else DictKey(value), end


def parse_keystr(text: str) -> KeyPath:
    """The path that `keystr` wrote as `text`. Evaluates no code.

    Dict keys must be literals: None, bools, numbers, strings, bytes, or tuples of those. `[0]` is read as a
    SequenceKey, although DictKey(0) is written the same; `tree_get` and `tree_set` take either for the other.

    >>> parse_keystr("['layers'][0].bias")
    (DictKey(key='layers'), SequenceKey(idx=0), GetAttrKey(name='bias'))
    """
    if not isinstance(text, str):
        raise TypeError(f"parse_keystr takes a str, got {type(text).__name__}")
    path, offset = [], 0
    while offset < len(text):
        if (found := read_key(text, offset)) is None:
            raise ValueError(
                f"cannot read a key at character {offset} of the path, {show(text[offset : offset + 80])}: expected "
                ".name, [index] or a literal in brackets, as in ['layers'][0].bias"
            )
        key, offset = found
        path.append(key)
    return tuple(path)
