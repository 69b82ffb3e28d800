"""PyTreeDef: a TreeDef with JAX's repr, messages and stored forms."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from freetree import Registry, StructureError, TreeDef
from freetree._dialect import (
    CLASS_KINDS,
    LEAF,
    Node,
    NodeKind,
    assemble,
    mismatches,
    node_class,
    node_data,
    punctuate,
    render,
    show,
    walks,
)
from freetree.compat.jax import _pickle, _proto
from freetree.compat.jax._mismatch import flatten_up_to_message
from freetree.compat.jax._nodes import node_of


def _punctuate(node: Node) -> tuple[str, Sequence[str], str]:
    if node.kind not in CLASS_KINDS and node.kind != NodeKind.ORDERED_DICT:
        return punctuate(node)
    name = node_class(node).__name__
    label = f"namedtuple[{name}]" if node.kind == NodeKind.NAMEDTUPLE else f"{name}[{node_data(node)!s}]"
    return f"CustomNode({label}, [", (), "])"


class PyTreeDef(TreeDef):
    """The structure of a tree without its leaves: immutable, hashable and safe to share between threads.

    >>> from collections import OrderedDict
    >>> from freetree.compat.jax import tree
    >>> tree.structure({"w": OrderedDict(x=1), "b": None})
    PyTreeDef({'b': None, 'w': CustomNode(OrderedDict[('x',)], [*])})
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"PyTreeDef({render(self._records(), _punctuate)})"

    def __getstate__(self) -> tuple[Registry, list[_pickle.Saved]]:
        return self._registry, _pickle.save(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickle.load, (_pickle.VERSION, *self.__getstate__())

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """List what `tree` has at each of this treedef's leaves.

        >>> from freetree.compat.jax import tree
        >>> tree.structure([0, 0]).flatten_up_to([(1, 2), 3])
        [(1, 2), 3]
        >>> tree.structure([0, 0]).flatten_up_to([1])
        Traceback (most recent call last):
        ValueError: List arity mismatch: 1 != 2; list: [1].
        """
        try:
            return walks.flatten_up_to(self, tree)
        except StructureError:
            for found in mismatches(self, tree, last_first=True):
                raise ValueError(flatten_up_to_message(self._registry, found)) from None
            raise

    def from_iterable_tree(self, xs: Any, /) -> Any:
        """Build this tree from nested iterables, one in the place of each node.

        >>> from freetree.compat.jax import tree
        >>> tree.structure({"a": (0, 0), "b": 0}).from_iterable_tree([[1, 2], 3])
        {'a': (1, 2), 'b': 3}
        """
        leaves, pending = [], [xs]
        for node in self._records():
            item = pending.pop()
            if node.kind == NodeKind.LEAF:
                leaves.append(item)
                continue
            children = list(islice(item, node.arity + 1))
            if len(children) != node.arity:
                raise ValueError(f"Arity mismatch between trees: expected {node.arity} children, got {show(item)}")
            pending += reversed(children)
        return self.unflatten(leaves)

    @staticmethod
    def from_node_data_and_children(
        registry: Registry, node_data: tuple[type, Any] | None, children: Iterable["PyTreeDef"]
    ) -> "PyTreeDef":
        """Put together what `node_data()` and `children()` take apart.

        >>> from freetree.compat.jax import registry, tree
        >>> PyTreeDef.from_node_data_and_children(registry, (dict, ["w"]), [tree.structure([0])])
        PyTreeDef({'w': [*]})
        """
        check_registry(registry)
        subtrees = check_treedefs(children)
        root = LEAF
        if node_data is not None:
            cls, data = node_data
            root = node_of(registry, cls, len(subtrees), data)
        return assemble(registry, [root, *subtrees])  # type: ignore[no-any-return]

    def serialize_using_proto(self) -> bytes:
        """JAX's protobuf form, which holds only lists, tuples, None and dicts with string keys.

        >>> from freetree.compat.jax import tree
        >>> tree.structure([0]).serialize_using_proto().hex()
        '0a0210010a0408011002'
        """
        return _proto.serialize(self)

    @staticmethod
    def deserialize_using_proto(registry: Registry, data: bytes) -> "PyTreeDef":
        """Read what `serialize_using_proto` wrote, here or in JAX. Safe on untrusted input.

        >>> from freetree.compat.jax import registry
        >>> PyTreeDef.deserialize_using_proto(registry, bytes.fromhex("0a0210010a0408011002"))
        PyTreeDef([*])
        """
        check_registry(registry)
        treedef: PyTreeDef = _proto.deserialize(registry, data)
        return treedef


def check_registry(registry: object) -> None:
    """PyTreeRegistry is defined above this module, so it is known here by the treedefs that it makes."""
    if not (isinstance(registry, Registry) and isinstance(assemble(registry, [LEAF]), PyTreeDef)):
        raise TypeError(f"expected a PyTreeRegistry, such as tree_util.default_registry, got {show(registry)}")


def check_treedefs(items: Iterable[PyTreeDef]) -> list[PyTreeDef]:
    treedefs = list(items)
    for item in treedefs:
        if not isinstance(item, PyTreeDef):
            raise TypeError(f"expected a PyTreeDef of this dialect, got {show(item)}; use tree_structure(tree)")
    return treedefs
