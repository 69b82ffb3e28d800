"""Whether two leaves are equal. Where that cannot be decided, these functions raise or find a difference."""

import cmath
from collections.abc import Mapping
from functools import partial
from numbers import Number
from typing import Any, Literal, TypeAlias

from freetree._arrays.elements import Elements, Tolerance, compare_elements, offers_elements, to_numpy
from freetree._arrays.facts import dtype_name, has_elements, is_array

LeafKind: TypeAlias = Literal["type", "shape", "dtype", "value"]

SCALARS = frozenset({bool, int, float, complex, str, bytes})
_LABELS = "columns", "dims", "categories"


def _is_readable(value: Any) -> bool:
    return offers_elements(value) or (is_array(value) and has_elements(value))


def _is_labelled(value: Any) -> bool:
    """Whether it is a table or a column, such as pandas has: these have labels and missing values, and `equals`."""
    return hasattr(type(value), "equals") and offers_elements(value)


def is_batch(value: Any) -> bool:
    """Whether it is a collection of named arrays that poses as one array, as a TensorDict or an xarray Dataset does."""
    cls = type(value)
    return (hasattr(cls, "batch_size") and hasattr(cls, "to_dict") and hasattr(cls, "shape")) or (
        isinstance(value, Mapping) and _is_labelled(value)
    )


def entries_of(batch: Any) -> dict[Any, Any]:
    return dict(batch if type(batch) is dict or _is_labelled(batch) else batch.to_dict())


def unequal_entries(a: Any, b: Any, tolerance: Tolerance | None) -> list[Any]:
    """The names under which two batches, or two dicts, differ."""

    def differ(x: Any, y: Any) -> object:
        if x is not y and type(x) is type(y) and type(x) in (list, tuple):  # whose == fails on the arrays in them
            return len(x) != len(y) or any(map(differ, x, y))
        return x is not y and (unequal_entries if type(x) is type(y) is dict else compare_leaves)(x, y, tolerance)

    ours, theirs = entries_of(a), entries_of(b)
    return [key for key in ours | theirs if key not in ours or key not in theirs or differ(ours[key], theirs[key])]


def shape_of(array: Any) -> tuple[Any, ...]:
    return tuple(array.shape if hasattr(array, "shape") else to_numpy(array).shape)


def dtype_of(array: Any) -> str:
    """The name of an array's dtype, or the names of a table's."""
    if hasattr(type(array), "dtypes") and not hasattr(type(array), "dtype"):
        return ", ".join(map(str, array.dtypes))
    return dtype_name(array if getattr(array, "dtype", None) is not None else to_numpy(array))


def _labels(array: Any) -> dict[str, list[Any]]:
    """What arranges a labelled array's elements, and which of them are missing."""
    cls = type(array)
    if hasattr(cls, "column_names"):  # pyarrow's `columns` are the columns themselves
        return {"columns": array.column_names, "nulls": [to_numpy(column.is_null()) for column in array.columns]}
    labels = {name: list(getattr(array, name)) for name in _LABELS if hasattr(cls, name)}
    if hasattr(cls, "axes"):
        labels["index"] = array.axes[:1]
    if hasattr(cls, "coords"):
        names = sorted(array.coords, key=str)
        labels["coords"] = [*map(str, names), *(array.coords[name].variable for name in names)]
    if hasattr(cls, "is_null"):  # NumPy would make NaN of them
        labels["nulls"] = [to_numpy(array.is_null())]
    elif hasattr(cls, "null_count"):  # a table that is made of such columns
        labels["nulls"] = [to_numpy(column.is_null()) for column in array]
    return labels


def _unequal_labels(a: Any, b: Any) -> list[str]:
    ours, theirs = _labels(a), _labels(b)
    pairs = {name: (ours.get(name, []), theirs.get(name, [])) for name in ours | theirs}
    return [name for name, (x, y) in pairs.items() if len(x) != len(y) or not all(map(leaves_equal, x, y))]


def _notes(array: Any) -> dict[str, Any]:
    """What a labelled array says about itself, which its `equals` or NumPy's copy passes over."""
    cls = type(array)
    notes = {"name": array.name} if hasattr(cls, "name") else {}
    if hasattr(cls, "names"):
        notes["names"] = tuple(array.names)
    if hasattr(cls, "attrs"):
        notes["attrs"] = dict(array.attrs)
    if hasattr(cls, "axes"):
        notes["axis names"] = [tuple(axis.names) for axis in array.axes]
    dtypes = [array.dtype] if hasattr(cls, "dtype") else array.dtypes if hasattr(cls, "dtypes") else ()
    notes["categories"] = [dtype for dtype in dtypes if hasattr(dtype, "categories")]  # which its name leaves out
    if hasattr(cls, "coords"):
        notes["attrs of coords"] = {name: dict(values.attrs) for name, values in array.coords.items() if values.attrs}
    if hasattr(cls, "column_names"):
        notes["metadata"] = [part.metadata or {} for part in (array.schema, *array.schema)]
    return notes


