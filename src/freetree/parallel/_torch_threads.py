"""Keeps the workers and torch's own threads together within the cores.

torch shares each operation on a large CPU tensor between its own threads, and its sums depend on how many those are. So
a leaf that gets such a tensor whole keeps them all, and such leaves take turns.
"""

from __future__ import annotations

from array import array
from collections.abc import Container
from typing import Any

from freetree._arrays.torch_tensors import TORCH

_GRAIN = 1 << 15  # elements, up to which torch keeps most operations on one thread


def large_tensors(columns: list[list[Any]]) -> list[int]:
    """The calls, in ascending order, on which torch would start threads."""
    torch, classes = TORCH.module, TORCH.plain_classes
    if torch._C._is_tracing():  # which would record the questions, and keeps the job on one thread anyway
        return []
    with torch._C.DisableTorchFunction():  # A mode must see only the function's own calls.
        found = {
            call
            for column in columns
            for call, leaf in enumerate(column)
            if type(leaf) in classes and leaf.numel() > _GRAIN and leaf.is_cpu
        }
    return sorted(found)


def take_turns(columns: list[list[Any]], stages: array[int] | None, others: Container[int], workers: int) -> Any:
    """Return `stages`, as `_sharing` numbers them, with chains for the whole calls that share no memory.

    `others` are the calls that are not whole.
    """
    lanes = max(workers // TORCH.module.get_num_threads(), 1)
    calls = large_tensors(columns) if lanes < workers else []
    calls = [call for call in calls if call not in others and not (stages and stages[call])]
    if len(calls) <= lanes:
        return stages
    stages = array("I", [0]) * len(columns[0]) if stages is None else stages[:]
    stage = max(stages) + 1
    for lane in range(lanes):
        for call in calls[lane::lanes]:
            stages[call] = stage = stage + 1
        stage += 1
    return stages
