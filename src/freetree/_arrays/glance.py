"""Quick tests that find most equal leaves equal. What they pass over may be equal too: `compare_leaves` decides."""

import operator
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from freetree._arrays.adapter import imported
from freetree._arrays.equality import SCALARS

_SMALL = 1 << 14  # bytes: above this, copying two arrays to compare them costs more than it saves


def _same_bits(a: Any, b: Any) -> bool:
    dtype = a.dtype
    if a.shape != b.shape or (dtype is not b.dtype and dtype != b.dtype) or dtype.hasobject:
        return False
    if a.nbytes < _SMALL:
        return bool(a.tobytes() == b.tobytes())
    return dtype.itemsize in (1, 2, 4, 8) and bool((a.view(bits := f"u{dtype.itemsize}") == b.view(bits)).all())


def _same_jax_arrays(a: Any, b: Any) -> bool:
    read = imported("numpy", "asarray")
    return _same_bits(read(a), read(b))


def _same_tensors(a: Any, b: Any) -> bool:
    return a.dtype is b.dtype and (a.is_cpu or a.is_cuda) and bool(a.equal(b))  # other devices may flush subnormals


def _test_for(cls: type) -> Callable[[Any, Any], object]:
    if cls in (imported("numpy", "ndarray"), imported("numpy", "memmap")):
        return _same_bits
    if cls in (imported("torch", "Tensor"), imported("torch.nn", "Parameter")):
        return _same_tensors
    if cls.__name__ == "ArrayImpl" and cls.__module__.startswith("jaxlib."):
        return _same_jax_arrays
    return operator.eq if cls in SCALARS else operator.is_


def suspects(ours: Sequence[Any], theirs: Sequence[Any]) -> list[int]:
    """The indices of the pairs that are not seen at a glance to be equal."""
    tests: dict[int, Callable[[Any, Any], object]] = {}
    found = []
    for index, a, b in zip(count(), ours, theirs):
        if a is b:
            continue
        if (cls := type(a)) is type(b):
            test = tests.get(id(cls)) or tests.setdefault(id(cls), _test_for(cls))
            try:
                if test(a, b):
                    continue
            except (RuntimeError, TypeError, ValueError):  # such as sparse tensors, or two devices
                pass
        found.append(index)
    return found
