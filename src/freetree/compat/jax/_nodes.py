"""Makes records from the forms in which JAX describes nodes, and treedefs from nodes listed children first."""

from collections.abc import Iterable
from typing import Any

from freetree import _native
from freetree._base.errors import show, show_class
from freetree._core.records import BUILTIN_CLASSES, DICT_KINDS, Record
from freetree._core.registry import Registry

_BUILTIN_KINDS = {cls: kind for kind, cls in BUILTIN_CLASSES.items()}


class JaxRuntimeError(RuntimeError, ValueError):
    """Damage to a treedef that JAX, in some or all versions, reports as a RuntimeError."""


def dict_record(kind: int, arity: int, keys: Iterable[Any]) -> Record:
    """The keys are in leaf order, and are not sorted again."""
    keys = tuple(keys)
    if len(set(keys)) != len(keys):
        raise ValueError(f"a dict's keys must differ, got {show(keys)}")
    return Record(kind, arity, _native.KeyOrder(keys), None)


def record_of(registry: Registry, cls: type, arity: int, data: Any) -> Record:
    """The inverse of `node_data`."""
    if not isinstance(cls, type) or not registry.is_node(cls):
        name = show_class(cls) if isinstance(cls, type) else show(cls)
        raise JaxRuntimeError(f"Could not find type: {name} is not a node in {registry!r}; register it first")
    detail = registry._registration_of(cls)
    if detail is not None:
        return Record(detail.kind, arity, detail, None if detail.kind == _native.NAMEDTUPLE else data)
    kind = _BUILTIN_KINDS[cls]
    return dict_record(kind, arity, data) if kind in DICT_KINDS else Record(kind, arity)


def from_post_order(registry: Registry, records: Iterable[Record]) -> Any:
    """The treedef of records that list each node after its children."""
    finished: list[tuple[Record, list[Any]]] = []
    for index, record in enumerate(records):
        start = len(finished) - record.arity
        if not 0 <= start <= len(finished):
            raise ValueError(f"node {index} has arity {record.arity}, but {len(finished)} subtrees come before it")
        finished[start:] = [(record, finished[start:])]
    if len(finished) != 1:
        raise ValueError(f"the nodes form {len(finished)} trees, not one")
    ordered = []
    while finished:
        record, children = finished.pop()
        ordered.append(record)
        finished += reversed(children)
    return _native.assemble(registry, ordered)
