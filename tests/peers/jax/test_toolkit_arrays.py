import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import sparse

from freetree import Registry, bridge, keystr, tree_diff, tree_leaves, tree_summary, tree_to_flat, tree_update


def test_jax_arrays_compare_with_numpy_arrays_in_either_order():
    array = np.array([1, np.nan, 2], "float32")
    assert tree_diff(array, jnp.array(array)) == tree_diff(jnp.array(array), array) == []
    assert str(tree_diff(array, jnp.array(array).at[0].set(5))) == (
        "the root: float32[3] differs in 1 of 3 elements; largest absolute error 4 at [0], relative 0.8 at [0]"
    )


def test_random_keys_compare():
    assert tree_diff(jax.random.key(0), jax.random.key(0)) == []
    assert [found.kind for found in tree_diff(jax.random.key(0), jax.random.key(1))] == ["value"]


def test_descriptions_of_arrays_are_summarised():
    summary = tree_summary(jax.ShapeDtypeStruct((1024,), jnp.bfloat16))
    assert str(summary).split()[-5:] == ["bfloat16", "(1024,)", "1,024", "2.0", "KiB"]


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_subnormal_is_not_zero(dtype):
    tiny = jnp.array(np.array([1e-39, 1], dtype))
    assert "differs in 1 of 2" in str(tree_diff(tiny, jnp.array([0, 1], dtype)))
    assert tree_diff(tiny, jnp.array([0, 1], dtype), atol=1e-30) == []


def test_sparse_arrays_compare_by_their_elements():
    a, b, c = (sparse.BCOO.fromdense(jnp.eye(2) * scale) for scale in (1, 1, 2))
    whole = {"is_leaf": lambda x: isinstance(x, sparse.BCOO)}
    assert tree_diff(a, b, **whole) == []
    assert "differs in 2 of 4" in str(tree_diff(a, c, **whole))
    assert str(tree_summary(a, **whole)).split()[-4:] == ["sparse", "2", "24", "B"]


def test_jax_keys_give_bare_names():
    keys = jax.tree_util
    path = keys.DictKey("a"), keys.SequenceKey(0), keys.GetAttrKey("w"), keys.FlattenedIndexKey(1)
    assert keystr(path, simple=True, separator=".") == "a.0.w.1"


def test_an_equinox_model_is_named_chosen_from_and_updated():
    registry = Registry()
    bridge("jax", registry=registry)
    model = eqx.nn.MLP(2, 2, 2, 1, key=jax.random.key(0))
    pairs = jax.tree.leaves_with_path(model)
    names = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in pairs]
    assert list(tree_to_flat(model, registry=registry)) == names
    assert len(tree_leaves(model, where="layers.*.bias", registry=registry)) == 2
    layer = tree_update(model.layers[0], {"bias": None}, registry=registry)
    assert (layer.bias, layer.in_features) == (None, 2)
    assert layer.weight is model.layers[0].weight
