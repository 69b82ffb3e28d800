"""The order of a dict's leaves. The walker sorts keys that simply sort, and asks here about the rest."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from itertools import pairwise
from numbers import Number, Real
from typing import Any

from freetree._base.errors import is_ordinary


def _strictly_sorted(indices: Iterable[int], key: Callable[[int], Any]) -> list[int] | None:
    """A sort that merely finishes is not enough: sets and NaNs would come out in an order that depends on the
    order they went in."""
    try:
        order = sorted(indices, key=key)
        return order if all(key(a) < key(b) for a, b in pairwise(order)) else None
    except Exception as error:
        # NumPy refuses with a TypeError of its own, and a Decimal's NaN with an ArithmeticError.
        if not (is_ordinary(error) or isinstance(error, TypeError | ArithmeticError)):
            raise
        return None


def _is_real(key: object) -> bool:
    # Decimal compares with the real numbers, but declares itself only a Number.
    return isinstance(key, Real) or (isinstance(key, Number) and type(key).__name__ == "Decimal")


def order_keys(keys: Sequence[Any]) -> tuple[int, ...]:
    """The indices of `keys` in leaf order."""
    order = _strictly_sorted(range(len(keys)), keys.__getitem__)
    if order is not None:
        return tuple(order)
    groups: dict[tuple[str, str], list[int]] = {}
    for index, key in enumerate(keys):
        cls = Real if _is_real(key) else type(key)
        groups.setdefault((str(cls.__module__), cls.__qualname__), []).append(index)
    order = []
    for _, group in sorted(groups.items()):
        members = all(isinstance(keys[index], Enum) for index in group)
        order += (
            _strictly_sorted(group, keys.__getitem__)
            or (members and _strictly_sorted(group, lambda index: keys[index].name or ""))
            or group
        )
    return tuple(order)
