"""Whether values are still the same after a library has given them another dtype."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from numbers import Number
from typing import Any

from freetree._arrays.elements import as_numbers, to_numpy
from freetree._arrays.jax_arrays import JAX
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH
from freetree._base.errors import show

# The binary digits of each float.
_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "complex64": 24, "float64": 53, "complex128": 53}
_INTEGER = re.compile(r"u?int(\d+)")
_PYTHON_DTYPES: dict[type, str] = {bool: "bool", float: "float64", complex: "complex128"}


@lru_cache(256, typed=True)
def _name(dtype: Any) -> str:
    return TORCH.dtype_name(dtype)


def is_float(dtype: Any) -> bool:
    return "float" in _name(dtype) or is_complex(dtype)


def is_complex(dtype: Any) -> bool:
    return _name(dtype).startswith("complex")


def _holds_all(wide: str, narrow: str) -> bool:
    """True only if one dtype has every value of another."""
    whole, digits = _INTEGER.fullmatch(wide), _DIGITS.get(wide, 0)
    if narrow == wide or (narrow == "bool" and (whole or digits)):
        return True
    if own := _INTEGER.fullmatch(narrow):
        bits, loses_sign = int(own[1]), wide.startswith("u") and not narrow.startswith("u")
        return int(whole[1]) > bits and not loses_sign if whole else digits >= bits
    if narrow.startswith("complex") and not wide.startswith("complex"):
        return False
    return digits >= max(_DIGITS.get(narrow, 99), _DIGITS["float32"])  # neither 16-bit float holds the other


@lru_cache(256, typed=True)
def _is_safe(own: Any, dtype: Any) -> bool:
    """Whether it is plain without a look at any value that they all fit. Quantised ones each have their own scale."""
    return not _name(own).startswith("q") and _holds_all(_name(dtype), _name(own))


def _elements(value: Any) -> Any:
    """As a NumPy array, with nothing rounded."""
    if TORCH.owns(value):
        return TORCH.unwrap_to_numpy(value)
    if not hasattr(value, "dtype"):
        return NUMPY.module.array(value, object)
    if hasattr(type(value), "to_list") and "Int" in str(value.dtype):  # NumPy makes floats of them if any is missing
        return NUMPY.module.array(value.to_list(), object)
    return NUMPY.module.asarray(to_numpy(getattr(value, "magnitude", value)))


def _changed(before: Any, after: Any) -> Any:
    """A mask over two vectors. NumPy's own `!=` would round an integer that it compares with a float."""
    numpy = NUMPY.module
    a, b = as_numbers(before), as_numbers(after)
    if before.dtype.kind == "O" and b is not None:
        pairs = zip(before.tolist(), b.tolist(), strict=True)
        return numpy.array([isinstance(x, Number) and x != y and (x == x or y == y) for x, y in pairs], bool)
    if a is None or b is None:
        if before.dtype.kind != after.dtype.kind:  # such as numbers that became text, or times that became numbers
            return numpy.full(before.size, after.dtype.kind != "O" or before.dtype.kind in "Mm")
        return (after.astype(before.dtype) != before) & (before == before)
    changed = (a != b) & ((a == a) | (b == b))
    for whole, other in (a, b), (b, a):
        if whole.dtype.kind in "iu" and other.dtype.kind in "fc":
            changed |= other.real.astype(whole.dtype) != whole
            changed |= other.real >= float(numpy.iinfo(whole.dtype).max + 1)  # which some processors cast to the max
    return changed


def _compare(refusal: Callable[[int, str], str], indices: Sequence[int], values: list[Any], results: list[Any]) -> None:
    numpy = NUMPY.module
    arrays, outcomes = (some if NUMPY.is_exact(some[0]) else list(map(_elements, some)) for some in (values, results))
    # Under torch's vmap, a result has axes that its value may lack.
    arrays = [a if a.size == b.size else numpy.resize(a, b.size) for a, b in zip(arrays, outcomes, strict=True)]
    before, after = numpy.concatenate(arrays, axis=None), numpy.concatenate(outcomes, axis=None)
    with numpy.errstate(all="ignore"):
        changed = _changed(before, after)
    if changed.any():
        at = int(changed.argmax())
        old, new = (show(vector[at : at + 1].tolist()[0]) for vector in (before, after))
        culprit = indices[bisect_right(list(accumulate(array.size for array in arrays)), at)]
        raise ValueError(refusal(culprit, f"{old} would become {new} in {_name(results[0].dtype)}"))


def _compare_when_run(messages: list[str], known: list[Any], traced: list[Any], results: list[Any]) -> None:
    _compare(lambda at, change: messages[at].replace("\0", change), range(len(results)), known or traced, results)


def check_kept(
    conversions: Iterable[tuple[int, Any, Any]], result: Callable[[int], Any], refusal: Callable[[int, str], str]
) -> None:
    """Raise ValueError if any value has changed. Each conversion is an index, a number or an array, and its new dtype.

    `result(index)` is what became of it, and `refusal(index, the change)` is the error's message. Under `jax.jit`
    there are no values yet, so they are compared whenever the compiled function runs.
    """
    groups: dict[object, dict[int, Any]] = {}  # compared together, since they may be many and tiny
    for index, value, dtype in conversions:
        own = _PYTHON_DTYPES.get(type(value)) or getattr(value, "dtype", "object")
        if not _is_safe(own, dtype):
            groups.setdefault((type(value), own, dtype), {})[index] = value
    for group in groups.values():
        indices, values, results = list(group), list(group.values()), list(map(result, group))
        if JAX.is_traced(results[0]):
            known, traced = ([], values) if JAX.is_traced(values[0]) else (values, [])
            compare = partial(_compare_when_run, [refusal(index, "\0") for index in indices], known)
            JAX.module.debug.callback(compare, traced, results)
        elif not getattr(results[0], "is_meta", False):
            _compare(refusal, indices, values, results)
