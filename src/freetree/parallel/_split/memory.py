"""Where the arrays of a map in blocks get their memory. `csrc/arrays/allocator.c` says why they are aligned."""

import sys
from functools import cache, partial
from typing import Any

import numpy as np

from freetree._native import with_result_memory

# Without it, as before NumPy 2, or with an ABI that they do not know, the native functions touch nothing of NumPy's.
_NUMPY_CORE = sys.modules.get("numpy._core._multiarray_umath")
NUMPY_API = getattr(_NUMPY_CORE, "_ARRAY_API", None)
_may_use_huge_pages = getattr(_NUMPY_CORE, "_get_madvise_hugepage", lambda: False)  # NUMPY_MADVISE_HUGEPAGE


def empty_result(like: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    """Return an array that is laid out as `like` is, and must be written in full."""
    allocate = partial(np.empty_like, like, dtype, subok=False, shape=shape)
    return with_result_memory(NUMPY_API, allocate) if _may_use_huge_pages() else allocate()


@cache
def keep_temporaries_in_the_heap() -> None:
    """Allocate and free 16 MiB, untouched.

    glibc gives freed memory back to the system once there is twice as much of it as the largest mapping freed so far.
    Left at a block's size, that would make each block's temporaries fault their pages in again.
    """
    np.empty(1 << 24, np.uint8)
