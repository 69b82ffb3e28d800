"""A tree of arrays as one vector, and back: what the array libraries' `tree_ravel`s share."""

import dataclasses
import math
from abc import ABC, abstractmethod
from itertools import accumulate
from typing import Any, Self

from freetree.compat.optree._treespec import PyTreeSpec


@dataclasses.dataclass(frozen=True)
class Unravel(ABC):
    """The function from a vector back to a tree. It is a value, so it pickles and can be a static argument of a jit.

    If the leaves had one dtype, it takes a vector of any and keeps that. Otherwise it restores each leaf's own.
    """

    treespec: PyTreeSpec
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[Any, ...]
    dtype: Any  # the vector's

    @classmethod
    def of(cls, treespec: PyTreeSpec, arrays: list[Any], vector: Any) -> Self:
        shapes, dtypes = tuple(tuple(array.shape) for array in arrays), tuple(array.dtype for array in arrays)
        return cls(treespec, shapes, dtypes, vector.dtype)

    def __call__(self, flat: Any, /) -> Any:
        vector, sizes = self._as_array(flat), [math.prod(shape) for shape in self.shapes]
        if tuple(vector.shape) != (sum(sizes),):
            raise ValueError(f"the vector to unravel must have the shape {(sum(sizes),)}, got {tuple(vector.shape)}")
        mixed = any(dtype != self.dtype for dtype in self.dtypes)
        if mixed and vector.dtype != self.dtype:
            raise ValueError(f"the vector to unravel must have the dtype {self.dtype}, got {vector.dtype}; convert it")
        spans = zip(accumulate(sizes), sizes, self.shapes, strict=True)
        arrays = [vector[end - size : end].reshape(shape) for end, size, shape in spans]
        return self.treespec.unflatten(map(self._restore, arrays, self.dtypes) if mixed else arrays)

    def _restore(self, array: Any, dtype: Any) -> Any:
        # Each library warns when a cast drops an imaginary part, which here was never the leaf's.
        return self._cast(array if self._is_complex(dtype) or not self._is_complex(self.dtype) else array.real, dtype)

    def _is_complex(self, dtype: Any) -> bool:
        return bool(dtype.kind == "c")

    def _cast(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    @abstractmethod
    def _as_array(self, flat: Any) -> Any: ...
