"""A stream whose blocks the fused engine computes, so that its shapes are known before any of them has run."""

from collections.abc import Iterator, Sequence
from typing import Any

from freetree import _native
from freetree._arrays.facts import dtype_name
from freetree._checkpoints import dtypes
from freetree._checkpoints.sources import source_of
from freetree._checkpoints.spool import spool_result, unstorable
from freetree._checkpoints.streams import Function, Piece, Started, Stream, Unwritten
from freetree._fusion.program import Program
from freetree._fusion.streaming import Pending, Streamed
from freetree.parallel._fusable import fusion_for
from freetree.parallel._pool import shared_settings

_BLOCK = 1 << 17  # elements; results as small as this come from the heap, and get no pages of their own to be kept


def can_stream(program: Program | None) -> bool:
    return program is not None and program.in_c_order and not program.written


class FusedStream(Stream):
    """A program cannot travel, so each task on a backend traces the function again."""

    blocks_per_task = 64

    def __init__(self, f: Function, program: Program, views: list[Any]) -> None:
        self._f = f
        self._local: tuple[Program, list[Any]] | None = program, views
        self._engine: Streamed | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_local": None, "_engine": None}

    def _begin(self, arguments: list[Any]) -> Streamed | None:
        """None if the function itself has to run."""
        if (found := self._local or _trace(self._f, arguments)) is None:
            return None
        program, views = found
        engine = Streamed(program, self._f, arguments, views, _BLOCK)
        if self._local is None and any(each.totals for each in program.passes):
            self.blocks_per_task = len(engine.bounds)  # since each task would reduce the whole array again
        return engine if engine.begin() else None

    def start(self, arguments: list[Any], scratch: str) -> Started:
        kept = arguments if self._local else ()
        if (engine := self._begin(arguments)) is None:
            return Started(spool_result(self._f(*arguments), scratch, kept))
        self._engine, self._form = engine, _form_of(engine)
        self.blocks = range(len(engine.bounds) - 1)
        try:
            sources = {
                pending: Unwritten(*dtypes.in_header(*kind), source_of(pending.like).traits)
                for pending, kind in zip(engine.pending, self._form[0], strict=True)
            }
        except ValueError as error:
            raise unstorable(error) from None
        leaves, treedef = _native.flatten(None, engine.result, None)
        result = treedef.unflatten([sources[leaf] if isinstance(leaf, Pending) else leaf for leaf in leaves])
        return Started(spool_result(result, scratch, kept), self if sources else None, list(sources.values()))

    def pieces(self, arguments: list[Any], blocks: range) -> Iterator[Sequence[Piece]]:
        engine = self._engine or self._begin(arguments)
        if engine is None or _form_of(engine) != self._form:
            raise RuntimeError("f computes other results on one worker than on another; give them all the same code")
        for block in blocks:
            parts = engine.compute(engine.bounds[block], engine.bounds[block + 1])
            sources = [source_of(part.elements) for part in parts]
            offsets = [dtypes.count_bytes(each.code, (part.start,)) for part, each in zip(parts, sources, strict=True)]
            yield [(number, offsets[number], source.chunks()) for number, source in enumerate(sources)]


def _form_of(engine: Streamed) -> tuple[list[tuple[str, tuple[int, ...]]], int]:
    """Each new array's dtype and shape, and how many blocks there are."""
    kinds = [(dtype_name(pending.like), tuple(pending.shape)) for pending in engine.pending]
    return kinds, len(engine.bounds)


def _trace(f: Function, arguments: list[Any]) -> tuple[Program, list[Any]] | None:
    columns = [[argument] for argument in arguments]
    if (fusing := fusion_for(columns)) is None:
        return None
    fusion = fusing(f, columns, shared_settings(1), True, False)
    program = fusion.groups[0].verdict.program
    return (program, [view for (view,) in fusion.views]) if program and can_stream(program) else None
