"""The memory of a map in blocks of the real size: how much there is, and where it comes from."""

import contextvars
import gc
import operator
import tracemalloc

import numpy as np
import pytest

from freetree import parallel_tree_map
from freetree._arrays import result_memory as _memory
from freetree._arrays.result_memory import in_result_memory
from freetree.parallel._split import blocks as _blocks
from freetree.parallel._split import outputs as _joining
from freetree.parallel._split.blocks import BLOCK_BYTES

pytestmark = pytest.mark.native

BLOCK = BLOCK_BYTES // 8  # doubles
handler_of = np._core.multiarray.get_handler_name


def memory_beyond_the_result(f, array, **options):
    parallel_tree_map(f, array, **options)  # The first map that cuts an array has costs of its own.
    gc.collect()
    tracemalloc.start()
    try:
        result = parallel_tree_map(f, array, **options)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    del result
    return peak - kept


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("blocks", [32, 256])
@pytest.mark.parametrize(
    ("f", "split", "combine"),
    [
        (lambda x: (x + 1) * (x + 2), "elements", None),
        (lambda x: (x + 1, x > 0), "elements", None),
        (lambda x: np.multiply(x, x + 0, out=x), "elements", None),
        (lambda x: x / abs(x).max(-1, keepdims=True), "rows", None),
        (lambda x: np.square(x).sum(0), "rows", operator.add),
    ],
)
def test_memory_beyond_the_result_is_a_few_blocks_for_each_worker(f, split, combine, blocks, workers):
    array = np.ones((blocks * BLOCK // 512, 512))
    assert (
        memory_beyond_the_result(f, array, split=split, fuse=False, combine=combine, workers=workers)
        < 5 * workers * BLOCK_BYTES
    )


def test_few_values_wait_to_be_combined():
    options = {"split": "elements", "combine": operator.add, "workers": 1}
    levels = 8
    used = memory_beyond_the_result(lambda x: np.full(BLOCK, x.sum()), np.ones(BLOCK << levels), **options)
    assert used < (levels + 3) * BLOCK_BYTES


def test_the_same_map_without_split_needs_a_whole_array_more():
    array = np.ones(32 * BLOCK)
    assert memory_beyond_the_result(lambda x: (x + 1) * (x + 2), array, fuse=False) >= array.nbytes


def test_arrays_in_result_memory_are_aligned_and_others_are_not_affected():
    made = in_result_memory(lambda: [make(size) for make in (np.empty, np.zeros) for size in (0, 1, 7, 1000, 1 << 20)])
    assert {handler_of(array) for array in made} == {"freetree_result"}
    assert {array.ctypes.data % 64 for array in made} == {0}
    assert not any(array.any() for array in made[5:])
    assert handler_of() == "default_allocator"
    tree = [np.zeros(2 * BLOCK), np.zeros(1)]
    _, whole = parallel_tree_map(np.negative, tree, split="elements", fuse=False, workers=1)
    assert handler_of(whole) == "default_allocator"


@pytest.mark.parametrize("first", [5, BLOCK])
def test_such_an_array_can_be_resized_after_the_map(first):
    array = in_result_memory(lambda: np.arange(first))
    for size in [5, 9, 3000, 40, 1 << 20, 77, 5]:
        array.resize(size, refcheck=False)
        assert array[:5].tolist() == [0, 1, 2, 3, 4]
        assert not array[5:].any()
        assert array.ctypes.data % 64 == 0


def test_numpy_can_grow_such_an_array():
    text = " ".join(map(str, range(20_000)))
    for array in in_result_memory(lambda: [np.fromstring(text, int, sep=" "), np.fromiter(iter(range(20_000)), int)]):
        assert np.array_equal(array, np.arange(20_000))


@pytest.mark.parametrize("make", [np.empty, np.zeros])
def test_an_array_too_large_for_memory_is_a_memory_error(make):
    with pytest.raises(MemoryError):
        in_result_memory(lambda: make(np.iinfo(np.intp).max, np.uint8))


def test_a_handler_that_is_not_numpys_own_stays_in_force():
    """The inner call meets ours, as it would a user's."""
    context = in_result_memory(contextvars.copy_context)
    (variable,) = (variable for variable in context if "allocator" in variable.name)
    assert context.run(in_result_memory, variable.get) is context[variable]


@pytest.mark.parametrize(
    "api", [None, np._core._multiarray_umath, np.ones(1).__dlpack__()], ids=["none", "module", "capsule"]
)
def test_split_works_without_a_known_numpy_api(monkeypatch, api):
    assert _memory.NUMPY_API is not None
    for module in _blocks, _joining, _memory:
        monkeypatch.setattr(module, "NUMPY_API", api)
    assert in_result_memory(handler_of) == "default_allocator"
    sizes = parallel_tree_map(
        lambda x: [np.size(x)], [1, np.zeros(2 * BLOCK)], split="elements", fuse=False, combine=operator.add
    )
    assert sizes == [[1], [BLOCK, BLOCK]]
    result = parallel_tree_map(np.negative, np.ones(2 * BLOCK), split="elements", fuse=False)
    assert (handler_of(result), result.sum()) == ("default_allocator", -2 * BLOCK)
