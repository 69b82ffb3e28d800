"""Large results of a map in blocks: how they are filled, and the pages that they get on Linux."""

import gc
import sys

import ml_dtypes
import numpy as np
import pytest

from freetree import parallel_tree_map
from freetree._native import drop_spare_memory
from freetree.parallel._split.blocks import BLOCK_BYTES
from tests.parallel.support import run_script

pytestmark = pytest.mark.native

MB = 1 << 20
linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, results have NumPy's memory")


def negated(size):
    """Made on this thread, since an array that a worker made may be left for that worker to free."""
    return parallel_tree_map(np.negative, np.broadcast_to(1.0, size // 8), split="elements", fuse=False, workers=1)


@pytest.fixture
def no_spares():
    gc.collect()
    drop_spare_memory()


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["?", "u1", "f2", ">f4", "c16", "S3", "u1,f8", "M8[s]", "O", "T", ml_dtypes.bfloat16])
@pytest.mark.parametrize("split", ["elements", "rows"])
def test_a_result_is_whole_in_pages_that_another_had(split, dtype, order):
    for shift in 0, 1:
        array = ((np.arange(601 * 1001) + shift) % 7).reshape(601, 1001).astype(dtype, order=order)
        assert array.size > BLOCK_BYTES // 4
        result = parallel_tree_map(np.copy, array, split=split, fuse=False, workers=1)
        assert (result.dtype, result.strides, result.base) == (array.dtype, array.strides, None)
        assert np.array_equal(result, array)
        del result


def test_blocks_that_are_laid_out_otherwise_than_the_result_are_copied_by_element():
    array = np.arange(1024 * 512.0).reshape(1024, 512)
    result = parallel_tree_map(lambda x: x.copy("F" if x[0, 0] else "C"), array, split="rows", fuse=False, workers=1)
    assert np.array_equal(result, array)


@pytest.mark.parametrize("size", [0, 5, 3 * MB // 8, MB])
def test_a_result_can_be_resized(size):
    result = negated(4 * MB)
    result.resize(size, refcheck=False)
    assert result.sum() == -min(size, MB // 2)
    result.resize(MB + 1, refcheck=False)
    assert result.sum() == -min(size, MB // 2)


@linux
def test_a_result_has_the_pages_of_a_freed_one_but_not_of_one_that_is_viewed(no_spares):
    first = negated(4 * MB)
    address, view = first.ctypes.data, first[1:]
    del first
    second = negated(4 * MB)
    assert second.ctypes.data != address
    del view
    assert negated(4 * MB).ctypes.data == address
    assert drop_spare_memory() // MB == 4


@linux
def test_spare_pages_make_way_for_results_of_other_sizes(no_spares):
    for size in range(2, 12):
        negated(size * MB)
    assert drop_spare_memory() // MB == 11


@linux
def test_spare_pages_are_reclaimable_and_go_back_by_themselves_also_after_a_fork():
    script = """
        import numpy as np

        def reclaimable():
            with open("/proc/self/smaps_rollup") as file:
                return next(int(line.split()[1]) >> 10 for line in file if line.startswith("LazyFree"))

        def leave_a_spare():
            parallel_tree_map(np.negative, np.broadcast_to(1.0, 1 << 23), split="elements", fuse=False, workers=1)
            assert reclaimable() > 32

        threads = len(os.listdir("/proc/self/task"))
        leave_a_spare()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        else:
            assert reclaimable() == 0
            leave_a_spare()
        wait_until(lambda: reclaimable() == 0 and len(os.listdir("/proc/self/task")) <= (threads if child else 1))
        print("gone")
    """
    assert run_script(script).split() == ["gone", "gone"]


def test_numpys_switch_for_huge_pages_leaves_results_to_numpy(monkeypatch):
    monkeypatch.setenv("NUMPY_MADVISE_HUGEPAGE", "0")
    script = """
        import numpy as np
        from freetree._native import drop_spare_memory
        total = parallel_tree_map(np.negative, np.ones(1 << 20), split="elements", fuse=False, workers=1).sum()
        print(total, drop_spare_memory())
    """
    assert run_script(script) == "-1048576.0 0"


@linux
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_no_spare_is_kept_where_it_would_count_against_a_limit(limit):
    script = f"""
        import resource
        import numpy as np
        from freetree._native import drop_spare_memory
        result = parallel_tree_map(np.negative, np.ones(1 << 20), split="elements", fuse=False, workers=1)
        resource.setrlimit(resource.{limit}, (1 << 60, resource.RLIM_INFINITY))
        del result
        print(drop_spare_memory())
    """
    assert run_script(script) == "0"
