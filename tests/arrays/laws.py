"""What every adapter promises, for the tests of each library to run on its own arrays."""

import numpy as np

from freetree._arrays.libraries import ADAPTERS, adapter_of

DTYPES = ["bool", "uint8", "int16", "uint32", "float16", "float32", "complex64", "bfloat16", "float8_e4m3fn"]


def check_round_trip(library, name):
    adapter = ADAPTERS[library]
    size = adapter.dtype(name).itemsize
    bits = np.array([[0, 1, 1], [1, 0, 1]], f"u{size}")
    array = adapter.from_bits(bits, name)
    assert adapter_of(array) is adapter and adapter.is_plain(array)
    assert adapter.dtype_name(array.dtype) == name
    assert adapter.bits(array.T).tolist() == bits.T.tolist()
    assert adapter.bits(adapter.stack([array, array], 1)).tolist() == np.stack([bits, bits], 1).tolist()
