"""A batch from its samples."""

from collections.abc import Callable, Iterable, Mapping
from operator import index
from typing import Any

from freetree import _native
from freetree._arrays.facts import is_array, stacks_itself
from freetree._arrays.joining import (
    axis_labels,
    is_numeric,
    join_exactly,
    join_numbers,
    join_small,
    pack_shape,
    stack_batches,
)
from freetree._arrays.numpy_arrays import NUMPY, one_of_each_class
from freetree._base.errors import show_apart, show_class, show_path
from freetree._core.records import Record
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree._core.trees import IsLeaf
from freetree._toolkit.reshape import sparing_batches

_NUMBERS = {bool, int, float, complex}


def tree_stack(trees: Iterable[Any], *, axis: int = 0, is_leaf: IsLeaf = None, registry: Registry | None = None) -> Any:
    """Make one tree of several with the same structure, by stacking their leaves along a new axis.

    Each result is what `numpy.stack` gives, or what the arrays' own library does. Leaves that are neither numbers
    nor arrays are gathered in a list. If promoting them to one dtype would change a value, that is a ValueError.

    >>> tree_stack([{"label": 3, "name": "cat"}, {"label": 5, "name": "dog"}])
    {'label': array([3, 5]), 'name': ['cat', 'dog']}
    """
    if isinstance(trees, Mapping | str):  # iterating would quietly stack its keys
        raise TypeError(f"tree_stack takes a list of trees, got a {show_class(type(trees))}")
    samples, axis = tuple(trees), index(axis)
    if not samples:
        raise ValueError("cannot stack no trees, because nothing gives the structure")
    treedef, columns = _columns(samples, sparing_batches(samples[0], is_leaf, registry), registry)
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
        vector, packed = joined
        if packed == pack_shape(first.shape) * len(column):
            return vector.reshape(len(column), *first.shape)
    if axis in (0, -1) and (vector := join_numbers(column)) is not None:
        return vector
    kinds = set(map(type, column))
    if kinds <= _NUMBERS and axis in (0, -1):  # the usual mixture, which is quicker to compare as a list
        vector = NUMPY.module.array(column)
        if tuple(vector.tolist()) == column:
            return vector
    if kinds == {str} or not (stacks_itself(type(first)) or _are_numeric(column, place)):
        return list(column)
    _check_alike(column, axis, place)

    def refusal(sample: int, change: str) -> str:
        return f"cannot stack at {place()}: in sample {sample}, {change}; give the samples one dtype that suits all"

    def part(stacked: Any, sample: int) -> Any:
        return stacked[(slice(None),) * (axis % stacked.ndim) + (sample, ...)]

    try:
        if stacks_itself(type(first)):
            return stack_batches(column, axis, refusal)
        return join_exactly(column, lambda library, arrays: library.stack(arrays, axis), part, refusal)[0]
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        if not str(error).startswith("cannot stack at "):
            error.add_note(f"while stacking the leaves at {place()}")
        raise


def _check_alike(column: tuple[Any, ...], axis: int, place: Callable[[], str]) -> None:
    shapes = [tuple(getattr(leaf, "shape", ())) for leaf in column]
    for sample, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"cannot stack at {place()}: sample 0 has the shape {shapes[0]}, but sample {sample} has "
                f"{shape}; pad or crop them to one shape"
            )
    if not -len(shapes[0]) - 1 <= axis <= len(shapes[0]):
        raise ValueError(f"cannot stack at {place()}: the shape {shapes[0]} has no room for a new axis={axis}")
    if any(map(axis_labels, one_of_each_class(column))):
        (first, labels), *others = [(sample, own) for sample, leaf in enumerate(column) if (own := axis_labels(leaf))]
        for sample, own in others:
            if own != labels and repr(own) != repr(labels):  # NaN may be a label
                ours, theirs = show_apart(labels, own)
                raise ValueError(
                    f"cannot stack at {place()}: sample {first} has the labels {ours}, but sample {sample} has "
                    f"{theirs}; align them first, or stack their to_numpy() to go by position"
                )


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
