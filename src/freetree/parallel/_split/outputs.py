"""One array of the result of a leaf that is cut: making it like its blocks, whatever their library, and filling it."""

from __future__ import annotations

from _thread import allocate_lock
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from freetree import _native
from freetree._arrays.facts import dtype_name, has_elements, is_array
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.result_memory import NUMPY_API, in_result_memory
from freetree._arrays.torch_tensors import TORCH
from freetree._base.errors import show_class
from freetree.parallel._split.blocks import Index


class PartType(NamedTuple):
    """What the blocks of one array of the result have in common."""

    cls: type
    dtype: Any
    row_shape: tuple[int, ...]  # empty when cutting by elements

    def __str__(self) -> str:
        rows = f" with rows of shape {self.row_shape}" if self.row_shape else ""
        return f"{show_class(self.cls)} of {dtype_name(self)}{rows}"


def can_be_joined(part: Any) -> bool:
    if isinstance(part, np.generic) or not (is_array(part) and has_elements(part)):
        return False
    if isinstance(part, np.ndarray):
        return True
    if TORCH.owns(part):
        return TORCH.is_dense(part)
    return hasattr(part, "__array_namespace__") and isinstance(part.dtype, np.dtype)


def _strides(shape: tuple[int, ...], order: list[int], itemsize: int) -> list[int]:
    """Those of a dense array whose axes lie in this order, the outermost first."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return strides


class Output:
    """Any number of threads may `allocate` and `write`, and one calls `finish` after them all."""

    def __init__(self, part_type: PartType, shape: tuple[int, ...], blocks: int) -> None:
        self.part_type, self.shape, self._blocks = part_type, shape, blocks
        self.unchanged: list[int | None] = [None] * blocks  # for each, the argument that f returned, if it did
        self.array: Any = None  # until a block needs it
        self._model: Any = None  # that block, unless it is a plain NumPy array
        self._maps: list[None] = []  # one for each block that was a numpy.memmap; appending is atomic
        self._lock = allocate_lock()

    def allocate(self, part: Any, order: list[int]) -> None:
        """Make the array like this block, with its axes in this order, unless another thread was quicker."""
        with self._lock:
            if self.array is None:
                self._model = None if self.part_type.cls is np.ndarray else part
                self.array = self._empty(part, order)

    def _empty(self, part: Any, order: list[int]) -> Any:
        if TORCH.owns(part):
            from freetree._arrays.tensor_views import with_huge_pages

            return with_huge_pages(part.detach().new_empty_strided(self.shape, _strides(self.shape, order, 1)))
        dtype = self.part_type.dtype
        data = in_result_memory(
            partial(np.ndarray, self.shape, dtype, strides=_strides(self.shape, order, dtype.itemsize))
        )
        if NUMPY.is_masked(part):
            return type(part)(data.view(part.baseclass))
        if self._model is None or not isinstance(part, np.ndarray):
            return data
        array = data.view(type(part))
        if array.__array_finalize__ is not None:
            array.__array_finalize__(part)  # which is how a subclass hands on its attributes
        return array

    def write(self, index: Index, part: Any) -> None:
        if self._model is None:
            if not _native.copy_block(NUMPY_API, self.array[index], part):
                self.array[index] = part
            if type(part) is np.memmap:
                self._maps.append(None)
        elif NUMPY.is_masked(part) or getattr(part, "grad_fn", None) is not None:
            with self._lock:  # The first block with a mask makes the array's, and one with a graph extends the array's.
                self.array[index] = part
        else:
            self.array[index] = part.detach() if TORCH.owns(part) else part

    def finish(self) -> Any:
        array, model = self.array, self._model
        if model is None:
            return array.view(np.memmap) if len(self._maps) == self._blocks else array
        if NUMPY.is_masked(model):
            array._fill_value = model._fill_value  # The public one refuses even its own default, for bfloat16.
            return array.harden_mask() if model.hardmask else array  # only now, or it would have kept data out
        if TORCH.owns(model):
            return TORCH.dressed_as(array, model)
        if isinstance(model, np.ndarray):
            return array
        return model.__array_namespace__().asarray(array, device=model.device)
