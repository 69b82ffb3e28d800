"""Chooses which calls of a saving map are written as streams, and of which kind. The others run whole."""

from collections.abc import Callable
from itertools import compress
from typing import Any

from freetree._arrays.result_memory import keep_temporaries_in_the_heap
from freetree._checkpoints.streams import BlockStream, Function, Stream
from freetree._core.registry import Registry
from freetree.parallel._fusable import fusion_for
from freetree.parallel._plan import Plan
from freetree.parallel._settings import Settings
from freetree.parallel._split.blocks import arrays_among, by_elements, by_rows, cuts_along_a_sequence, large_rows

_LEAST_FUSED = 1 << 12  # elements, below which a second round costs more than the engine gains


def choose_streams(
    plan: Plan, settings: Settings, split: str | None, fuse: bool, registry: Registry | None
) -> dict[int, Stream]:
    """The plan has a row for each call. It loses those of its stages that a proof shows to be needless."""
    f, columns = plan.function, plan.columns
    streams: dict[int, Stream] = {}
    cuts: dict[int, tuple[str, Function]] = {}
    how: Callable[[int], tuple[str, Function] | None] | None = None if split is None else lambda _: (split, f)
    if fuse and (fusing := fusion_for(columns)):
        from freetree._checkpoints.fused import FusedStream, can_stream
        from freetree._fusion.running import WarningOnce

        fusion = fusing(f, columns, settings, True, False)
        how, order = fusion.blocks(split), fusion.order(registry)
        plan.stages = None if order is None else order.stages
        for verdict, calls, sizes in fusion.groups:
            if (program := verdict.program) is None:
                continue
            for call in compress(calls, map(_LEAST_FUSED.__le__, sizes)):
                if can_stream(program):
                    streams[call] = FusedStream(f, program, [views[call] for views in fusion.views])
                elif verdict.cut is not None:
                    cuts[call] = verdict.cut, WarningOnce(f)
    for call in large_rows(columns) if how or cuts else ():
        chosen = cuts.get(call) or (how and how(call))
        if chosen and (stream := _in_blocks(*chosen, [column[call] for column in columns], registry)):
            streams[call] = stream
    if streams:
        keep_temporaries_in_the_heap()
    # The two rounds of a stream would change the order of calls that share memory.
    return {call: stream for call, stream in streams.items() if not (plan.stages and plan.stages[call])}


def _in_blocks(split: str, f: Function, arguments: list[Any], registry: Registry | None) -> BlockStream | None:
    if not (arrays := arrays_among(arguments, registry)):
        return None
    wholes = list(arrays.values())
    blocks = by_rows(wholes) if split == "rows" else by_elements(wholes, in_memory_order=False)
    if blocks is None or blocks.count < 2 or cuts_along_a_sequence(blocks, wholes[0], arguments):
        return None
    return BlockStream(f, split, list(arrays), blocks, tuple(wholes[0].shape))
