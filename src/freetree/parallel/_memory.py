"""Where the arrays of a map in blocks get their memory. `csrc/api/allocator.c` says why they are aligned."""

import sys
from functools import cache

import numpy as np

# Without it, as before NumPy 2, or with an ABI that they do not know, the native functions touch nothing of NumPy's.
NUMPY_API = getattr(sys.modules.get("numpy._core._multiarray_umath"), "_ARRAY_API", None)


@cache
def keep_temporaries_in_the_heap() -> None:
    """Allocate and free 16 MiB, untouched.

    glibc gives freed memory back to the system once there is twice as much of it as the largest mapping freed so far.
    Left at a block's size, that would make each block's temporaries fault their pages in again.
    """
    np.empty(1 << 24, np.uint8)
