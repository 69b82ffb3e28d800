"""Weighing leaves, for heaviest-first order and the byte budget."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable
from typing import Any

from freetree._arrays.facts import count_bytes
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH
from freetree._base.errors import add_note, note_leaf
from freetree._core.registry import Registry
from freetree.parallel._settings import UNLIMITED, check_amount
from freetree.parallel._sharing import leaves_within

_SMALL, _SIZED = (int, float, bool, type(None)), (str, bytes, bytearray)


def weigh(
    weight: Callable[..., float] | None,
    columns: list[list[Any]],
    paths: list[Any] | None,
    path_of: Callable[[int], Any],
    registry: Registry | None,
) -> array[float]:
    """Return each row's weight, summed over the trees. `paths` is given if `weight` takes them."""
    weights = array("d", [0.0]) * len(columns[0])
    weighed = False
    for row in range(len(weights)):
        try:
            for column in columns:
                if weight is not None:
                    amount = weight(column[row]) if paths is None else weight(tuple(paths[row]), column[row])
                elif (size := size_of_tree(column[row], registry)) is not None:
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


def size_of_tree(tree: Any, registry: Registry | None) -> float | None:
    """What `f` gets can be a whole subtree: one that `is_leaf` accepts, or that a later tree has at a leaf."""
    size = count_bytes(tree)
    if size is not None:
        return size
    leaves = leaves_within(registry, tree)
    sizes = [size for leaf in leaves if leaf is not tree and (size := count_bytes(leaf)) is not None]
    return sum(sizes) if sizes else None


def weigh_trees(weight: Callable[..., float] | None, *trees: Any) -> float:
    """Return the weight of a stream's item, or of its result. Text and bytes are as common there as arrays."""
    total = 0.0
    for tree in trees:
        for leaf in leaves_within(None, tree):
            if weight is not None:
                total += _ask(weight, leaf)
            else:
                total += sys.getsizeof(leaf) if (size := count_bytes(leaf)) is None else size
    if not 0 <= total < UNLIMITED:
        raise ValueError(f"a weight must be finite, and zero or more, not {total}")
    return total


def estimate_bytes(*trees: Any) -> int:
    """Return the size of the arrays, text and bytes in some trees. With no budget set, no other leaf's code runs."""
    total = 0
    for tree in trees:
        for leaf in () if type(tree) in _SMALL else leaves_within(None, tree):
            if type(leaf) in _SIZED:
                total += sys.getsizeof(leaf)
            elif type(leaf) not in _SMALL and issubclass(type(leaf), (NUMPY.array_class, TORCH.array_class)):
                total += count_bytes(leaf) or 0
    return total


def _ask(weight: Callable[..., float], leaf: Any) -> float:
    try:
        return check_amount("a leaf's weight", weight(leaf))
    except Exception as error:
        add_note(error, f"while weighing a leaf of type {type(leaf).__name__}; imap weighs both items and results")
        raise
