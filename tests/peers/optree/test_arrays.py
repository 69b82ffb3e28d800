"""`tree_ravel` for NumPy and JAX gives what optree's gives."""

import doctest
import pickle
from importlib import import_module
from itertools import product

import jax
import numpy as np
import pytest

from freetree.compat.optree.integrations import jax as for_jax
from tests.peers.optree.cases import LIBRARIES, outcome

LEAVES = [1, 2.5, True, np.arange(4, dtype="int8").reshape(2, 2).T, np.ones(2, "float16"), np.ones((0, 2), "complex64")]
TREES = [[], None, *({"b": first, "a": (second,)} for first, second in product(LEAVES, repeat=2))]


def facts(tree):
    return [(type(array).__name__, str(array.dtype), array.shape, array.tolist()) for array in jax.tree.leaves(tree)]


@pytest.mark.parametrize("name", ["numpy", "jax"])
def test_ravelling_agrees_with_optree(name):
    def results(library, tree):
        vector, unravel = import_module(f"{library.__name__}.integrations.{name}").tree_ravel(tree)
        others = vector, np.asarray(vector).real.astype("int16"), np.zeros(vector.size + 1, vector.dtype)
        return facts(vector), [outcome(lambda other=other: facts(unravel(other))) for other in others]

    for tree in TREES[:: 1 if name == "numpy" else 3]:  # JAX compiles for each new shape and dtype
        ours, theirs = (results(library, tree) for library in LIBRARIES)
        assert ours == theirs, tree


def test_unravel_can_be_pickled_and_be_a_static_argument():
    vector, unravel = for_jax.tree_ravel({"w": np.ones(2, "float16"), "b": 1.0})
    again = pickle.loads(pickle.dumps(unravel))
    assert again == unravel and hash(again) == hash(unravel)
    assert jax.jit(lambda vector, unravel: unravel(vector)["w"], static_argnums=1)(vector, again).dtype == "float16"


def test_the_jax_module_s_examples_run():
    result = doctest.testmod(for_jax)
    assert result.attempted and not result.failed
