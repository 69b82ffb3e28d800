"""Joining the results of a leaf's blocks, and noticing those that do not fit."""

from __future__ import annotations

import sys
from _thread import allocate_lock
from typing import Any, NamedTuple

import numpy as np

from freetree import _native
from freetree._base.arrays import dtype_name, has_elements, is_array
from freetree._base.errors import KeyPath, clip, show_class, show_path
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree.parallel._blocks import Array, Index

_ONE_LEAF: TreeDef = _native.structure(None, 0, None)
_SCALAR_ADVICE = "; to fold the blocks' results into one, pass combine="


class _Kind(NamedTuple):
    """What one array of the result has in common over all blocks."""

    cls: type
    dtype: Any
    row_shape: tuple[int, ...]  # empty when cutting by elements

    def __str__(self) -> str:
        rows = f" with rows of shape {self.row_shape}" if self.row_shape else ""
        return f"{show_class(self.cls)} of {dtype_name(self)}{rows}"


class Joiner:
    """Fills one leaf's result. Any number of threads may `add` blocks, and one calls `result` after them all."""

    def __init__(self, arrays: list[Array], split: str, path: KeyPath, registry: Registry | None) -> None:
        self._arrays, self._split, self._path, self._registry = arrays, split, path, registry
        self._by_rows = split == "rows"
        self._first: dict[None, tuple[TreeDef, list[_Output]]] = {}  # whichever block finishes first sets the form

    def add(self, index: Index, blocks: list[Array], result: Any) -> None:
        """Take what `f` returned for `blocks`, which are the arrays at `index`."""
        if type(result) is np.ndarray:
            parts, treedef = [result], _ONE_LEAF
        else:
            parts, treedef = _native.flatten(self._registry, result, None)
        shape = blocks[0].shape
        kinds = [self._kind_of(part, shape) for part in parts]
        form = self._first.get(None) or self._first.setdefault(None, (treedef, list(map(self._output, kinds))))
        if treedef is not form[0] and treedef != form[0]:
            raise self._misfit(f"{clip(repr(form[0]), 200)} for one block and {clip(repr(treedef), 200)} for another")
        for output, kind, part in zip(form[1], kinds, parts, strict=True):
            if kind != output.kind:
                raise self._misfit(f"{output.kind} for one block and {_Kind(*kind)} for another")
            for position, block in enumerate(blocks):
                if part is block:
                    output.unchanged.append((position, index))
                    break
            else:
                output.write(index, part)

    def result(self) -> Any:
        treedef, outputs = self._first[None]
        return treedef.unflatten([output.finish(self._arrays) for output in outputs])

    def _kind_of(self, part: Any, shape: tuple[int, ...]) -> tuple[type, Any, tuple[int, ...]]:
        if type(part) is not np.ndarray and not _can_be_joined(part):
            advice = "" if is_array(part) and part.shape else _SCALAR_ADVICE
            raise self._misfit(
                f"an object of type {show_class(type(part))}, which cannot be joined with others", advice
            )
        if self._by_rows:
            if part.shape[:1] == shape[:1]:
                return type(part), part.dtype, tuple(part.shape[1:])
        elif part.shape == shape:
            return type(part), part.dtype, ()
        raise self._misfit(f"shape {tuple(part.shape)} for a block of shape {shape}", _SCALAR_ADVICE)

    def _output(self, kind: tuple[type, Any, tuple[int, ...]]) -> _Output:
        first = self._arrays[0]
        if self._by_rows:
            return _Output(_Kind(*kind), (len(first), *kind[2]), None)
        return _Output(_Kind(*kind), first.shape, first)

    def _misfit(self, returned: str, advice: str = "") -> ValueError:
        return ValueError(
            f"f is not what split={self._split!r} promised: at {show_path(self._path)} it returned {returned}"
            f"{advice or '; map this leaf without split'}"
        )


class _Output:
    """One array of the result. It is allocated when a block first needs it."""

    def __init__(self, kind: _Kind, shape: tuple[int, ...], layout: Array | None) -> None:
        self.kind, self._shape, self._layout = kind, shape, layout
        self.unchanged: list[tuple[int, Index]] = []  # where f returned one of its arguments, and which
        self._array: Any = None
        self._namespace: tuple[Any, Any] | None = None  # and the device, for a library whose arrays are immutable
        self._allocating = allocate_lock()

    def write(self, index: Index, part: Any) -> None:
        if self._array is None:
            with self._allocating:
                if self._array is None:
                    self._array = self._allocate(part)
        self._array[index] = part

    def _allocate(self, part: Any) -> Any:
        shape = self._shape
        if type(part) is np.ndarray:
            # A block that is one index thick does not show in which order its axes lie.
            thin = self._layout is not None and part.shape.count(1) > shape.count(1)
            return np.empty_like(self._layout if thin else part, part.dtype, subok=False, shape=shape)
        if _is_masked(part):
            return type(part)(np.empty(shape, part.dtype), mask=False, fill_value=part.fill_value)
        if isinstance(part, np.ndarray):
            return np.empty_like(part, shape=shape)
        if hasattr(part, "new_empty"):
            return part.new_empty(shape)
        self._namespace = part.__array_namespace__(), part.device
        return np.empty(shape, part.dtype)

    def finish(self, arrays: list[Array]) -> Any:
        if self._array is None and len({position for position, _ in self.unchanged}) == 1:
            return arrays[self.unchanged[0][0]]  # as `f` would have, given it whole
        for position, index in self.unchanged:
            self.write(index, arrays[position][index])
        if self._namespace is None:
            return self._array
        library, device = self._namespace
        return library.asarray(self._array, device=device)


def _is_masked(part: Any) -> bool:
    return "numpy.ma" in sys.modules and isinstance(part, np.ma.MaskedArray)


def _can_be_joined(part: Any) -> bool:
    if isinstance(part, np.generic) or not (is_array(part) and has_elements(part)):
        return False
    return hasattr(part, "new_empty") or (hasattr(part, "__array_namespace__") and isinstance(part.dtype, np.dtype))
