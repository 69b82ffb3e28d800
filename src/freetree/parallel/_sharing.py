"""Calls whose arguments share writable memory run one after another, in leaf order.

The order is one number for each call, its stage. Stage s starts once stage s - 1 has ended, and at once if there is no
such stage; stage 0 is for the calls that share nothing. No two calls of a stage conflict. So whoever makes rows of
calls may cut a call into several rows of its stage, or put several calls of one stage into one row.
"""

from __future__ import annotations

from array import array
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from freetree import _native
from freetree._arrays.adapter import Memory
from freetree._arrays.facts import stored_parts
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH
from freetree._base.errors import is_ordinary

if TYPE_CHECKING:
    from freetree._core.registry import Registry


class Order(NamedTuple):
    """Each has a number for each call."""

    stages: array[int]
    awaited: array[int]  # an earlier call, of the stage before, whose memory it shares; or -1


def find_order(
    columns: list[list[Any]], registry: Registry | None, written: tuple[bool, ...] | None = None
) -> Order | None:
    """Return None if no call waits. `written` says which columns `f` may write to; by default, all."""
    found = _native.order_sharers(columns, written, _reader_for, registry)
    return None if found is None else Order(array("I", found[0]), array("i", found[1]))


def _reader_for(value: object, registry: Registry | None) -> object:
    """Say how `csrc/arrays/sharing.c` finds the memory of the instances of this value's class.

    None: they have none. True: they are NumPy arrays. False: they are `Memory`. A function: it returns an instance's
    parts, which are read in turn. A pair: DLPack's exchange interface, and such a function for when that fails.
    """
    cls = type(value)
    if hasattr(cls, "ndim"):  # as arrays have; it spares most other classes the slower questions
        if issubclass(cls, NUMPY.array_class):
            return _native.learn_ndarray(NUMPY.c_api) or _parts_of_ndarray
        if issubclass(cls, TORCH.array_class):
            exchange = TORCH.dlpack_exchange(cls)
            return _parts_of_tensor if exchange is None else (exchange, _parts_of_tensor)
    if cls is Memory:
        return False
    if _native.opens(registry, value) and (NUMPY.array_class or TORCH.array_class):
        return partial(leaves_within, registry)
    return None


def _parts_of_ndarray(value: Any) -> list[Any]:
    return [NUMPY.memory(value)]


def _parts_of_tensor(tensor: Any) -> list[Any]:
    try:
        if (memory := TORCH.memory(tensor)) is not None:
            return [memory]
        parts = stored_parts(tensor) or TORCH.wrapped(tensor)
    except Exception as error:
        if not _is_refusal(error):
            raise
        parts = []
    return [Memory("cpu", id(tensor), (), (), 1, True), *parts]  # Whatever it hides, it shares with itself.


def leaves_within(registry: Registry | None, value: Any) -> list[Any]:
    """Return the leaves of a subtree that `f` gets whole, or those that can be reached, if it is no valid tree."""
    try:
        return _native.leaves(registry, value, None)
    except Exception as error:
        if not _is_refusal(error):
            raise
    seen: dict[int, Any] = {}
    try:
        _native.leaves(registry, value, partial(_is_repeat, seen))
    except Exception as error:
        if not _is_refusal(error):
            raise
    return [part for part in seen.values() if not _native.opens(registry, part)]


def _is_repeat(seen: dict[int, Any], part: Any) -> bool:
    known = id(part) in seen
    seen[id(part)] = part
    return known


def _is_refusal(error: Exception) -> bool:
    """`tree_map` does not look inside a leaf, so one that will not show its inside is no error here either."""
    return is_ordinary(error) or isinstance(error, RecursionError)
