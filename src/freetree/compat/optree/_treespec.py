"""PyTreeSpec: a treedef with optree's methods, and the namespace that it carries."""

import builtins
from collections.abc import Callable, Iterable
from itertools import islice
from operator import index as as_index
from reprlib import recursive_repr
from typing import Any, Self, SupportsIndex

from freetree._dialect import (
    DICT_KINDS,
    LEAF,
    Node,
    NodeKind,
    TreeDefBase,
    assemble,
    close_level,
    fold,
    node_class,
    render,
    show,
)
from freetree.compat.optree import _nodes, _pickle
from freetree.compat.optree._kinds import PyTreeKind
from freetree.compat.optree._overlay import Overlay, common_suffix, overlay
from freetree.compat.optree.accessors import PyTreeAccessor


class PyTreeSpec(TreeDefBase):
    """The structure of a tree without its leaves: immutable, hashable and safe to share between threads.

    `<=` asks whether one is a prefix of another, and `len` counts the leaves.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec = tree_structure({"w": [1, 2], "b": None})
    >>> treespec, treespec.paths()
    (PyTreeSpec({'b': None, 'w': [*, *]}), [('w', 0), ('w', 1)])
    >>> treespec.unflatten("xy")
    {'w': ['x', 'y'], 'b': None}
    """

    __slots__ = ()

    def __new__(cls, /, *args: object, **kwargs: object) -> Self:
        raise TypeError(
            "a PyTreeSpec cannot be made directly, or loaded from a pickle that optree itself wrote; use "
            "tree_structure(tree)"
        )

    @property
    def none_is_leaf(self) -> bool:
        return bool(self._registry.none_is_leaf)

    @property
    def namespace(self) -> str:
        """The namespace that it was made in, if that can have mattered: to a custom node, or to the order of dicts."""
        view = self._registry
        return str(view.namespace) if view.namespace and (view.named or view.has_custom_node(self)) else ""

    @property
    def num_children(self) -> int:
        return self._record_at(0).arity

    @property
    def kind(self) -> PyTreeKind:
        """The root's kind."""
        return _nodes.kind(self._record_at(0))

    @property
    def type(self) -> builtins.type | None:
        """The root's class, or None for a leaf."""
        node = self._record_at(0)
        return None if node.kind == NodeKind.LEAF else node_class(node)

    def is_leaf(self, /, *, strict: bool = True) -> bool:
        """Whether it is one leaf; without `strict`, None and empty containers count too."""
        return self.num_nodes == 1 and (self.num_leaves == 1 or not strict)

    def is_one_level(self, /) -> bool:
        """Whether it is one node whose children are all leaves."""
        return self.num_nodes == self.num_leaves + 1

    def paths(self, /) -> list[tuple[Any, ...]]:
        """For each leaf, the keys and indices that lead to it."""
        return list(self._paths(bare=True))

    def accessors(self, /) -> list[PyTreeAccessor]:
        """For each leaf, its accessor."""
        make = tuple.__new__  # the steps need no checking
        return [
            make(PyTreeAccessor, route) for node, route in _nodes.routes(self._records()) if node.kind == NodeKind.LEAF
        ]

    def entries(self, /) -> list[Any]:
        """The key or index of each of the root's children."""
        return list(_nodes.entries(self._record_at(0)))

    def entry(self, index: SupportsIndex, /) -> Any:
        """The key or index of one of the root's children."""
        node, number = self._record_at(0), self._child_index(index)
        return (node.detail if node.kind in DICT_KINDS else _nodes.entries(node))[number]

    def children(self, /) -> list[Self]:
        """The treespecs of the root's children, which keep its namespace."""
        return TreeDefBase.children(self._naming(self.namespace))

    def child(self, index: SupportsIndex, /) -> Self:
        """One of `children`."""
        found: Self = self._child(self._child_index(index))
        return found._naming(self.namespace)

    def one_level(self, /) -> Self | None:
        """The root with leaves for children, or None for a leaf."""
        node = self._record_at(0)
        return None if node.kind == NodeKind.LEAF else self._assemble([node, *[LEAF] * node.arity], self.namespace)

    def compose(self, inner: "PyTreeSpec", /) -> Self:
        """The structure with `inner` at each of this one's leaves."""
        namespace = shared_namespace([self, inner])
        return self._assemble([inner if node.kind == NodeKind.LEAF else node for node in self._records()], namespace)

    def broadcast_to_common_suffix(self, other: "PyTreeSpec", /) -> Self:
        """The least structure of which both are prefixes."""
        namespace = shared_namespace([self, other])
        return self._assemble(common_suffix(self, other).nodes, namespace)

    def transform(
        self,
        /,
        f_node: Callable[["PyTreeSpec"], "PyTreeSpec"] | None = None,
        f_leaf: Callable[["PyTreeSpec"], "PyTreeSpec"] | None = None,
    ) -> Self:
        """Replace each leaf by `f_leaf` of it, and each node by `f_node` of its one level, children first."""
        namespace, parts = self.namespace, self._records()
        results: list[PyTreeSpec] = []
        replaced: list[Any] = list(parts)
        for position in _children_first(parts):
            node = parts[position]
            if (function := f_leaf if node.kind == NodeKind.LEAF else f_node) is None:
                continue
            result = check_treespec(function(self._assemble([node, *[LEAF] * node.arity], namespace)))
            if node.kind != NodeKind.LEAF and not (result.is_one_level() and result.num_children == node.arity):
                raise ValueError(
                    f"f_node must return one node with {node.arity} leaves as children, got {show(result)}"
                )
            results.append(result)
            replaced[position] = result if node.kind == NodeKind.LEAF else result._record_at(0)
        return self._assemble(replaced, shared_namespace([self, *results]))

    def traverse(
        self,
        leaves: Iterable[Any],
        /,
        f_node: Callable[[Any], Any] | None = None,
        f_leaf: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Build the tree from the leaves up, passing each leaf through `f_leaf` and each new node through `f_node`."""

        def on_node(node: Node, children: list[Any]) -> Any:
            built = close_level(self._registry, node, children)
            return built if f_node is None else f_node(built)

        return self._fold(leaves, f_leaf, on_node)

    def walk(
        self,
        leaves: Iterable[Any],
        /,
        f_node: Callable[[builtins.type, Any, tuple[Any, ...]], Any] | None = None,
        f_leaf: Callable[[Any], Any] | None = None,
    ) -> Any:
        """`traverse`, with `f_node(class, metadata, children)` in the place of building a node."""
        if f_node is None:
            return self.traverse(leaves, None, f_leaf)
        return self._fold(
            leaves, f_leaf, lambda node, children: f_node(node_class(node), _nodes.metadata(node), tuple(children))
        )

    def is_prefix(self, other: "PyTreeSpec", /, *, strict: bool = False) -> bool:
        """Whether `other` is this structure with subtrees at its leaves; with `strict`, at least one is no leaf."""
        if not self._is_comparable(check_treespec(other)) or self.num_nodes > other.num_nodes:
            return False
        found = overlay(self, other)
        return isinstance(found, Overlay) and found.first_is_prefix and not (strict and found.second_is_prefix)

    def is_suffix(self, other: "PyTreeSpec", /, *, strict: bool = False) -> bool:
        """Whether `other` is a prefix of this one."""
        return check_treespec(other).is_prefix(self, strict=strict)

    def __eq__(self, other: object, /) -> bool:
        if not isinstance(other, PyTreeSpec):
            return NotImplemented
        ours, theirs = self._registry, other._registry
        if ours is theirs:
            return TreeDefBase.__eq__(self, other)
        if not (TreeDefBase.__eq__(self, other) and self._is_comparable(other)):
            return False
        return ours.namespace == theirs.namespace or [*map(_nodes.home, self._records())] == [
            *map(_nodes.home, other._records())
        ]

    def __ne__(self, other: object, /) -> bool:
        return not self == other if isinstance(other, PyTreeSpec) else NotImplemented

    def __hash__(self, /) -> int:
        return TreeDefBase.__hash__(self) ^ bool(self._registry.none_is_leaf)

    def __lt__(self, other: "PyTreeSpec", /) -> bool:
        return self.is_prefix(other, strict=True) if isinstance(other, PyTreeSpec) else NotImplemented

    def __le__(self, other: "PyTreeSpec", /) -> bool:
        return self.is_prefix(other) if isinstance(other, PyTreeSpec) else NotImplemented

    def __gt__(self, other: "PyTreeSpec", /) -> bool:
        return self.is_suffix(other, strict=True) if isinstance(other, PyTreeSpec) else NotImplemented

    def __ge__(self, other: "PyTreeSpec", /) -> bool:
        return self.is_suffix(other) if isinstance(other, PyTreeSpec) else NotImplemented

    def __len__(self, /) -> int:
        return self.num_leaves

    @recursive_repr()
    def __repr__(self, /) -> str:
        parts = [render(self._records(), _nodes.punctuation)]
        if self.none_is_leaf:
            parts.append("NoneIsLeaf")
        if namespace := self.namespace:
            parts.append(f"namespace={namespace!r}")
        return f"PyTreeSpec({', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickle.reduce(self)

    def _assemble(self, parts: Iterable[Node | TreeDefBase], namespace: str) -> Self:
        made: Self = assemble(self._registry.naming(namespace), parts)
        return made

    def _naming(self, namespace: str) -> Self:
        """The same structure, such that it and its parts carry `namespace`."""
        view = self._registry
        return self if not namespace or view.named else self._assemble([self], namespace)

    def _child_index(self, index: SupportsIndex) -> int:
        by_int = not hasattr(index, "__index__") and hasattr(index, "__int__") and not isinstance(index, float)
        if not -self.num_children <= (number := int(index) if by_int else as_index(index)) < self.num_children:
            raise IndexError(f"the treespec has {self.num_children} children, so {number} is out of range")
        return number % self.num_children

    def _is_comparable(self, other: "PyTreeSpec") -> bool:
        if self.none_is_leaf != other.none_is_leaf:
            return False
        return self._registry.namespace == other._registry.namespace or len(_namespaces([self, other])) < 2

    def _fold(
        self, leaves: Iterable[Any], f_leaf: Callable[[Any], Any] | None, on_node: Callable[[Node, list[Any]], Any]
    ) -> Any:
        given = list(islice(leaves, self.num_leaves + 1))
        if len(given) != self.num_leaves:
            raise ValueError(
                f"Too {'few' if len(given) < self.num_leaves else 'many'} leaves for a treespec of {self.num_leaves}"
            )
        take = iter(given).__next__
        return fold(self._records(), take if f_leaf is None else lambda: f_leaf(take()), on_node)


def _children_first(parts: list[Node]) -> list[int]:
    """The positions of a treespec's nodes, each after its children."""
    order: list[int] = []
    unfinished: list[list[int]] = []  # a position, and how many children it still waits for
    for position, node in enumerate(parts):
        unfinished.append([position, node.arity])
        while unfinished and not unfinished[-1][1]:
            order.append(unfinished.pop()[0])
            if unfinished:
                unfinished[-1][1] -= 1
    return order


def _namespaces(treespecs: Iterable[PyTreeSpec]) -> set[str]:
    return {treespec.namespace for treespec in treespecs} - {""}


def check_treespec(value: object) -> PyTreeSpec:
    if not isinstance(value, PyTreeSpec):
        raise TypeError(f"expected a PyTreeSpec, got {show(value)}; use tree_structure(tree)")
    return value


def shared_namespace(treespecs: list[PyTreeSpec]) -> str:
    """The namespace of a structure that is made of these, which must agree in their options."""
    if len({check_treespec(treespec).none_is_leaf for treespec in treespecs}) > 1:
        raise ValueError("the treespecs differ in none_is_leaf; make them all with the same value")
    if len(found := _namespaces(treespecs)) > 1:
        raise ValueError(f"the treespecs are of the namespaces {show(sorted(found))}; make them all in the same one")
    return min(found, default="")
