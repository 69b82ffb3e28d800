"""Whether a map has anything to fuse. One that has not imports none of fusion."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from freetree._arrays.numpy_arrays import NUMPY
from freetree._native import any_instance

if TYPE_CHECKING:
    from freetree.parallel._fused import Fusion

MOST_TREES = 32


def fusion_for(columns: list[list[Any]]) -> type[Fusion] | None:
    if (ndarray := NUMPY.array_class) and len(columns) <= MOST_TREES:
        for column in columns:
            if any_instance(column, ndarray):
                return _fusion()
    return None


@cache
def _fusion() -> type[Fusion] | None:
    """The engine knows the layout of NumPy 2's arrays, and the tracer relies on its rules for scalars."""
    if not NUMPY.module.__version__.startswith("2."):
        return None
    from freetree.parallel._fused import Fusion

    return Fusion
