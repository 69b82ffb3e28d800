import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from freetree import tree_ravel, tree_stack, tree_unzip
from freetree.testing import assert_trees_equal


def test_jax_stacks_its_own_arrays_under_jit_too():
    samples = [{"x": np.zeros(2, "f4")}, {"x": jnp.ones(2)}]
    for stack in tree_stack, jax.jit(tree_stack):
        batch = stack(samples)
        assert isinstance(batch["x"], jax.Array)
        assert batch["x"].tolist() == [[0, 0], [1, 1]]


def test_ravel_agrees_with_jax_and_can_be_differentiated():
    tree = {"w": jnp.eye(2, dtype=jnp.bfloat16), "b": jnp.ones(2), "steps": jnp.array(3)}
    vector, unravel = tree_ravel(tree)
    assert_trees_equal(vector, ravel_pytree(tree)[0])
    assert_trees_equal(unravel(vector), tree)
    assert jax.jit(jax.grad(lambda v: unravel(v)["b"].sum()))(vector).tolist() == [1, 1, 0, 0, 0, 0, 0]


def test_random_keys_are_stacked_and_unzipped():
    states = [{"key": jax.random.key(seed)} for seed in (3, 4)]
    for stack in tree_stack, jax.jit(tree_stack):
        batch = stack(states)
        assert jax.random.key_data(batch["key"]).tolist() == [[0, 3], [0, 4]]
        assert tree_unzip(None, batch)[1]["key"] == states[1]["key"]


def test_a_number_that_jax_cannot_hold_is_named_by_its_path():
    with pytest.raises(OverflowError, match=r"while stacking the leaves at \['id'\]"):
        tree_stack([{"id": jnp.array(1)}, {"id": 2**70}])


def test_a_random_key_is_not_ravelled():
    with pytest.raises(TypeError, match=r"cannot ravel the array of key<fry> at \['key'\]"):
        tree_ravel({"key": jax.random.key(0), "w": jnp.ones(2)})
