"""`tree_ravel` for torch."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch  # type: ignore[import-not-found,unused-ignore]

from freetree._dialect import show
from freetree.compat.optree._trees import IsLeaf, tree_flatten
from freetree.compat.optree.integrations._ravel import Unravel
from freetree.compat.optree.typing import PyTreeTypeVar

__all__ = ["TensorTree", "tree_ravel"]

TensorTree = PyTreeTypeVar("TensorTree", torch.Tensor)


def _check_tensor(value: object, role: str) -> Any:
    if not isinstance(value, torch.Tensor):
        raise ValueError(f"{role} must be a tensor, got {show(value)}; convert it with torch.as_tensor")
    return value


class _Unravel(Unravel):
    def _as_array(self, flat: Any) -> Any:
        return _check_tensor(flat, "the vector to unravel")

    def _is_complex(self, dtype: Any) -> bool:
        return bool(dtype.is_complex)

    def _cast(self, array: Any, dtype: Any) -> Any:
        return array.to(dtype)


def tree_ravel(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[torch.Tensor, Callable[[torch.Tensor], Any]]:
    """All the leaves' elements as one vector of their common dtype, and the function that turns a vector back.

    >>> vector, unravel = tree_ravel({"w": torch.ones(1, 2), "b": torch.tensor(3.0)})
    >>> vector.tolist(), unravel(2 * vector)["w"].tolist()
    ([3.0, 1.0, 1.0], [[2.0, 2.0]])
    """
    leaves, treespec = tree_flatten(tree, is_leaf, none_is_leaf=none_is_leaf, namespace=namespace)
    tensors = [_check_tensor(leaf, "each leaf") for leaf in leaves]
    dtype = reduce(torch.promote_types, [tensor.dtype for tensor in tensors]) if tensors else None
    vector = torch.cat([tensor.ravel().to(dtype) for tensor in tensors]) if tensors else torch.zeros(0)
    return vector, _Unravel.of(treespec, tensors, vector)


ravel_pytree = tree_ravel
