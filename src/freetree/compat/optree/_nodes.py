"""One node of a treespec, described in optree's terms."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from freetree._dialect import (
    CLASS_KINDS,
    DICT_KINDS,
    Node,
    NodeKind,
    bare_aux,
    entries_of,
    node_class,
    punctuate,
    registrations,
    show_class,
)
from freetree.compat.optree._kinds import UNNAMED_FIELD, PyTreeKind, structseq_fields
from freetree.compat.optree.accessors import (
    AutoEntry,
    MappingEntry,
    NamedTupleEntry,
    PyTreeAccessor,
    PyTreeEntry,
    SequenceEntry,
    StructSequenceEntry,
)

_KINDS: dict[int, PyTreeKind] = {
    NodeKind.LEAF: PyTreeKind.LEAF,
    NodeKind.NONE: PyTreeKind.NONE,
    NodeKind.TUPLE: PyTreeKind.TUPLE,
    NodeKind.LIST: PyTreeKind.LIST,
    NodeKind.DEQUE: PyTreeKind.DEQUE,
    NodeKind.DICT: PyTreeKind.DICT,
    NodeKind.ORDERED_DICT: PyTreeKind.ORDEREDDICT,
    NodeKind.DEFAULT_DICT: PyTreeKind.DEFAULTDICT,
    NodeKind.FROZEN_DICT: PyTreeKind.FROZENDICT,
    NodeKind.NAMEDTUPLE: PyTreeKind.NAMEDTUPLE,
}
TUPLES_WITH_FIELDS = PyTreeKind.NAMEDTUPLE, PyTreeKind.STRUCTSEQUENCE  # nodes that nobody registered
ENTRY_CLASSES: dict[PyTreeKind, type[PyTreeEntry]] = {
    PyTreeKind.NONE: PyTreeEntry,
    PyTreeKind.TUPLE: SequenceEntry,
    PyTreeKind.LIST: SequenceEntry,
    PyTreeKind.DEQUE: SequenceEntry,
    PyTreeKind.DICT: MappingEntry,
    PyTreeKind.ORDEREDDICT: MappingEntry,
    PyTreeKind.DEFAULTDICT: MappingEntry,
    PyTreeKind.FROZENDICT: MappingEntry,
    PyTreeKind.NAMEDTUPLE: NamedTupleEntry,
    PyTreeKind.STRUCTSEQUENCE: StructSequenceEntry,
    PyTreeKind.CUSTOM: AutoEntry,
}


def registry_entry(node: Node) -> Any:
    """What `register_pytree_node` recorded for the node's class, or None if it is a node by another rule."""
    return registrations.owner_of(node.detail) if node.kind in CLASS_KINDS else None


def home(node: Node) -> str:
    """The namespace that the node's class was registered in."""
    entry = registry_entry(node)
    return "" if entry is None else str(entry.namespace)


def flatten_structseq(items: tuple[Any, ...]) -> tuple[tuple[Any, ...], None]:
    """This function tells the node of a struct sequence from that of one which was registered."""
    return items, None


def kind(node: Node) -> PyTreeKind:
    if node.kind in _KINDS:
        return _KINDS[node.kind]
    return PyTreeKind.STRUCTSEQUENCE if node.detail.flatten is flatten_structseq else PyTreeKind.CUSTOM


def metadata(node: Node) -> Any:
    if node.kind in DICT_KINDS:
        keys = list(node.detail.keys)
        return (node.aux, keys) if node.kind == NodeKind.DEFAULT_DICT else keys
    if node.kind == NodeKind.DATACLASS:
        return tuple(zip(node.detail.static_fields, node.aux, strict=True))
    return node_class(node) if kind(node) in TUPLES_WITH_FIELDS else bare_aux(node, node.aux)


def with_metadata(node: Node, metadata: Any, entries: tuple[Any, ...] | None = None) -> Node:
    """The inverse of `metadata`, for the node of a class that was registered."""
    if node.kind == NodeKind.DATACLASS:
        if (names := tuple(name for name, _ in metadata)) != node.detail.static_fields:
            raise ValueError(
                f"{show_class(node_class(node))} has the metadata fields {node.detail.static_fields}, not {names}"
            )
        return node._replace(aux=tuple(value for _, value in metadata))
    return node._replace(aux=(metadata, entries) if node.detail.entries else metadata)


def entries(node: Node) -> Sequence[Any]:
    """The bare key of each child."""
    if node.kind in DICT_KINDS:
        return tuple(node.detail.keys)
    if node.kind == NodeKind.DATACLASS:
        return tuple(node.detail.fields)
    return entries_of(node) or range(node.arity)


def entry_class(node: Node) -> type[PyTreeEntry]:
    entry = registry_entry(node)
    return ENTRY_CLASSES[kind(node)] if entry is None else entry.path_entry_type


def routes(nodes: Iterable[Node]) -> Iterator[tuple[Node, list[PyTreeEntry]]]:
    """Each of a treespec's nodes with the steps that lead to it, in a list that is reused."""
    route: list[PyTreeEntry] = []
    pending: list[tuple[int, PyTreeEntry]] = []  # the depth of each child to come, and the step to it
    for node in nodes:
        if pending:
            depth, step = pending.pop()
            route[depth:] = [step]
        yield node, route
        if node.arity:
            make, cls, its_kind = entry_class(node), node_class(node), kind(node)
            pending += [(len(route), make(key, cls, its_kind)) for key in reversed(entries(node))]


def code_at(nodes: Iterable[Node], positions: Container[int]) -> list[str]:
    """The code that leads from the root to each of some positions, for messages."""
    found = enumerate(routes(nodes))
    return [PyTreeAccessor(route).codify("") for position, (_, route) in found if position in positions]


def punctuation(node: Node) -> tuple[str, Sequence[str], str]:
    """The text before, between and after a node's children."""
    cls = node_class(node)
    match kind(node):
        case PyTreeKind.CUSTOM:
            return f"CustomTreeNode({cls.__name__}[{metadata(node)!r}], [", (), "])"
        case PyTreeKind.STRUCTSEQUENCE:
            names = enumerate(structseq_fields(cls))
            labels = [f"<unnamed@{index}>=" if name == UNNAMED_FIELD else f"{name}=" for index, name in names]
            module = "" if cls.__module__ in ("builtins", "__main__") else f"{cls.__module__}."
            return f"{module}{cls.__qualname__}(", labels, ")"
        case PyTreeKind.DEQUE if not node.arity:
            return "deque(", (), ")" if node.aux is None else f"maxlen={node.aux})"
        case PyTreeKind.ORDEREDDICT | PyTreeKind.FROZENDICT if not node.arity:
            return f"{cls.__name__}(", (), ")"
    return punctuate(node)
