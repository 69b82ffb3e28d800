"""A tree's numbers as one vector, and back."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Number
from typing import Any

from freetree import _native
from freetree._arrays.exactness import check_kept, is_complex, is_float
from freetree._arrays.facts import dtype_name, is_sparse
from freetree._arrays.joining import as_vector, cast, is_numeric, join_exactly, join_small, unpack_shapes
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import show_class, show_path
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree._core.trees import IsLeaf


def tree_ravel(
    tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> tuple[Any, Callable[[Any], Any]]:
    """Return a new vector of all the leaves' elements, and a function that makes such a tree of any such vector.

    The vector has the dtype that the leaves promote to. `unravel` restores each leaf's shape and dtype; those of
    the vector's own dtype are views of it. A number comes back as an array with no axes. Both raise
    ValueError rather than change a value, except that `unravel` rounds floats to their leaves' precision.

    >>> import numpy as np
    >>> vector, unravel = tree_ravel({"w": np.eye(2), "b": np.zeros(1)})
    >>> vector
    array([0., 1., 0., 0., 1.])
    >>> unravel(vector + 1)["b"]
    array([1.])
    """
    leaves, treedef = _native.flatten(registry, tree, is_leaf)
    if not leaves:
        return NUMPY.module.zeros(0), Unravel(treedef, [], [])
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
    shapes = [tuple(getattr(leaf, "shape", ())) for leaf in leaves]
    places = _places(shapes)

    def refusal(index: int, change: str) -> str:
        return (
            f"cannot ravel the leaf at {show_path(treedef._leaf_paths([index], tree)[0])}: {change}; set it aside with "
            "tree_partition, or convert the leaves to one dtype that suits all"
        )

    vector, arrays = join_exactly(leaves, lambda library, all: library.ravel(all), lambda v, i: v[places[i]], refusal)
    return vector, Unravel(treedef, shapes, [array.dtype for array in arrays])


def _places(shapes: list[tuple[int, ...]]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *accumulate(map(math.prod, shapes))])]


def _holds_numbers(leaf: Any) -> bool:
    """Not text, dates, records or other objects, which NumPy would promote every other leaf to, nor random keys."""
    dtype = getattr(leaf, "dtype", None)
    kind = getattr(dtype, "kind", None)
    if kind is None:
        return not str(dtype).startswith("key<")
    if kind == "O":
        return all(isinstance(item, Number) for item in NUMPY.module.asarray(leaf).flat)
    if kind == "V":  # as ml_dtypes' are too
        return not issubclass(leaf.dtype.type, NUMPY.module.void)
    return kind not in "SUTMm"


class Unravel:
    """The function that `tree_ravel` returns. It holds none of the leaves."""

    def __init__(self, treedef: TreeDef, shapes: bytes | list[tuple[int, ...]], dtypes: list[Any]) -> None:
        self._treedef, self._shapes, self._dtypes = treedef, shapes, dtypes

    @cached_property
    def _parts(self) -> tuple[int, list[tuple[slice, tuple[int, ...], Any]]]:
        """The vector's length, and each leaf's place in it, shape and dtype."""
        shapes = list(unpack_shapes(self._shapes)) if isinstance(self._shapes, bytes) else self._shapes
        places = _places(shapes)
        return places[-1].stop if places else 0, list(zip(places, shapes, self._dtypes, strict=True))

    def __call__(self, vector: Any) -> Any:
        length, parts = self._parts
        vector = as_vector(vector, self._dtypes[0] if parts else None)
        if tuple(vector.shape) != (length,):
            raise ValueError(f"unravel takes a vector of shape ({length},), got the shape {tuple(vector.shape)}")
        leaves = [vector[place].reshape(shape) for place, shape, _ in parts]
        own = vector.dtype
        others = {index: dtype for index, dtype in enumerate(self._dtypes) if dtype is not own and dtype != own}
        if others and dtype_name(vector) != "bool":  # a mask stays one
            if is_complex(own):
                reals = {index: leaves[index].real for index, dtype in others.items() if not is_complex(dtype)}
                self._replace(leaves, reals, reals)
            rounded = {dtype for dtype in set(others.values()) if is_float(own) and is_float(dtype)}
            self._replace(leaves, cast(leaves, others), [i for i, dtype in others.items() if dtype not in rounded])
        return self._treedef.unflatten(leaves)

    def _replace(self, leaves: list[Any], converted: dict[int, Any], exact: Iterable[int]) -> None:
        check_kept(((i, leaves[i], converted[i].dtype) for i in exact), converted.__getitem__, self._refusal)
        for index, leaf in converted.items():
            leaves[index] = leaf

    def _refusal(self, index: int, change: str) -> str:
        (path,) = self._treedef._paths((index,))
        return (
            f"cannot unravel the leaf at {show_path(path)}: {change}; round the vector first, or keep such leaves out "
            "of it with tree_partition"
        )
