"""Weighing leaves, for heaviest-first order and the byte budget."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable
from typing import Any

from freetree import _native
from freetree._base.errors import note_leaf
from freetree._core.registry import Registry
from freetree.parallel._settings import UNLIMITED, Settings, check_amount


def weigh(
    settings: Settings,
    columns: list[list[Any]],
    paths: list[Any] | None,
    path_of: Callable[[int], Any],
    registry: Registry | None,
) -> array[float]:
    """Return each row's weight, summed over the trees. `paths` is given if `settings.weight` takes them."""
    weight = settings.weight
    weights = array("d", [0.0]) * len(columns[0])
    weighed = False
    for row in range(len(weights)):
        try:
            for column in columns:
                if weight is not None:
                    amount = weight(column[row]) if paths is None else weight(paths[row], column[row])
                elif (size := _size_of_tree(column[row], registry)) is not None:
                    amount = size
                else:
                    continue
                weighed = True
                weights[row] += check_amount("a leaf's weight", amount)
            if weights[row] == UNLIMITED:
                raise ValueError("a leaf's weight must be finite")
        except Exception as error:
            note_leaf(error, path_of(row))
            raise
    if weights and not weighed:
        raise ValueError(
            "max_bytes cannot be kept, because no leaf has nbytes, or shape and dtype "
            f"(the first is of type {type(columns[0][0]).__name__}); "
            "pass weight=lambda leaf: its_size_in_bytes"
        )
    return weights


def _size_of_tree(tree: Any, registry: Registry | None) -> float | None:
    """What `f` gets can be a whole subtree: one that `is_leaf` accepts, or that a later tree has at a leaf."""
    size = _size_in_bytes(tree)
    if size is not None:
        return size
    try:
        leaves = _native.leaves(registry, tree, None)
    except (RecursionError, TypeError, ValueError):  # is_leaf may be there because this cannot be flattened
        return None
    sizes = [size for leaf in leaves if leaf is not tree and (size := _size_in_bytes(leaf)) is not None]
    return sum(sizes) if sizes else None


def _size_in_bytes(leaf: Any) -> float | None:
    if isinstance(leaf, type):  # such as numpy.float32, whose nbytes is a descriptor
        return None
    size: float | None = getattr(leaf, "nbytes", None)
    if size is not None:
        return size
    shape, dtype = getattr(leaf, "shape", None), getattr(leaf, "dtype", None)
    if shape is None or dtype is None:
        return None
    item_size = getattr(dtype, "itemsize", None)
    if not isinstance(item_size, int):  # a name such as "float32", or a scalar class
        import numpy

        item_size = numpy.dtype(dtype).itemsize
    return int(math.prod(shape)) * item_size
