"""Small helpers that optree offers to the authors of flatten functions."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from freetree._dialect import reraise_from_handler

__all__ = ["safe_zip", "total_order_sorted", "unzip2"]

T = TypeVar("T")
S = TypeVar("S")


def total_order_sorted(
    iterable: Iterable[T], /, *, key: Callable[[T], Any] | None = None, reverse: bool = False
) -> list[T]:
    """Sort by value; failing that, by class name and then value; failing that, keep the order. Dict keys go by this.

    >>> total_order_sorted(["b", 2, "a", 1])
    [1, 2, 'a', 'b']
    """
    items: list[Any] = list(iterable)

    def by_class(item: T) -> tuple[str, Any]:
        value = item if key is None else key(item)
        return f"{type(value).__module__}.{type(value).__qualname__}", value

    for attempt in key, by_class:
        try:
            return sorted(items, key=attempt, reverse=reverse)
        except TypeError as error:
            reraise_from_handler(error)
    return items


def safe_zip(*args: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    """`zip` that raises ValueError at once if the lengths differ.

    >>> list(safe_zip("ab", [1, 2]))
    [('a', 1), ('b', 2)]
    """
    columns = [list(column) for column in args]
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1:
        raise ValueError(f"length mismatch: {lengths}")
    return zip(*columns, strict=True)


def unzip2(xys: Iterable[tuple[T, S]], /) -> tuple[tuple[T, ...], tuple[S, ...]]:
    """Split pairs into their first and their second items.

    >>> unzip2([("a", 1), ("b", 2)])
    (('a', 'b'), (1, 2))
    """
    pairs = [(first, second) for first, second in xys]
    return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
