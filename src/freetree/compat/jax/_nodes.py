"""Makes nodes from the forms in which JAX describes nodes, and treedefs from nodes listed children first."""

from collections.abc import Iterable
from typing import Any

from freetree import Registry
from freetree._dialect import Node, assemble, make_node, show, show_class


class JaxRuntimeError(RuntimeError, ValueError):
    """Damage to a treedef that JAX, in some or all versions, reports as a RuntimeError."""


def node_of(registry: Registry, cls: Any, arity: int, data: Any) -> Node:
    """The inverse of `node_data`. JAX ignores data that a built-in sequence has no use for."""
    if (node := make_node(registry, cls, arity, data)) is None:
        name = show_class(cls) if isinstance(cls, type) else show(cls)
        raise JaxRuntimeError(f"Could not find type: {name} is not a node in {registry!r}; register it first")
    return node._replace(aux=None) if node.detail is None else node


def from_post_order(registry: Registry, nodes: Iterable[Node]) -> Any:
    """The treedef of nodes that each come after their children."""
    finished: list[tuple[Node, list[Any]]] = []
    for index, node in enumerate(nodes):
        start = len(finished) - node.arity
        if not 0 <= start <= len(finished):
            raise ValueError(f"node {index} has arity {node.arity}, but {len(finished)} subtrees come before it")
        finished[start:] = [(node, finished[start:])]
    if len(finished) != 1:
        raise ValueError(f"the nodes form {len(finished)} trees, not one")
    ordered = []
    while finished:
        node, children = finished.pop()
        ordered.append(node)
        finished += reversed(children)
    return assemble(registry, ordered)
