"""A result that is joined from blocks is laid out as `f` lays out a whole one."""

from itertools import permutations

import ml_dtypes
import numpy as np
import pytest

from freetree import parallel_tree_map
from freetree.parallel._split import blocks

pytestmark = pytest.mark.native


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)


def layouts(shape):
    for order in permutations(range(len(shape))):
        for step in 1, 2:
            array = np.arange(np.prod(shape) * step, dtype=float).reshape(-1, *(shape[axis] for axis in order[1:]))
            yield array[::step].transpose(np.argsort(order))


def strides(array):
    return [stride for stride, length in zip(array.strides, array.shape, strict=True) if length > 1]


def doubled_in_place(x):
    x *= 2
    return x


FUNCTIONS = [np.ascontiguousarray, np.asfortranarray, np.negative, np.copy, doubled_in_place]
FUNCTIONS += [lambda x: x.copy(), lambda x: x.copy("F"), lambda x: x.astype("f4"), lambda x: np.ma.masked_less(x, 9)]


@pytest.mark.parametrize("split", ["elements", "rows"])
@pytest.mark.parametrize("shape", [(2, 50), (50, 2), (3, 4, 5), (6, 2, 3), (4, 1, 9)])
@pytest.mark.parametrize("f", FUNCTIONS)
def test_a_result_has_the_strides_that_f_gives_the_whole_array(small_blocks, f, shape, split):
    for array, twin in zip(layouts(shape), layouts(shape), strict=True):
        result, expected = parallel_tree_map(f, array, split=split, fuse=False, workers=1), f(twin)
        assert strides(result) == strides(expected), array.strides
        assert result.tolist() == expected.tolist()
        assert array.tolist() == twin.tolist()
        assert result is not array or expected is twin


def test_a_transposed_array_of_the_real_size_can_be_made_contiguous():
    array = np.arange(4 << 20, dtype="f4").reshape(4, 1024, 1024).transpose(0, 2, 1)
    result = parallel_tree_map(np.ascontiguousarray, array, split="elements", fuse=False)
    assert result.flags.c_contiguous
    assert np.array_equal(result, array)


def test_f_may_refuse_the_values_that_it_has_written(small_blocks):
    def lower(x):
        assert (x > 0).all()
        x -= 1
        return x

    array = np.ones((50, 2), order="F")
    assert parallel_tree_map(lower, array, split="elements", fuse=False) is array
    assert not array.any()


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, "f2", "U2", "f4,f4"])
@pytest.mark.parametrize("mask", [lambda x: np.ma.nomask, lambda x: x == np.ones((), x.dtype)])
def test_any_dtype_can_be_masked(small_blocks, dtype, mask):
    array = (np.arange(99) // 15).astype(dtype)
    result = parallel_tree_map(lambda x: np.ma.array(x, mask=mask(x)), array, split="elements", fuse=False, workers=3)
    expected = np.ma.array(array, mask=mask(array))
    assert (type(result), result.dtype) == (type(expected), expected.dtype)
    assert result.data.tobytes() == array.tobytes()
    assert result.mask.tolist() == expected.mask.tolist()
