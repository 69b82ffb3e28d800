"""One difference between two trees, in words."""

import math
from typing import Any, Literal, TypeAlias

from freetree._arrays.elements import Elements, Tolerance, count_unequal, largest_errors
from freetree._arrays.equality import dtype_of, elements_of, is_batch, shape_of, unequal_besides, unequal_entries
from freetree._base.errors import clip, show, show_apart, show_class
from freetree._toolkit.text import describe

DifferenceKind: TypeAlias = Literal["removed", "added", "type", "order", "aux", "shape", "dtype", "value"]


def explain(kind: DifferenceKind, a: Any, b: Any, tolerance: Tolerance | None) -> str:
    match kind:
        case "removed":
            return f"only in the first: {describe(a)}"
        case "added":
            return f"only in the second: {describe(b)}"
        case "type":
            first, second = show_class(type(a)), show_class(type(b))
            if type(a) is type(b):
                return f"a {first} that is taken apart in different ways"
            return f"type {first} != {second}" + (" (two classes share this name)" if first == second else "")
        case "shape":
            return f"shape {shape_of(a)} != {shape_of(b)}"
        case "dtype":
            return f"dtype {clip(dtype_of(a), 200)} != {clip(dtype_of(b), 200)}"
        case "value" if is_batch(a):
            names = ", ".join(map(show, unequal_entries(a, b, tolerance)))
            return f"{show_class(type(a))} differs {f'at {clip(names, 200)}' if names else _besides(a, b)}"
        case "value" if (elements := elements_of(a, b, tolerance)) and shape_of(a):
            return _explain_elements(a, b, elements, tolerance)
    label = {"order": "key order ", "aux": "static data "}.get(kind, "")
    first, second = show_apart(a, b)
    return f"{label}{first} != {second}" + (" (they differ in what this does not show)" if first == second else "")


def _besides(a: Any, b: Any) -> str:
    names = unequal_besides(a, b)
    return f"in its labels: {', '.join(names)}" if names else "in something that NumPy's copy of it lacks"


def _explain_elements(array: Any, other: Any, elements: Elements, tolerance: Tolerance | None) -> str:
    shape, dtype = shape_of(array), dtype_of(array)
    what = f"{clip(dtype, 60) if hasattr(type(array), 'dtype') else show_class(type(array))}{list(shape)}"
    number = count_unequal(elements)
    if not number:
        return f"{what} differs {_besides(array, other)}"
    text = (
        f"{what} differs {'beyond the tolerance ' if tolerance else ''}in {number:,} of {math.prod(shape):,} elements"
    )
    if errors := largest_errors(elements):
        absolute, relative = (f"{size:.3g} at {list(index)}" for size, index in errors)
        text += f"; largest absolute error {absolute}, relative {relative}"
    return text
