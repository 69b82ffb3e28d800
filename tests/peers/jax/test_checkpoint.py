"""tree_save and tree_load with real JAX arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from freetree import tree_load, tree_save


def test_a_training_state_comes_back_with_or_without_a_template(tmp_path):
    embedding = jnp.arange(6, dtype=jnp.bfloat16).reshape(2, 3)
    params = {"embed": embedding, "head": embedding, "scale": jnp.float32(2)}
    state = params, optax.adamw(0.1).init(params)
    tree_save(tmp_path / "m", state)
    assert repr(tree_load(tmp_path / "m")) == repr(jax.tree.map(np.asarray, state))
    for like in state, jax.eval_shape(lambda: state):
        loaded = tree_load(tmp_path / "m", like=like)
        assert repr(loaded) == repr(state)
        assert loaded[0]["embed"] is loaded[0]["head"]


def test_values_that_jax_would_narrow_are_refused(tmp_path):
    tree_save(tmp_path / "m", np.array([7]))
    assert repr(tree_load(tmp_path / "m", like=jnp.zeros(1))) == repr(jnp.array([7]))
    for array in np.array([2**40]), np.array([0.1]):
        tree_save(tmp_path / "m", array)
        with pytest.raises(ValueError, match="set jax_enable_x64"):
            tree_load(tmp_path / "m", like=jnp.zeros(1))


def test_keys_and_tracers_are_refused_by_their_path(tmp_path):
    with pytest.raises(TypeError, match=r"at \['rng'\], .*jax\.random\.key_data"):
        tree_save(tmp_path / "m", {"rng": jax.random.key(0)})
    with pytest.raises(TypeError, match=r"at \[0\], it is not a dense array with its data at hand"):
        jax.jit(lambda x: tree_save(tmp_path / "m", [x]))(1.0)
