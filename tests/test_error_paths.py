"""Failures that ordinary use does not reach. stress/allocations.py covers running out of memory in general."""

from freetree.parallel._stream import ResultStream
from tests.support import run_script


def test_a_large_list_that_cannot_be_allocated_raises_memory_error(monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", "debug")  # which fills fresh memory with rubbish
    script = """
        import _testcapi, gc
        from freetree import _native

        tree, refusals = [0] * 5000, 0
        for spared in range(6):
            _native.leaves(None, tree, None)
            gc.collect()  # leaves no list to be recycled
            _testcapi.set_nomemory(spared, spared + 1)
            try:
                _native.leaves(None, tree, None)
            except MemoryError:
                refusals += 1
            finally:
                _testcapi.remove_mem_hooks()
        print(refusals >= 2)
    """
    assert run_script(script) == "True"


def test_a_stream_whose_construction_was_cut_short_is_dropped_quietly():
    assert ResultStream.__new__(ResultStream).__del__() is None
