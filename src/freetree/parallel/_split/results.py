"""Joining the results of a leaf's blocks, and noticing those that do not fit."""

from __future__ import annotations

import sys
from _thread import allocate_lock
from typing import Any, NamedTuple

import numpy as np

from freetree import _native
from freetree._arrays.facts import dtype_name, has_elements, is_array
from freetree._base.errors import KeyPath, clip, show_class, show_path
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree.parallel._split.blocks import Array, Blocks, Index
from freetree.parallel._split.memory import NUMPY_API, empty_result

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

    def __init__(
        self, arrays: dict[int, Array], blocks: Blocks, split: str, path: KeyPath, registry: Registry | None
    ) -> None:
        """`arrays` are the arguments that are cut, by position."""
        self._arrays, self._blocks, self._split, self._path, self._registry = arrays, blocks, split, path, registry
        self._by_rows = split == "rows"
        self._first: dict[None, tuple[TreeDef, list[_Output]]] = {}  # whichever block finishes first sets the form

    def add(self, number: int, index: Index, arguments: list[Any], result: Any) -> None:
        """Take what `f` returned for a block, which lies at `index`."""
        if type(result) is np.ndarray:
            parts, treedef = [result], _ONE_LEAF
        else:
            parts, treedef = _native.flatten(self._registry, result, None)
        form, outputs = self._first.get(None) or self._first.setdefault(
            None, (treedef, [self._output(self._kind_of(part, arguments)) for part in parts])
        )
        if treedef is not form and treedef != form:
            raise self._misfit(f"{clip(repr(form), 200)} for one block and {clip(repr(treedef), 200)} for another")
        for place, part in enumerate(parts):
            if not outputs[place].write_if_plain(index, part):
                self._add_part(outputs[place], number, index, arguments, part)

    def _add_part(self, output: _Output, number: int, index: Index, arguments: list[Any], part: Any) -> None:
        if (kind := self._kind_of(part, arguments)) != output.kind:
            raise self._misfit(f"{output.kind} for one block and {kind} for another")
        if type(part) is np.memmap:
            output.maps.append(None)
        for position in self._arrays:
            if part is arguments[position]:
                output.unchanged[number] = position
                return
        output.write(index, part)

    def result(self) -> Any:
        treedef, outputs = self._first[None]
        return treedef.unflatten([output.finish(self._arrays, self._blocks) for output in outputs])

    def _kind_of(self, part: Any, arguments: list[Any]) -> _Kind:
        shape = arguments[min(self._arrays)].shape
        if type(part) is not np.ndarray and not _can_be_joined(part):
            advice = "" if is_array(part) and part.shape else _SCALAR_ADVICE
            raise self._misfit(
                f"an object of type {show_class(type(part))}, which cannot be joined with others", advice
            )
        # A view or a copy of a memory map has its class, but what is computed from one does not.
        cls = np.ndarray if type(part) is np.memmap else type(part)
        if self._by_rows:
            if part.shape[:1] == shape[:1]:
                return _Kind(cls, part.dtype, tuple(part.shape[1:]))
        elif part.shape == shape:
            return _Kind(cls, part.dtype, ())
        raise self._misfit(f"shape {tuple(part.shape)} for a block of shape {shape}", _SCALAR_ADVICE)

    def _output(self, kind: _Kind) -> _Output:
        first = self._arrays[min(self._arrays)]
        if self._by_rows:
            return _Output(kind, (len(first), *kind.row_shape), None, self._blocks.count)
        return _Output(kind, first.shape, first, self._blocks.count)

    def _misfit(self, returned: str, advice: str = "") -> ValueError:
        return ValueError(
            f"f is not what split={self._split!r} promised: at {show_path(self._path)} it returned {returned}"
            f"{advice or '; map this leaf without split'}"
        )


class _Output:
    """One array of the result. It is allocated when a block first needs it."""

    def __init__(self, kind: _Kind, shape: tuple[int, ...], layout: Array | None, blocks: int) -> None:
        self.kind, self._shape, self._layout = kind, shape, layout
        self.unchanged: list[int | None] = [None] * blocks  # for each, the argument that f returned, if it did
        self.maps: list[None] = []  # one for each block that was a numpy.memmap; appending is atomic
        self._array: Any = None
        self._namespace: tuple[Any, Any] | None = None  # and the device, for a library whose arrays are immutable
        self._harden = False
        self._allocating = allocate_lock()

    def write_if_plain(self, index: Index, part: Any) -> bool:
        """The usual case, quickly: a new NumPy array that fits, in a result that is already allocated."""
        array = self._array
        if array is not None and type(part) is np.ndarray is self.kind.cls and part.base is None:
            place = array[index]
            if _native.copy_block(NUMPY_API, place, part):
                return True
            if place.shape == part.shape and place.dtype == part.dtype:
                place[...] = part
                return True
        return False

    def write(self, index: Index, part: Any) -> None:
        if self._array is None:
            with self._allocating:
                if self._array is None:
                    self._array = self._allocate(part)
        if self.kind.cls is not np.ndarray or not _native.copy_block(NUMPY_API, self._array[index], part):
            self._array[index] = part

    def _allocate(self, part: Any) -> Any:
        shape = self._shape
        if self.kind.cls is np.ndarray:
            # A block that is one index thick does not show in which order its axes lie.
            thin = self._layout is not None and part.shape.count(1) > shape.count(1)
            return empty_result(self._layout if thin else part, part.dtype, shape)
        if _is_masked(part):
            self._harden = part.hardmask  # at the end, or what lies under the mask would not be written
            return type(part)(np.empty(shape, part.dtype), mask=False, fill_value=part.fill_value)
        if isinstance(part, np.ndarray):
            return np.empty_like(part, shape=shape)
        if hasattr(part, "new_empty"):
            return part.new_empty(shape)
        self._namespace = part.__array_namespace__(), part.device
        return np.empty(shape, part.dtype)

    def finish(self, arrays: dict[int, Array], blocks: Blocks) -> Any:
        first = self.unchanged[0]
        if first is not None and self.unchanged.count(first) == blocks.count:
            return arrays[first]  # as `f` would have, given it whole
        for number, position in enumerate(self.unchanged):
            if position is not None:
                index = blocks.index(number)
                self.write(index, arrays[position][index])
        if len(self.maps) == blocks.count:
            return self._array.view(np.memmap)
        if self._namespace is None:
            return self._array.harden_mask() if self._harden else self._array
        library, device = self._namespace
        return library.asarray(self._array, device=device)


def _is_masked(part: Any) -> bool:
    return "numpy.ma" in sys.modules and isinstance(part, np.ma.MaskedArray)


def _can_be_joined(part: Any) -> bool:
    if isinstance(part, np.generic) or not (is_array(part) and has_elements(part)):
        return False
    if isinstance(part, np.ndarray) or hasattr(part, "new_empty"):
        return True
    return hasattr(part, "__array_namespace__") and isinstance(part.dtype, np.dtype)
