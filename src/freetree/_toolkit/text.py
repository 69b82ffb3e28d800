"""Users' keys and values as short text that is safe to print."""

from freetree._arrays.facts import dtype_name, is_array
from freetree._base.errors import clip, show


def describe(value: object) -> str:
    """A short repr, in which an array is its dtype and shape."""
    shape = getattr(value, "shape", ()) if is_array(value) else ()
    return clip(f"{dtype_name(value)}[{', '.join(map(str, shape))}]", 80) if shape else show(value)


def count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
