"""Reads the signatures that csrc/fusion/signatures.c gives to calls."""

import struct
from typing import NamedTuple

# Of all of a call's arrays together. Each is worse than the one before.
C_ORDER, DENSE, STRIDED, BACKWARDS, TINY, UNEQUAL, NO_ARRAY = range(7)

_ARGUMENT = struct.Struct("PP6B2x")


class Form(NamedTuple):
    """Of one argument. The last two fields are the whole call's, and are set in its first argument."""

    cls: int
    scalar_class: int  # 0 if an array's dtype is not plain
    is_array: int
    is_writable: int
    same_object: int  # the first argument that is this object
    same_view: int  # the first that is the same view of the same memory
    layout: int
    is_crowded: int  # whether an array overlaps itself, or overlaps or touches one that is not the same view


def forms_of(signature: bytes) -> list[Form]:
    return list(map(Form._make, _ARGUMENT.iter_unpack(signature)))
