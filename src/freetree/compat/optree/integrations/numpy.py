"""`tree_ravel` for NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from freetree.compat.optree._trees import IsLeaf, tree_flatten
from freetree.compat.optree.integrations._ravel import Unravel
from freetree.compat.optree.typing import PyTreeTypeVar

__all__ = ["ArrayLikeTree", "ArrayTree", "tree_ravel"]

ArrayLikeTree = PyTreeTypeVar("ArrayLikeTree", ArrayLike)
ArrayTree = PyTreeTypeVar("ArrayTree", np.ndarray)


class _Unravel(Unravel):
    def _as_array(self, flat: Any) -> Any:
        return np.asanyarray(flat)


def tree_ravel(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[NDArray[Any], Callable[[NDArray[Any]], Any]]:
    """All the leaves' elements as one vector of their common dtype, and the function that turns a vector back.

    >>> vector, unravel = tree_ravel({"w": np.ones((1, 2)), "b": 3.0})
    >>> vector.tolist(), unravel(2 * vector)["w"].tolist()
    ([3.0, 1.0, 1.0], [[2.0, 2.0]])
    """
    leaves, treespec = tree_flatten(tree, is_leaf, none_is_leaf=none_is_leaf, namespace=namespace)
    arrays = [np.asanyarray(leaf) for leaf in leaves]
    vector = np.concatenate([array.ravel() for array in arrays]) if arrays else np.zeros(0)
    return vector, _Unravel.of(treespec, arrays, vector)


ravel_pytree = tree_ravel
