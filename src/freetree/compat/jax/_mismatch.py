"""Words mismatches as JAX does. The engine's matcher finds each one, here a node at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from freetree import _native
from freetree._base.errors import StructureError, show, show_path, show_whole
from freetree._core.mismatch import describe_keys
from freetree._core.paths import KeyPath
from freetree._core.records import LEAF_RECORD, Record, child_positions, node_class, node_data

_LABELS = {
    _native.NONE: "None",
    _native.TUPLE: "tuple",
    _native.LIST: "list",
    _native.DICT: "dict",
    _native.FROZEN_DICT: "frozendict",
    _native.NAMEDTUPLE: "named tuple",
}
_NONE_ADVICE = "None is a node with no children; to treat it as a leaf, pass is_leaf=lambda x: x is None."


class Mismatch(NamedTuple):
    position: int  # among the treedef's records
    record: Record
    subtree: Any  # what the tree has there
    kind: str  # this and `got` are a StructureError's
    got: Any


def mismatches(treedef: _native.TreeDefCore, tree: Any, *, last_first: bool = False) -> Iterator[Mismatch]:
    """Every place where `tree` does not fit, parents before children, and nothing from beneath such a place."""
    records = treedef._records()
    children = child_positions(records)
    pending = [(0, tree)]
    while pending:
        position, subtree = pending.pop()
        record = records[position]
        if record.kind == _native.LEAF:
            continue
        node = _native.assemble(treedef._registry, [record, *[LEAF_RECORD] * record.arity])
        try:
            below = [*zip(children[position], _native.TreeDefCore.flatten_up_to(node, subtree), strict=True)]
        except StructureError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise  # a flatten function's own error, not the matcher's
            found = Mismatch(position, record, subtree, error.kind, error.got)
        else:
            pending += below if last_first else reversed(below)
            continue
        yield found


def flatten_up_to_message(registry: Any, found: Mismatch) -> str:
    _, record, subtree, problem, got = found
    kind, arity, detail, _ = record
    value = show_whole(subtree)
    if kind not in _LABELS:
        qualifier = " dataclass" if kind == _native.DATACLASS else ""
        if problem == "type":
            return f"Custom{qualifier} node type mismatch: expected type: {node_class(record)}, value: {value}."
        expected, data = node_data(record), registry.flatten_one_level(subtree)[1]
        if problem == "length" and (expected is data or expected == data):
            return f"Custom type arity mismatch: {got} != {arity}; value: {value}."
        return f"Mismatch custom{qualifier} node data: {show_whole(expected)} != {show_whole(data)}; value: {value}."
    if problem == "keys":
        present = [got[index] for index in registry._order_keys(got)]
        return f"Dict key mismatch; expected keys: {show_whole([*detail.keys])}; present keys: {show_whole(present)}."
    label = _LABELS[kind]
    if kind == _native.NAMEDTUPLE and isinstance(subtree, tuple) and hasattr(subtree, "_fields"):
        if len(subtree) == arity:
            return f"Named tuple type mismatch: expected type: {detail.cls}, tuple: {value}."
        return f"Named tuple arity mismatch: {len(subtree)} != {arity}; tuple: {value}."
    if problem == "length":
        return f"{label.capitalize()} arity mismatch: {got} != {arity}; {label}: {value}."
    return f"Expected {label}, got {value}." + (f"\n\n{_NONE_ADVICE}" if kind == _native.NONE else "")


def _what_differs(found: Mismatch) -> tuple[str, str]:
    """JAX's name for the difference, and the two sides of it."""
    _, record, _, problem, got = found
    cls, arity = node_class(record), record.arity
    if problem == "type":
        advice = f". {_NONE_ADVICE[:-1]}" if record.kind == _native.NONE else ""
        return "types", f"the first has {cls}, the other has {got}{advice}"
    if problem == "keys":
        what = "pytree metadata" if len(got) == arity else "numbers of pytree children"
        return what, describe_keys(record.detail.keys, got, "the other")
    if problem == "length":
        what = f"lengths of {cls.__name__}" if issubclass(cls, list | tuple) else "numbers of pytree children"
        return what, f"the first has {cls} of length {arity}, the other of length {got}"
    return "pytree metadata", f"the first has {cls} with {show(record.aux)}, the other with {show(got)}"


def _prefix_error(path: KeyPath, what: str, detail: str, name: str) -> ValueError:
    where = show_path(path, 2000) if path else ""
    return ValueError(
        f"pytree structure error: different {what} at key path\n    {name}{where}\n"
        f"The first tree must be a prefix of the other, but at that path {detail}."
    )


def prefix_error_makers(
    treedef: _native.TreeDefCore, prefix_tree: Any, found: list[Mismatch]
) -> list[Callable[[str], ValueError]]:
    paths = treedef._paths(tuple(mismatch.position for mismatch in found), tree=prefix_tree, of_nodes=True)
    return [partial(_prefix_error, path, *_what_differs(one)) for path, one in zip(paths, found, strict=True)]
