"""The dtypes of a safetensors header, beside the names that the array libraries give them."""

import math
import re
from functools import cache
from typing import Any

from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import clip

NAMES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn",  # two to a byte in a file, the first in the low bits; one to a byte in NumPy and JAX
}
WHOLE_BYTES = {code: name for code, name in NAMES.items() if code != "F4"}
_CODES = {name: code for code, name in NAMES.items()}
FLOAT4, FLOAT4_PAIRS = NAMES["F4"], "float4_e2m1fn_x2"  # the latter is torch's, with a byte for an element

Shape = tuple[int, ...]


@cache
def bits_of(code: str) -> int:
    width = re.search(r"\d+", code)
    return int(width[0]) if width else 8  # BOOL


def count_bytes(code: str, shape: Shape) -> int:
    return math.prod(shape) * bits_of(code) // 8


def name_of(code: str) -> str:
    return NAMES.get(code, code)


def has_code(dtype: str) -> bool:
    return dtype in _CODES or dtype == FLOAT4_PAIRS


def in_header(dtype: str, shape: Shape) -> tuple[str, Shape]:
    """The code and the shape that a header gives an array. Raises ValueError if there are none."""
    if dtype == FLOAT4_PAIRS and shape:
        return "F4", (*shape[:-1], 2 * shape[-1])
    if dtype == FLOAT4_PAIRS or (dtype == FLOAT4 and math.prod(shape) % 2):
        raise ValueError("safetensors keeps 4-bit floats in pairs along an axis; reshape the array, or pad it")
    if dtype not in _CODES:
        raise ValueError(
            f"the dtype {clip(dtype, 80)} is not one that safetensors has; convert the array, or view it as one"
        )
    return _CODES[dtype], shape


def pack(nibbles: Any) -> Any:
    flat = nibbles.reshape(-1)
    return flat[::2] & 15 | flat[1::2] << 4


def unpack(data: Any) -> Any:
    return NUMPY.module.stack([data & 15, data >> 4], -1).reshape(-1)


def as_bits(data: Any, code: str, shape: Shape, *, pairs: bool = False) -> tuple[Any, str]:
    """A tensor's bytes as an adapter's bits, and their dtype's name. 4-bit floats are copied, unless in `pairs`."""
    if code not in NAMES:
        raise ValueError(f"its dtype {code} is packed in less than a byte, which no array can hold")
    if code != "F4":
        return data.view(f"u{bits_of(code) // 8}").reshape(shape), NAMES[code]
    if not pairs:
        return unpack(data).reshape(shape), FLOAT4
    if shape[-1] % 2:
        raise ValueError("torch keeps 4-bit floats in pairs, but its last axis is odd")
    return data.reshape(*shape[:-1], shape[-1] // 2), FLOAT4_PAIRS
