"""Whether a map has anything to fuse. One that has not imports none of fusion."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH

if TYPE_CHECKING:
    from freetree.parallel._fused import Fusion

MOST_TREES = 32


def fusion_for(columns: list[list[Any]]) -> type[Fusion] | None:
    has_arrays = NUMPY.is_among(columns) or TORCH.is_among(columns)
    return fusion_class() if has_arrays and len(columns) <= MOST_TREES else None


@cache
def fusion_class() -> type[Fusion] | None:
    if not NUMPY.is_modern:
        return None
    from freetree.parallel._fused import Fusion

    return Fusion
