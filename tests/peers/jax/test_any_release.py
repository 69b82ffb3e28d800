"""What holds with any JAX from 0.4.38, even one that is too old to bridge. `make test-oldest` runs it with two."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import freetree as ft
from tests.parallel.support import meeting


def new_node():
    class Pair:
        items = 1, 2

    jax.tree_util.register_pytree_node(Pair, lambda pair: (pair.items, None), lambda _, items: Pair())
    return Pair()


def test_its_own_nodes_are_taken_apart_or_name_the_release_that_is_needed():
    if jax.__version_info__ < (0, 8):
        with pytest.raises(ImportError, match="Pair is a node in jax, and taking it apart needs jax "):
            ft.tree_leaves([new_node()])
    else:
        assert ft.tree_leaves([new_node()]) == [1, 2]
    assert len(ft.tree_leaves([range(2), object()])) == 2


def test_the_bridge_works_or_names_the_release_that_it_needs():
    registry = ft.Registry()
    if jax.__version_info__ < (0, 8):
        with pytest.raises(ImportError, match=f"needs jax 0.8 or later, but {jax.__version__} is installed"):
            ft.bridge("jax", registry=registry)
    else:
        ft.bridge("jax", registry=registry)
        assert ft.tree_leaves(new_node(), registry=registry) == [1, 2]


def test_its_options_reach_the_workers_and_its_traces_stay_on_the_caller():
    meet = meeting(2)
    with jax.default_matmul_precision("highest"):
        seen = ft.parallel_tree_map(lambda x: meet(x) and jax.config.jax_default_matmul_precision, [1, 1], workers=2)
    assert seen == ["highest"] * 2
    assert jax.jit(jax.grad(lambda x: sum(ft.parallel_tree_map(lambda y: x * y, [1.0, 2.0], workers=2))))(1.0) == 3


def test_its_arrays_are_stacked_compared_and_saved(tmp_path):
    tree = {"w": jnp.arange(3, dtype=jnp.bfloat16)}
    assert repr(ft.tree_stack([tree, tree])["w"]) == repr(jnp.stack([tree["w"]] * 2))
    vector, unravel = ft.tree_ravel(tree)
    assert len(ft.tree_diff(tree, unravel(vector + 1))) == 1
    ft.tree_save(tmp_path / "m", tree)
    assert type(ft.tree_load(tmp_path / "m")["w"]) is np.ndarray
    for like in tree, jax.eval_shape(lambda: tree):
        assert repr(ft.tree_load(tmp_path / "m", like=like)) == repr(tree)