def _unequal_notes(a: Any, b: Any) -> list[str]:
    ours, theirs = _notes(a), _notes(b)
    return [name for name in unequal_entries(ours, theirs, None) if name in ours and name in theirs]


def unequal_besides(a: Any, b: Any) -> list[str]:
    """What two labelled arrays or batches differ in, other than their elements."""
    both = _is_labelled(a) and _is_labelled(b)
    return list(dict.fromkeys(_unequal_labels(a, b) + _unequal_notes(a, b))) if both else []


def elements_of(a: Any, b: Any, tolerance: Tolerance | None) -> Elements | None:
    """For two leaves that differ in "value", their elements side by side; None unless they are arrays."""
    if not _is_readable(a):
        return None
    plain = _is_labelled(a) or _is_labelled(b)
    return compare_elements(a, b, tolerance, partial(_same_element, tolerance=tolerance), plain=plain)


def _same_element(a: Any, b: Any, tolerance: Tolerance | None) -> bool:
    """In an array of objects, numbers of different classes may be equal, as NumPy has it."""
    if isinstance(a, Number) and isinstance(b, Number):
        return _same_value(a, b, tolerance)
    return not compare_leaves(a, b, tolerance)


def _truth(answer: Any) -> bool:
    if not hasattr(type(answer), "__bool__"):
        raise TypeError(f"== gives a {type(answer).__name__}, which is neither true nor false")
    return bool(answer)


def _same_value(a: Any, b: Any, tolerance: Tolerance | None) -> bool:
    if _truth(a == b):
        return True
    if not isinstance(a, Number):  # an object that is unequal to itself for holding a NaN may differ in more
        return False
    if (a != a and b != b) or tolerance is None:
        return bool(a != a and b != b)
    try:
        x, y = complex(a), complex(b)  # type: ignore[call-overload]
        return cmath.isfinite(y) and abs(x - y) <= tolerance.atol + tolerance.rtol * abs(y)
    except OverflowError:
        return False


def _compare_arrays(a: Any, b: Any, tolerance: Tolerance | None) -> list[LeafKind]:
    kinds: list[LeafKind] = ["shape"] if shape_of(a) != shape_of(b) else []
    if dtype_of(a) != dtype_of(b):
        kinds.append("dtype")
    if kinds:
        return kinds
    if _is_labelled(a) and _is_labelled(b):
        if type(a) is not type(b) and _labels(a) | _labels(b):
            return ["type"]
        if _unequal_notes(a, b):
            return ["value"]
        if type(a) is type(b) and a.equals(b):
            return []
        # Its own verdict stands, since NumPy's copy may be rounded; but not if it takes NaN for unequal to NaN.
        if (type(a) is type(b) and tolerance is None and a.equals(a)) or _unequal_labels(a, b):
            return ["value"]
        if tolerance is None and hasattr(type(a), "column_names"):  # one copy of all would round columns of integers
            return [] if all(map(leaves_equal, a.columns, b.columns)) else ["value"]
    if _is_readable(a) != _is_readable(b):
        return ["type"]
    elements = elements_of(a, b, tolerance)
    return ["value"] if (not _same_value(a, b, None) if elements is None else elements.unequal.any()) else []


def _differ_beside_elements(a: Any, b: Any) -> bool:
    """Whether their own `==` denies what their elements say, as it does for images with different palettes."""
    by_value = not _is_labelled(a) and any("__eq__" in vars(base) for base in type(a).__mro__[:-1])
    return by_value and (a == b) is False and not _compare_arrays(a, b, None)


def compare_leaves(a: Any, b: Any, tolerance: Tolerance | None = None) -> list[LeafKind]:
    """The ways in which two leaves differ. Arrays go by shape, dtype and elements, and other leaves by class and `==`.

    NaN equals NaN. Whatever a leaf's `==` raises passes through, and TypeError means that it gave no answer.
    """
    if a is b:
        return []
    if type(a) not in SCALARS and not is_batch(a) and not is_batch(b) and is_array(a) and is_array(b):
        return _compare_arrays(a, b, tolerance)
    if type(a) is not type(b):
        return ["type"]
    if type(a) in SCALARS:
        return [] if _same_value(a, b, tolerance) else ["value"]
    if is_batch(a):
        if hasattr(type(a), "shape") and shape_of(a) != shape_of(b):
            return ["shape"]
        return ["value"] if unequal_entries(a, b, tolerance) or unequal_besides(a, b) else []
    if offers_elements(a):
        return _compare_arrays(a, b, tolerance) or (["value"] if _differ_beside_elements(a, b) else [])
    return [] if _same_value(a, b, tolerance) else ["value"]


def leaves_equal(a: Any, b: Any) -> bool:
    return not compare_leaves(a, b)
