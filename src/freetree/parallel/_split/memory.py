"""Where the arrays of a map in blocks get their memory. `csrc/arrays/allocator.c` says why they are aligned."""

import sys
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from freetree._arrays.numpy_arrays import NUMPY
from freetree._native import with_result_memory

# Before NumPy 2, or with an ABI that they do not know, the native functions touch nothing of NumPy's.
NUMPY_API = NUMPY.c_api
_NUMPY_CORE = sys.modules.get("numpy._core._multiarray_umath")
_may_use_huge_pages = getattr(_NUMPY_CORE, "_get_madvise_hugepage", lambda: False)  # NUMPY_MADVISE_HUGEPAGE


def strides_for(shape: Sequence[int], order: Sequence[int], itemsize: int) -> list[int]:
    """Return the strides of a dense array whose axes lie in this order, the outermost first."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return strides


def empty_result(dtype: Any, shape: Sequence[int], order: Sequence[int]) -> Any:
    """Return an array that owns its memory, and must be written in full."""
    allocate = partial(np.ndarray, shape, dtype, strides=strides_for(shape, order, dtype.itemsize))
    return with_result_memory(NUMPY_API, allocate) if _may_use_huge_pages() else allocate()


@cache
def keep_temporaries_in_the_heap() -> None:
    """Allocate and free 16 MiB, untouched.

    glibc gives freed memory back to the system once there is twice as much of it as the largest mapping freed so far.
    Left at a block's size, that would make each block's temporaries fault their pages in again.
    """
    np.empty(1 << 24, np.uint8)
