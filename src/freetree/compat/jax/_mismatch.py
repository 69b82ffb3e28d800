"""Words mismatches as JAX does."""

from collections.abc import Callable
from functools import partial
from typing import Any

from freetree import TreeDef
from freetree._dialect import (
    Mismatch,
    NodeKind,
    describe_keys,
    node_class,
    node_data,
    show,
    show_path,
    show_whole,
)

_LABELS = {
    NodeKind.NONE: "None",
    NodeKind.TUPLE: "tuple",
    NodeKind.LIST: "list",
    NodeKind.DICT: "dict",
    NodeKind.FROZEN_DICT: "frozendict",
    NodeKind.NAMEDTUPLE: "named tuple",
}
_NONE_ADVICE = "None is a node with no children; to treat it as a leaf, pass is_leaf=lambda x: x is None."


def flatten_up_to_message(registry: Any, found: Mismatch) -> str:
    node, problem, got, subtree = found.node, found.kind, found.got, found.subtree
    kind, arity, detail = node.kind, node.arity, node.detail
    value = show_whole(subtree)
    if kind not in _LABELS:
        qualifier = " dataclass" if kind == NodeKind.DATACLASS else ""
        if problem == "type":
            return f"Custom{qualifier} node type mismatch: expected type: {node_class(node)}, value: {value}."
        expected, data = node_data(node), registry.flatten_one_level(subtree)[1]
        if problem == "length" and (expected is data or expected == data):
            return f"Custom type arity mismatch: {got} != {arity}; value: {value}."
        return f"Mismatch custom{qualifier} node data: {show_whole(expected)} != {show_whole(data)}; value: {value}."
    if problem == "keys":
        present = [got[index] for index in registry._order_keys(got)]
        return f"Dict key mismatch; expected keys: {show_whole([*detail.keys])}; present keys: {show_whole(present)}."
    label = _LABELS[kind]
    if kind == NodeKind.NAMEDTUPLE and isinstance(subtree, tuple) and hasattr(subtree, "_fields"):
        if len(subtree) == arity:
            return f"Named tuple type mismatch: expected type: {detail.cls}, tuple: {value}."
        return f"Named tuple arity mismatch: {len(subtree)} != {arity}; tuple: {value}."
    if problem == "length":
        return f"{label.capitalize()} arity mismatch: {got} != {arity}; {label}: {value}."
    return f"Expected {label}, got {value}." + (f"\n\n{_NONE_ADVICE}" if kind == NodeKind.NONE else "")


def _what_differs(found: Mismatch) -> tuple[str, str]:
    """JAX's name for the difference, and the two sides of it."""
    node, problem, got = found.node, found.kind, found.got
    cls, arity = node_class(node), node.arity
    if problem == "type":
        advice = f". {_NONE_ADVICE[:-1]}" if node.kind == NodeKind.NONE else ""
        return "types", f"the first has {cls}, the other has {got}{advice}"
    if problem == "keys":
        what = "pytree metadata" if len(got) == arity else "numbers of pytree children"
        return what, describe_keys(node.detail.keys, got, "the other")
    if problem == "length":
        what = f"lengths of {cls.__name__}" if issubclass(cls, list | tuple) else "numbers of pytree children"
        return what, f"the first has {cls} of length {arity}, the other of length {got}"
    return "pytree metadata", f"the first has {cls} with {show(node.aux)}, the other with {show(got)}"


def _prefix_error(path: tuple[Any, ...], what: str, detail: str, name: str) -> ValueError:
    where = show_path(path, 2000) if path else ""
    return ValueError(
        f"pytree structure error: different {what} at key path\n    {name}{where}\n"
        f"The first tree must be a prefix of the other, but at that path {detail}."
    )


def prefix_error_makers(treedef: TreeDef, prefix_tree: Any, found: list[Mismatch]) -> list[Callable[[str], ValueError]]:
    paths = treedef._paths(tuple(mismatch.position for mismatch in found), tree=prefix_tree, of_nodes=True)
    return [partial(_prefix_error, path, *_what_differs(one)) for path, one in zip(paths, found, strict=True)]
