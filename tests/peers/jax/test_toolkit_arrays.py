import jax
import jax.numpy as jnp
import numpy as np

from freetree import tree_diff, tree_summary


def test_jax_arrays_compare_with_numpy_arrays_in_either_order():
    array = np.array([1, np.nan, 2], "float32")
    assert tree_diff(array, jnp.array(array)) == tree_diff(jnp.array(array), array) == []
    assert str(tree_diff(array, jnp.array(array).at[0].set(5))) == "the root: float32[3] differs in 1 of 3 elements"


def test_random_keys_compare():
    assert tree_diff(jax.random.key(0), jax.random.key(0)) == []
    assert [found.kind for found in tree_diff(jax.random.key(0), jax.random.key(1))] == ["value"]


def test_descriptions_of_arrays_are_summarised():
    summary = tree_summary(jax.ShapeDtypeStruct((1024,), jnp.bfloat16))
    assert str(summary).split()[-5:] == ["bfloat16", "(1024,)", "1,024", "2.0", "KiB"]
