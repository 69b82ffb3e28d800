"""Small helpers that optree offers to the authors of flatten functions."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from freetree._dialect import is_ordinary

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
    items = list(iterable)
    values: list[Any] = items if key is None else list(map(key, items))

    def by_class(index: int) -> tuple[str, Any]:
        value = values[index]
        return f"{type(value).__module__}.{type(value).__qualname__}", value

    attempts: list[Callable[[int], Any]] = [values.__getitem__, by_class]
    for attempt in attempts:
        try:
            return [items[index] for index in sorted(range(len(items)), key=attempt, reverse=reverse)]
        except TypeError as error:
            if not is_ordinary(error):
                raise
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
