"""Where a map's large NumPy results get their memory. `csrc/arrays/allocator.c` says why."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from freetree._arrays.numpy_arrays import NUMPY
from freetree._native import advise_huge_pages, with_result_memory

# Before NumPy 2, or with an ABI that they do not know, the native functions touch nothing of NumPy's.
NUMPY_API = NUMPY.c_api
_NUMPY_CORE = sys.modules.get("numpy._core._multiarray_umath")
_may_use_huge_pages = getattr(_NUMPY_CORE, "_get_madvise_hugepage", lambda: False)  # NUMPY_MADVISE_HUGEPAGE


def in_result_memory(allocate: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function whose new arrays will be written in full."""
    return with_result_memory(NUMPY_API, allocate, *arguments) if _may_use_huge_pages() else allocate(*arguments)


def ask_for_huge_pages(address: int, size: int) -> None:
    """For another library's new array."""
    if size >= 1 << 22 and _may_use_huge_pages():
        advise_huge_pages(address, size)


@cache
def keep_temporaries_in_the_heap() -> None:
    """Allocate and free 16 MiB, untouched.

    glibc gives freed memory back to the system once there is twice as much of it as the largest mapping freed so far.
    Left at a block's size, that would make each block's temporaries fault their pages in again.
    """
    np.empty(1 << 24, np.uint8)
