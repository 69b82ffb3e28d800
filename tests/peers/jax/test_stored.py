"""JAX's own treedefs hold freetree's aux data once a class is bridged, and users pickle those."""

import pickle
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp

PROGRAM = """
import pickle, pathlib, jax, freetree
from tests.stored.objects import RUN

freetree.bridge("jax")
stored = pickle.loads(pathlib.Path("tests/stored/bridged-jax.v1.protocol5.pickle").read_bytes())
assert stored == jax.tree.structure({"optimizer": RUN.optimizer})
assert stored.unflatten([0.5, 0.9, 0.999]) == {"optimizer": RUN.optimizer}
"""


def test_a_jax_treedef_that_was_stored_with_a_bridged_class_opens():
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=Path(__file__).parents[3], check=True)


def test_stored_unravel_functions_restore_the_dtypes():
    paths = [*Path(__file__).parents[2].glob("stored/*/unravel-jax.*.pickle")]
    assert paths
    for unravel in (one for path in paths for one in pickle.loads(path.read_bytes())):
        leaves = [(leaf.dtype, leaf.tolist()) for leaf in unravel(jnp.arange(3.0))]
        assert leaves == [(jnp.bfloat16, [0, 1]), (jnp.float32, 2)]
