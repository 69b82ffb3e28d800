"""tree_save and tree_load with real JAX arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from freetree import tree_load, tree_save
from tests.support import ROOT, run_script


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


def test_a_tracer_is_refused_by_its_path(tmp_path):
    with pytest.raises(TypeError, match=r"at \[0\], it is not a dense array with its data at hand"):
        jax.jit(lambda x: tree_save(tmp_path / "m", [x]))(1.0)


def test_random_keys_and_weak_types_come_back(tmp_path):
    keys = [jax.random.key(3), jax.random.split(jax.random.key(4, impl="rbg"), 3)]
    tree = {"keys": keys, "weak": [jnp.asarray(0.5), jnp.full(2, 3)], "strong": jnp.float32(1), "plain": np.ones(1)}
    tree_save(tmp_path / "m", tree)
    assert repr(tree_load(tmp_path / "m", library="saved")) == repr(tree_load(tmp_path / "m", like=tree)) == repr(tree)
    assert repr(tree_load(tmp_path / "m", like=jax.eval_shape(lambda: tree))["keys"]) == repr(keys)
    for lazy in False, True:
        alone = tree_load(tmp_path / "m", lazy=lazy)
        assert repr(alone["keys"]) == repr(keys) and isinstance(alone["strong"], np.ndarray)
    assert tree_load(tmp_path / "m", like={"keys": [jax.random.PRNGKey(0)]}, strict=False)["keys"][0].tolist() == [0, 3]


def test_library_says_what_arrays_come_back_as(tmp_path):
    tree_save(tmp_path / "m", [np.ones(2, "f4"), jnp.ones(2, jnp.float4_e2m1fn)])
    assert repr(tree_load(tmp_path / "m", library="jax")) == repr([jnp.ones(2), jnp.ones(2, jnp.float4_e2m1fn)])
    assert type(tree_load(tmp_path / "m", like=[np.zeros(2), 0], library="jax")[0]) is np.ndarray
    with pytest.raises(ValueError, match="JAX cannot map a file"):
        tree_load(tmp_path / "m", library="jax", lazy=True)


def test_shapes_that_were_evaluated_under_a_mesh_give_sharded_arrays(tmp_path):
    script = f"""
        import jax, jax.numpy as jnp
        from freetree import tree_load, tree_save

        jax.config.update("jax_num_cpu_devices", 2)
        init = lambda: dict(key=jax.random.key(1), lr=jnp.asarray(0.5), w=jnp.ones((4, 2), out_sharding=jax.P("x")))
        with jax.set_mesh(jax.make_mesh((2,), ("x",), (jax.sharding.AxisType.Explicit,))):
            tree_save({str(tmp_path / "m")!r}, state := init())
            loaded = tree_load({str(tmp_path / "m")!r}, like=(like := jax.eval_shape(init)))
            assert repr(loaded) == repr(state) and loaded["w"].sharding == state["w"].sharding
        print([shard.data.shape for shard in loaded["w"].addressable_shards])
        try:
            tree_load({str(tmp_path / "m")!r}, like=like)
        except ValueError as error:
            print(str(error).rpartition("; ")[2])
    """
    assert run_script(script) == "[(2, 2), (2, 2)]\nload under the jax.set_mesh that like was made in"


def test_the_stored_sample_of_jaxs_arrays_opens_whole():
    expected = {"key": jax.random.key(3), "weak": jnp.asarray(0.5), "w": jnp.ones(2, jnp.bfloat16)}
    assert repr(tree_load(ROOT / "tests/stored/checkpoint-jax.v2.safetensors", library="saved")) == repr(expected)
