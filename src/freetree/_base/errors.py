"""freetree's exceptions, and the bounded text that messages are made of."""

import reprlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from freetree._native import is_ordinary as is_ordinary

KeyPath: TypeAlias = tuple[Any, ...]
"""The way from a tree's root to a leaf or subtree: a tuple with a `KeyEntry` for each level.

>>> path: KeyPath = (DictKey("layers"), SequenceKey(0))
>>> tree_get({"layers": [7]}, path)
7
"""


class StructureError(ValueError):
    """Trees that should line up do not.

    `path` leads to the node that differs, and `tree_index` says in which tree, counting from 0. `kind` is
    "type", "length", "keys" or "aux"; `expected` and `got` are the two classes, lengths, tuples of keys or aux
    values.

    >>> from freetree import tree_map
    >>> try:
    ...     tree_map(max, {"w": [1, 2]}, {"w": [1]})
    ... except StructureError as error:
    ...     print(error.path, error.tree_index, error.kind, error.expected, error.got)
    (DictKey(key='w'),) 1 length 2 1
    """

    def __init__(
        self,
        message: str,
        *,
        path: KeyPath = (),
        tree_index: int = 1,
        kind: str = "type",
        expected: Any = None,
        got: Any = None,
    ) -> None:
        super().__init__(message)
        self.path = path
        self.tree_index = tree_index
        self.kind = kind
        self.expected = expected
        self.got = got


class CycleError(RecursionError):
    """A tree contains itself. `path` leads to where a container first comes up again.

    >>> from freetree import tree_leaves
    >>> loop = {"next": []}
    >>> loop["next"].append(loop)
    >>> tree_leaves(loop)
    Traceback (most recent call last):
    freetree.CycleError: the tree contains itself: the dict at the root comes up again at ['next'][0]; ...
    """

    def __init__(self, message: str, *, path: KeyPath = ()) -> None:
        super().__init__(message)
        self.path = path


def clip(text: str, most: int) -> str:
    """`text`, with its middle left out if it is longer than `most`."""
    keep = (most - 3) // 2
    return text if len(text) <= most else f"{text[:keep]}...{text[-keep:]}"


def _text_of(value: object, convert: Callable[[object], str]) -> str:
    try:
        return str.__str__(convert(value))
    except Exception as error:
        if not is_ordinary(error) and not isinstance(error, RecursionError):
            raise
        return f"<{type(value).__name__} object>"


class _ShortRepr(reprlib.Repr):
    def repr_instance(self, x: object, level: int) -> str:
        return clip(_text_of(x, repr), self.maxother)  # reprlib's own would swallow an interruption


_SHORT = _ShortRepr()
_SHORT.maxlevel, _SHORT.maxstring, _SHORT.maxother = 3, 80, 80


def show(value: object) -> str:
    """A short repr, also of an object whose own is broken."""
    return clip(_text_of(value, _SHORT.repr), 80)


def _narrow(a: Any, b: Any) -> tuple[str, Any, Any] | None:
    """The first part in which two containers or texts of one class differ: its subscript, and the two parts."""
    if type(a) is not type(b) or not isinstance(a, dict | str | bytes | tuple | list):
        return None
    if isinstance(a, dict):
        return next(((f"[{show(key)}]", a[key], b[key]) for key in a if key in b and [a[key]] != [b[key]]), None)
    shared = min(len(a), len(b))
    index = next((index for index in range(shared) if [a[index]] != [b[index]]), shared)
    if index < shared and isinstance(a, tuple | list):
        return f"[{index}]", a[index], b[index]
    return (f"[{index}:]", a[index:], b[index:]) if index else None


def show_apart(a: object, b: object) -> tuple[str, str]:
    """`show` for two unequal values. Where shortening hides the difference, it shows the parts that hold it."""
    where = ""
    with suppress(TypeError, ValueError, RuntimeError):  # from a part whose == has no truth value
        while show(a) == show(b) and len(where) < 80 and (found := _narrow(a, b)):
            step, a, b = found
            where += step
    suffix = where and f" at {clip(where, 80)}"
    return show(a) + suffix, show(b) + suffix


def show_whole(value: object) -> str:
    """The value's own repr, unless that fails or is very long."""
    return clip(_text_of(value, repr), 2000)


def show_class(cls: type) -> str:
    return "None" if cls is type(None) else clip(cls.__qualname__, 80)


def show_path(path: KeyPath, most: int = 300) -> str:
    """A `keystr` that is bounded, to follow the word "at"."""
    keys = path if len(path) <= 2 * most else path[:most] + path[-most:]
    return clip("".join(_text_of(key, str) for key in keys), most) if path else "the root"


def add_note(error: BaseException, note: str) -> None:
    """Add a note, if the exception accepts notes and this is not among its latest."""
    with suppress(AttributeError, TypeError):  # it is frozen, or its notes are no list
        # Searching them all would be quadratic for one exception that many maps raise.
        if note not in getattr(error, "__notes__", ())[-32:]:
            error.add_note(note)


def note_leaf(error: BaseException, path: KeyPath) -> None:
    """Say in a note which leaf `error` came from."""
    add_note(error, f"while mapping the leaf at {show_path(path, 2000)}")
