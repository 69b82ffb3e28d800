"""The JAX dialect against JAX."""

import jax.tree_util

from benchmarks.dialects import compare
from benchmarks.trees import LAYER_FIELDS, Layer
from freetree.compat.jax import tree_util


def main() -> None:
    tree_util.register_dataclass(Layer, *LAYER_FIELDS)
    compare("JAX", tree_util, jax.tree_util, flatten_target=3, map_target=2)
