import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from freetree import tree_ravel, tree_stack, tree_unzip
from freetree.testing import assert_trees_equal
from tests.support import run_script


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


@pytest.mark.parametrize(
    ("leaf", "dtype", "change"),
    [
        (jnp.array(1001), "bfloat16", "1001 would become 1000.0"),
        (jnp.array(2**31 + 5, "uint32"), "float32", "2147483653 would become 2147483648.0"),
        (jnp.array(2**31 + 5, "uint32"), "int32", "2147483653 would become -2147483643"),
        (jnp.array(2**31 - 1), "float32", "2147483647 would become 2147483648.0"),
        (np.array(2**40), "int32", "1099511627776 would become 0"),
        (np.array(0.1), "float32", "0.1 would become 0.10000000149011612"),
        (0.1, "float32", "0.1 would become 0.10000000149011612"),
    ],
)
def test_a_value_that_jax_would_change_is_refused(leaf, dtype, change):
    with pytest.raises(ValueError, match=rf"cannot ravel the leaf at \['step'\]: {change} in {dtype}"):
        tree_ravel({"step": leaf, "w": jnp.ones(2, dtype)})
    with pytest.raises(ValueError, match=f"in sample 1, {change}"):
        tree_stack([jnp.ones((), dtype), leaf])


def test_under_jit_values_are_checked_when_it_runs():
    script = """
        import jax, jax.numpy as jnp, logging
        from freetree import tree_ravel

        logging.disable()

        @jax.jit
        def advance(step, by):
            vector, unravel = tree_ravel({"step": step, "w": jnp.ones(2, "bfloat16")})
            return unravel(vector + by)["step"]

        with jax.checking_leaks():
            print(advance(7, 1.0), jax.vmap(advance, (0, None))(jnp.arange(2), 1.0))
        for arguments in (1001, 1.0), (7, 0.5):
            try:
                print(advance(*arguments))
            except (ValueError, RuntimeError) as error:
                print(str(error).rpartition("ValueError: ")[2].partition(" in ")[0])
    """
    assert run_script(script).splitlines() == [
        "8 [1 2]",
        "cannot ravel the leaf at ['step']: 1001 would become 1000.0",
        "cannot unravel the leaf at ['step']: 7.5 would become 7",
    ]
