"""One difference between two trees, in words."""

import math
from typing import Any, Literal, TypeAlias

from freetree._base.elements import Elements, Tolerance, largest_errors
from freetree._base.equality import dtype_of, elements_of, is_batch, shape_of, unequal_entries
from freetree._base.errors import clip, show, show_apart, show_class
from freetree._toolkit.text import describe

Kind: TypeAlias = Literal["removed", "added", "type", "order", "aux", "shape", "dtype", "value"]


def explain(kind: Kind, a: Any, b: Any, tolerance: Tolerance | None) -> str:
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
            return f"{show_class(type(a))} differs {f'at {clip(names, 200)}' if names else 'in its labels'}"
        case "value" if (elements := elements_of(a, b, tolerance)) and shape_of(a):
            return _explain_elements(a, elements, tolerance)
    label = {"order": "key order ", "aux": "static data "}.get(kind, "")
    return label + " != ".join(show_apart(a, b))


def _explain_elements(array: Any, elements: Elements, tolerance: Tolerance | None) -> str:
    shape, dtype = shape_of(array), dtype_of(array)
    what = f"{clip(dtype, 60) if hasattr(type(array), 'dtype') else show_class(type(array))}{list(shape)}"
    number = int(elements.unequal.sum())
    if not number:
        return f"{what} differs in its labels, or in something else that NumPy's copy of it lacks"
    text = (
        f"{what} differs {'beyond the tolerance ' if tolerance else ''}in {number:,} of {math.prod(shape):,} elements"
    )
    if errors := largest_errors(elements):
        absolute, relative = (f"{size:.3g} at {list(index)}" for size, index in errors)
        text += f"; largest absolute error {absolute}, relative {relative}"
    return text
