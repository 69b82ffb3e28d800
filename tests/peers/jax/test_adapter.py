import jax
import pytest

from freetree._arrays.jax_arrays import JAX
from freetree._arrays.libraries import adapter_of
from tests.arrays.laws import DTYPES, check_round_trip


@pytest.mark.parametrize("name", DTYPES)
def test_an_array_is_made_from_its_bits(name):
    check_round_trip("jax", name)


def test_keys_and_tracers_are_jaxs_but_not_plain():
    found = [jax.random.key(0)]
    jax.jit(found.append)(1.0)
    assert [(adapter_of(array), JAX.is_plain(array)) for array in found] == [(JAX, False)] * 2
    assert adapter_of(jax.ShapeDtypeStruct((2,), "float32")) is None
