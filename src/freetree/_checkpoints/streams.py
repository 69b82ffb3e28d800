"""Calls whose results are written a block at a time, each block at its offset."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeAlias

from freetree import _native
from freetree._arrays.libraries import adapter_of
from freetree._base.errors import clip, show_class
from freetree._checkpoints import dtypes
from freetree._checkpoints.sources import Source, is_stored_as_tensor, source_of
from freetree._checkpoints.spool import Spool, unstorable
from freetree._checkpoints.writer import Output, Place

if TYPE_CHECKING:  # which imports NumPy
    from freetree.parallel._split.blocks import Blocks

Function: TypeAlias = Callable[..., Any]
Piece: TypeAlias = tuple[int, int, Iterable[Any]]  # which array of the result, an offset in its bytes, and some chunks


class Unwritten(Source):
    """An array of a stream's result. Its `spool` has the first block, if that had to run to show the shape."""


class Stream:
    """One call's result before it is computed. It travels to a backend without the arguments.

    Attributes:
        blocks: The numbers of those that are still to run.
    """

    blocks: range
    blocks_per_task = 16

    def start(self, arguments: list[Any], scratch: str) -> "Started":
        """Find out the result's structure, dtypes and shapes."""
        raise NotImplementedError

    def pieces(self, arguments: list[Any], blocks: range) -> Iterator[Sequence[Piece]]:
        """What each of these blocks gives. It is good only until the next."""
        raise NotImplementedError

    def write(self, arguments: list[Any], blocks: range, places: Sequence[Place] | None) -> Any:
        """Without `places`, the blocks run only for their failures."""
        with ExitStack() as stack:
            outputs = [stack.enter_context(Output(place.path)) for place in places or ()]
            for pieces in self.pieces(arguments, blocks):
                if _native.job_stopped():
                    return _native.UNFINISHED
                for number, offset, chunks in pieces if places else ():
                    outputs[number].write(places[number].offset + offset, chunks)  # type: ignore[index]
        return None


class Started:
    """A call's result, with a `Source` in place of each new array. A `stream` fills its `sources`."""

    def __init__(self, result: Any, stream: Stream | None = None, sources: Sequence[Unwritten] = ()) -> None:
        self.result, self.stream, self.sources = result, stream, sources


class BlockStream(Stream):
    """Calls the function itself on blocks, as `split` does. The first shows what the others must be like."""

    def __init__(
        self, f: Function, split: str, positions: Sequence[int], blocks: "Blocks", shape: tuple[int, ...]
    ) -> None:
        """`positions` are those of the arguments to cut, of which the first has `shape`. Blocks are in C's order."""
        self._f, self._split, self._positions, self._cut = f, split, positions, blocks
        self._shape = shape[:1] if split == "rows" else shape  # the axes that the result shares with the arguments
        self.blocks = range(1, blocks.count)

    def start(self, arguments: list[Any], scratch: str) -> Started:
        parts, self._treedef, self._kinds = self._call(arguments, 0)
        self._sizes, sources = [], []
        for part, (dtype, rest) in zip(parts, self._kinds, strict=True):
            try:
                head = source_of(part)
                source = Unwritten(*dtypes.in_header(dtype, (*self._shape, *rest)), head.traits)
            except ValueError as error:
                raise unstorable(error) from None
            source.spool = Spool(scratch, head.chunks(), head.size)
            sources.append(source)
            self._sizes.append(source.size)
        return Started(self._treedef.unflatten(sources), self, sources)

    def pieces(self, arguments: list[Any], blocks: range) -> Iterator[Sequence[Piece]]:
        for block in blocks:
            parts, treedef, kinds = self._call(arguments, block)
            if treedef != self._treedef or kinds != self._kinds:
                ours, theirs = (self._treedef, treedef) if treedef != self._treedef else (self._kinds, kinds)
                raise self._misfit(f"{clip(repr(ours), 200)} for one block and {clip(repr(theirs), 200)} for another")
            index, first = self._cut.index(block), 0
            starts = [part.start or 0 for part in (index if isinstance(index, tuple) else [index])]
            for axis, length in enumerate(self._shape):
                first = first * length + (starts[axis] if axis < len(starts) else 0)
            offsets = [first * size // math.prod(self._shape) for size in self._sizes]
            yield [(number, offsets[number], source_of(part).chunks()) for number, part in enumerate(parts)]

    def _call(self, arguments: list[Any], block: int) -> tuple[list[Any], Any, list[tuple[str, Any]]]:
        """A block's arrays, their structure, and each one's dtype with the axes that are its own."""
        index, arguments = self._cut.index(block), arguments.copy()
        for position in self._positions:
            arguments[position] = arguments[position][index]
        shape = tuple(arguments[self._positions[0]].shape)
        parts, treedef = _native.flatten(None, self._f(*arguments), None)
        kinds, shared = [], len(self._shape)
        for part in parts:
            if not is_stored_as_tensor(part) or (adapter := adapter_of(part)) is None:
                raise self._misfit(f"an object of type {show_class(type(part))}, which cannot be joined with others")
            if (own := tuple(part.shape))[:shared] != shape[:shared] or (self._split != "rows" and own != shape):
                raise self._misfit(f"shape {own} for a block of shape {shape}")
            kinds.append((adapter.dtype_name(part.dtype), own[shared:]))
        return parts, treedef, kinds

    def _misfit(self, returned: str) -> ValueError:
        return ValueError(
            f"f is not what split={self._split!r} promised: it returned {returned}; map this leaf without split"
        )
