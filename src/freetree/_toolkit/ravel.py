"""A tree's numbers as one vector, and back."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Number
from typing import Any

from freetree import _native
from freetree._arrays.facts import dtype_name, is_sparse
from freetree._arrays.joining import as_arrays, import_numpy, is_numeric, join_small, library_of, unpack_shapes
from freetree._base.errors import show_class, show_path
from freetree._base.shutdown import allow_imports
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree._core.trees import IsLeaf


def tree_ravel(
    tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> tuple[Any, Callable[[Any], Any]]:
    """Return a new vector of all the leaves' elements, and a function that makes such a tree of any such vector.

    The vector has the dtype that the leaves promote to. `unravel` restores each leaf's shape and dtype; those of
    the vector's own dtype are views of it. A number comes back as an array with no axes.

    >>> import numpy as np
    >>> vector, unravel = tree_ravel({"w": np.eye(2), "b": np.zeros(1)})
    >>> vector
    array([0., 1., 0., 0., 1.])
    >>> unravel(vector + 1)["b"]
    array([1.])
    """
    leaves, treedef = _native.flatten(registry, tree, is_leaf)
    if not leaves:
        return import_numpy().zeros(0), Unravel(treedef, [], [])
    joined = join_small(tuple(leaves))
    if joined and _holds_numbers(vector := joined[0]):
        return vector, Unravel(treedef, joined[1], [vector.dtype] * len(leaves))

    for index, leaf in enumerate(leaves):
        dense = is_numeric(leaf) and not (is_sparse(leaf) or hasattr(type(leaf), "todense"))
        if not (dense and _holds_numbers(leaf)):
            what = f"array of {dtype_name(leaf)}" if dense else show_class(type(leaf))
            raise TypeError(
                f"cannot ravel the {what} at {show_path(treedef._leaf_paths([index], tree)[0])}: it is no number or "
                "dense array of numbers; set such leaves aside with tree_partition"
            )
    library = library_of(leaves)
    arrays = as_arrays(library, leaves)
    concatenate = getattr(library, "concatenate", None) or library.concat
    vector = concatenate([_flat(library, array) for array in arrays])
    return vector, Unravel(treedef, [tuple(array.shape) for array in arrays], [array.dtype for array in arrays])


def _flat(library: Any, array: Any) -> Any:
    flat = library.reshape(array, (-1,))
    return flat if flat.ndim == 1 else library.asarray(flat).reshape(-1)  # a numpy.matrix keeps two axes


def _holds_numbers(leaf: Any) -> bool:
    """Not text, dates, records or other objects, which NumPy would promote every other leaf to, nor random keys."""
    dtype = getattr(leaf, "dtype", None)
    kind = getattr(dtype, "kind", None)
    if kind is None:
        return not str(dtype).startswith("key<")
    if kind == "O":
        return all(isinstance(item, Number) for item in import_numpy().asarray(leaf).flat)
    if kind == "V":  # as ml_dtypes' are too
        return not issubclass(leaf.dtype.type, import_numpy().void)
    return kind not in "SUTMm"


class Unravel:
    """The function that `tree_ravel` returns. It holds none of the leaves."""

    def __init__(self, treedef: TreeDef, shapes: bytes | list[tuple[int, ...]], dtypes: list[Any]) -> None:
        self._treedef, self._shapes, self._dtypes = treedef, shapes, dtypes

    @cached_property
    def _parts(self) -> tuple[int, list[tuple[slice, tuple[int, ...], Any]]]:
        """The vector's length, and each leaf's place in it, shape and dtype."""
        shapes = list(unpack_shapes(self._shapes)) if isinstance(self._shapes, bytes) else self._shapes
        ends = [0, *accumulate(map(math.prod, shapes))]
        return ends[-1], list(zip((slice(*ends) for ends in pairwise(ends)), shapes, self._dtypes, strict=True))

    def __call__(self, vector: Any) -> Any:
        length, parts = self._parts
        if not hasattr(vector, "shape"):
            vector = import_numpy().asarray(vector)
        if tuple(vector.shape) != (length,):
            raise ValueError(f"unravel takes a vector of shape ({length},), got the shape {tuple(vector.shape)}")
        if parts and hasattr(parts[0][2], "is_floating_point"):  # the tree was torch's; an optimiser may give NumPy's
            allow_imports()
            import torch  # type: ignore[import-not-found,unused-ignore]

            vector = torch.as_tensor(vector)
        own = vector.dtype
        # Casting warns that it drops an imaginary part, which here is only promotion's doing.
        promoted = "complex" in dtype_name(vector) and any("complex" in str(dtype) for dtype in self._dtypes)
        leaves = []
        for place, shape, dtype in parts:
            leaf = vector[place].reshape(shape)
            if dtype is not own and dtype != own:
                leaf = leaf.real if promoted and "complex" not in str(dtype) else leaf
                leaf = leaf.astype(dtype) if hasattr(leaf, "astype") else leaf.to(dtype)
            leaves.append(leaf)
        return self._treedef.unflatten(leaves)
