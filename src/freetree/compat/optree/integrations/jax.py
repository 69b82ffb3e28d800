"""`tree_ravel` for JAX."""

from collections.abc import Callable
from typing import Any

import jax  # type: ignore[import-not-found,unused-ignore]
import jax.numpy as jnp  # type: ignore[import-not-found,unused-ignore]
from jax.typing import ArrayLike  # type: ignore[import-not-found,unused-ignore]

from freetree.compat.optree._trees import IsLeaf, tree_flatten
from freetree.compat.optree.integrations._ravel import Unravel
from freetree.compat.optree.typing import PyTreeTypeVar

__all__ = ["ArrayLikeTree", "ArrayTree", "tree_ravel"]

ArrayLikeTree = PyTreeTypeVar("ArrayLikeTree", ArrayLike)
ArrayTree = PyTreeTypeVar("ArrayTree", jax.Array)


class _Unravel(Unravel):
    def _as_array(self, flat: Any) -> Any:
        return jnp.asarray(flat)


def tree_ravel(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[jax.Array, Callable[[jax.Array], Any]]:
    """All the leaves' elements as one vector of their common dtype, and the function that turns a vector back.

    >>> vector, unravel = tree_ravel({"w": jnp.ones((1, 2)), "b": 3.0})
    >>> vector.tolist(), unravel(2 * vector)["w"].tolist()
    ([3.0, 1.0, 1.0], [[2.0, 2.0]])
    """
    leaves, treespec = tree_flatten(tree, is_leaf, none_is_leaf=none_is_leaf, namespace=namespace)
    arrays = [jnp.asarray(leaf) for leaf in leaves]
    dtype = jnp.result_type(*{array.dtype for array in arrays}) if arrays else None  # as if none were weakly typed
    vector = jnp.concatenate([array.ravel().astype(dtype) for array in arrays]) if arrays else jnp.zeros(0)
    return vector, _Unravel.of(treespec, arrays, vector)


ravel_pytree = tree_ravel
