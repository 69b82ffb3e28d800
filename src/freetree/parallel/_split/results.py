"""Joining the results of a leaf's blocks, and noticing those that do not fit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from freetree import _native
from freetree._arrays.facts import is_array
from freetree._base.errors import KeyPath, clip, is_ordinary, show_class, show_path
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree.parallel._split.blocks import Array, Blocks, Index
from freetree.parallel._split.layout import hides_order, miniature, order_of, seems_contiguous
from freetree.parallel._split.outputs import Output, PartType, can_be_joined

_ONE_LEAF: TreeDef = _native.structure(None, 0, None)
_SCALAR_ADVICE = "; to fold the blocks' results into one, pass combine="


class Joiner:
    """Fills one leaf's result. Any number of threads may `add` blocks, and one calls `result` after them all."""

    def __init__(
        self,
        f: Callable[..., Any],
        arguments: list[Any],
        arrays: dict[int, Array],
        blocks: Blocks,
        split: str,
        path: KeyPath,
        registry: Registry | None,
    ) -> None:
        """`arrays` are the arguments that are cut, by position."""
        self._f, self._arguments, self._arrays, self._blocks = f, arguments, arrays, blocks
        self._split, self._path, self._registry = split, path, registry
        self._by_rows, self._position = split == "rows", min(arrays)
        self._first: dict[None, tuple[TreeDef, list[Output]]] = {}  # whichever block finishes first sets the form
        self._trial: tuple[list[Any], list[Any]] | None = None

    def add(self, number: int, index: Index, arguments: list[Any], result: Any) -> None:
        """Take what `f` returned for a block, which lies at `index`."""
        if type(result) is np.ndarray:
            parts, treedef = [result], _ONE_LEAF
        else:
            parts, treedef = _native.flatten(self._registry, result, None)
        shape = arguments[self._position].shape
        form, outputs = self._first.get(None) or self._first.setdefault(
            None, (treedef, [self._output(self._type_of(part, shape)) for part in parts])
        )
        if treedef is not form and treedef != form:
            raise self._misfit(f"{clip(repr(form), 200)} for one block and {clip(repr(treedef), 200)} for another")
        for place, part in enumerate(parts):
            output = outputs[place]
            if (part_type := self._type_of(part, shape)) != output.part_type:
                raise self._misfit(f"{output.part_type} for one block and {PartType(*part_type)} for another")
            for position in self._arrays:
                if part is arguments[position]:
                    output.unchanged[number] = position
                    break
            else:
                if output.array is None:
                    hidden = hides_order(part, output.shape, list(self._arrays.values()))
                    output.allocate(part, order_of(self._tried(place, part) if hidden else part))
                output.write(index, part)

    def result(self) -> Any:
        treedef, outputs = self._first[None]
        return treedef.unflatten([self._finish(place, output) for place, output in enumerate(outputs)])

    def _finish(self, place: int, output: Output) -> Any:
        first, index_of = output.unchanged[0], self._blocks.index
        if first is not None and output.array is None:
            model = whole = self._arrays[first]
            if seems_contiguous(whole[index_of(0)], whole):
                model = self._tried(place, whole)
            if model is whole and output.unchanged.count(first) == self._blocks.count:
                return whole  # as `f` would have, given it whole
            output.allocate(model, order_of(model))
        for number, position in enumerate(output.unchanged):
            if position is not None:
                output.write(index_of(number), self._arrays[position][index_of(number)])
        return output.finish()

    def _tried(self, place: int, part: Any) -> Any:
        """Return what `f` gives in the place of `part` for miniatures of the arrays, which are laid out like them.

        If that is one of the miniatures, its array is returned. They are copies, since `f` may write to them.
        """
        if self._trial is None:
            arguments = self._arguments.copy()
            for position, whole in self._arrays.items():
                arguments[position] = miniature(whole, self._blocks.corner())
            try:
                self._trial = arguments, _native.leaves(self._registry, self._f(*arguments), None)
            except Exception as error:  # It may refuse values that it has already changed.
                if not is_ordinary(error):
                    raise
                return part
        arguments, parts = self._trial
        if place >= len(parts) or not can_be_joined(parts[place]) or parts[place].ndim != part.ndim:
            return part
        return next((whole for at, whole in self._arrays.items() if parts[place] is arguments[at]), parts[place])

    def _type_of(self, part: Any, shape: tuple[int, ...]) -> tuple[type, Any, tuple[int, ...]]:
        """Return the fields of its `PartType`. `shape` is the block's."""
        # A view or a copy of a memory map has its class, but what is computed from one does not.
        cls = np.ndarray if type(part) is np.memmap else type(part)
        if cls is not np.ndarray and not can_be_joined(part):
            advice = "" if is_array(part) and part.shape else _SCALAR_ADVICE
            raise self._misfit(f"an object of type {show_class(cls)}, which cannot be joined with others", advice)
        if self._by_rows:
            if part.shape[:1] == shape[:1]:
                return cls, part.dtype, tuple(part.shape[1:])
        elif part.shape == shape:
            return cls, part.dtype, ()
        raise self._misfit(f"shape {tuple(part.shape)} for a block of shape {shape}", _SCALAR_ADVICE)

    def _output(self, fields: tuple[type, Any, tuple[int, ...]]) -> Output:
        part_type, shape = PartType(*fields), self._arrays[self._position].shape
        return Output(part_type, (shape[0], *part_type.row_shape) if self._by_rows else shape, self._blocks.count)

    def _misfit(self, returned: str, advice: str = "") -> ValueError:
        return ValueError(
            f"f is not what split={self._split!r} promised: at {show_path(self._path)} it returned {returned}"
            f"{advice or '; map this leaf without split'}"
        )
