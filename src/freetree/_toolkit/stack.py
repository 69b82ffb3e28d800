"""A batch from its samples."""

from collections.abc import Callable, Iterable, Mapping
from operator import index
from typing import Any

from freetree import _native
from freetree._arrays.facts import is_array
from freetree._arrays.joining import (
    as_arrays,
    import_numpy,
    is_numeric,
    join_numbers,
    join_small,
    library_of,
    pack_shape,
)
from freetree._base.errors import show_class, show_path
from freetree._core.records import Record
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree._core.trees import IsLeaf

_SCALARS = bool, int, float, complex


def tree_stack(trees: Iterable[Any], *, axis: int = 0, is_leaf: IsLeaf = None, registry: Registry | None = None) -> Any:
    """Make one tree of several with the same structure, by stacking their leaves along a new axis.

    Each result is what `numpy.stack` gives, or what the arrays' own library does. Leaves that are neither numbers
    nor arrays are gathered in a list.

    >>> tree_stack([{"label": 3, "name": "cat"}, {"label": 5, "name": "dog"}])
    {'label': array([3, 5]), 'name': ['cat', 'dog']}
    """
    if isinstance(trees, Mapping | str):  # iterating would quietly stack its keys
        raise TypeError(f"tree_stack takes a list of trees, got a {show_class(type(trees))}")
    samples, axis = tuple(trees), index(axis)
    if not samples:
        raise ValueError("cannot stack no trees, because nothing gives the structure")
    treedef, columns = _columns(samples, is_leaf, registry)
    stacked: list[Any] = []

    def place() -> str:
        return show_path(treedef._leaf_paths([len(stacked)], samples[0])[0])

    for column in columns:
        stacked.append(_stack(column, axis, place))
    return treedef.unflatten(stacked)


def _columns(
    samples: tuple[Any, ...], is_leaf: IsLeaf, registry: Registry | None
) -> tuple[TreeDef, Iterable[tuple[Any, ...]]]:
    """The samples' structure, and for each of its leaves what every sample has there."""
    if is_leaf is None and registry is None:  # one walk is quicker than many, but these options are about one sample
        leaves, whole = _native.flatten(None, samples, None)
        treedef = whole._child(0)
        if whole == _native.assemble(None, [Record(_native.TUPLE, len(samples)), *[treedef] * len(samples)]):
            flat, width = tuple(leaves), treedef.num_leaves
            return treedef, [flat[start::width] for start in range(width)]
    treedef, rows, _ = _native.align(registry, samples[0], is_leaf, samples[1:], _native.STRICT)
    return treedef, zip(*rows, strict=True)


def _stack(column: tuple[Any, ...], axis: int, place: Callable[[], str]) -> Any:
    first = column[0]
    if axis == 0 and (joined := join_small(column)):
        vector, shapes = joined
        if shapes == pack_shape(first.shape) * len(column):
            return vector.reshape(len(column), *first.shape)
    if axis in (0, -1) and (vector := join_numbers(column)) is not None:
        return vector
    kinds = set(map(type, column))
    if len(kinds) == 1 and type(first) in _SCALARS and axis in (0, -1):
        return import_numpy().array(column)
    if kinds == {str} or not _are_numeric(column, place):
        return list(column)

    shapes_seen = [tuple(getattr(leaf, "shape", ())) for leaf in column]
    for sample, shape in enumerate(shapes_seen):
        if shape != shapes_seen[0]:
            raise ValueError(
                f"cannot stack at {place()}: sample 0 has the shape {shapes_seen[0]}, but sample {sample} has "
                f"{shape}; pad or crop them to one shape"
            )
    if not -len(shapes_seen[0]) - 1 <= axis <= len(shapes_seen[0]):
        raise ValueError(f"cannot stack at {place()}: the shape {shapes_seen[0]} has no room for a new axis={axis}")
    library = library_of(column)
    try:
        return library.stack(as_arrays(library, column), axis=axis)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        error.add_note(f"while stacking the leaves at {place()}")
        raise


def _are_numeric(column: tuple[Any, ...], place: Callable[[], str]) -> bool:
    """False for leaves to gather in a list. An array among those is more likely a failed sample than a choice."""
    odd = next((sample for sample, leaf in enumerate(column) if not is_numeric(leaf)), None)
    if odd is None:
        return True
    for sample, leaf in enumerate(column):
        if is_numeric(leaf) and is_array(leaf) and leaf.shape:
            raise TypeError(
                f"cannot stack at {place()}: sample {sample} has an array, but sample {odd} has a "
                f"{show_class(type(column[odd]))}"
            )
    return False
