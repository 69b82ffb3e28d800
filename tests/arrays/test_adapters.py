import numpy as np
import pytest

from freetree._arrays.adapter import Memory
from freetree._arrays.libraries import adapter_of
from freetree._arrays.numpy_arrays import NUMPY
from tests.arrays.laws import DTYPES, check_round_trip
from tests.support import run_script


@pytest.mark.parametrize("name", DTYPES)
def test_an_array_is_made_from_its_bits(name):
    check_round_trip("numpy", name)


def test_memory_is_in_bytes_and_says_what_can_be_written():
    base = np.zeros((4, 6), "f4")
    start = base.ctypes.data
    assert NUMPY.memory(base[::-1, 2:4]) == Memory("cpu", start + 80, (4, 2), (-24, 4), 4, True)
    assert NUMPY.memory(np.broadcast_to(base[0], (2, 6))) == Memory("cpu", start, (2, 6), (0, 4), 4, False)
    assert NUMPY.memory(base[:0]) is None


def test_a_subclass_shows_its_memory_but_is_not_plain():
    masked = np.ma.array(base := np.zeros(3))
    assert adapter_of(masked) is NUMPY and not NUMPY.is_plain(masked)
    assert NUMPY.memory(masked) == NUMPY.memory(base)


def test_bits_are_in_this_machines_order():
    assert NUMPY.bits(np.array([1], ">i4")).tolist() == NUMPY.bits(np.array([1], "<i4")).tolist() == [1]


def test_asking_imports_nothing_and_copes_with_unfinished_and_lazy_modules():
    script = """
        import importlib.util, sys, types
        from freetree._arrays.libraries import adapter_of

        sys.modules["torch"], sys.modules["jax"] = types.ModuleType("torch"), None
        spec = importlib.util.find_spec("numpy")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["numpy"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["numpy"])
        print(adapter_of(1.0), [name for name in sys.modules if name.startswith("numpy.")])
    """
    assert run_script(script) == "None []"
