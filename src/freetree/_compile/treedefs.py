"""A treedef inside compiled code, where a real one cannot be made: its aux data may be values that are being traced.

It is a namedtuple, because the compiler remakes one of those by its class's `_make` wherever it leaves the graph, in a
result or at a break. So code outside only ever sees a real treedef.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from types import FunctionType
from typing import Any

from freetree import _native
from freetree._base.tracing import at_trace_time
from freetree._compile import walker
from freetree._compile.facts import give_up
from freetree._core.records import DICT_KINDS, LEAF_RECORD, Record, node_class
from freetree._core.registry import Registry


def records_of(treedef: Any) -> Sequence[Record]:
    return treedef.records if isinstance(treedef, TracedTreeDef) else treedef._traced_records


def unflatten(treedef: Any, leaves: Iterable[Any]) -> Any:
    return walker.build(records_of(treedef), leaves)


def flatten_up_to(treedef: Any, tree: Any) -> list[Any]:
    return walker.match(treedef._registry, records_of(treedef), tree)


def some_records(treedef: Any, most: int | None = None) -> list[Record]:
    return list(records_of(treedef)[:most])


def leaf_paths(treedef: Any, *some: Any, bare: bool = False, **options: Any) -> tuple[tuple[Any, ...], ...]:
    if some or options:
        give_up("a leaf's function raised, or the paths of some leaves were asked for")
    paths = []
    pending: list[tuple[Any, ...]] = [()]
    for record in records_of(treedef):
        path = pending.pop()
        if record.kind == _native.LEAF:
            paths.append(path)
        else:
            pending.extend([(*path, key) for key in reversed(_bare_keys(record) if bare else walker.keys_of(record))])
    return tuple(paths)


def _bare_keys(record: Record) -> Sequence[Any]:
    kind, arity, detail, aux = record
    if kind in DICT_KINDS or kind == _native.DATACLASS:
        return list(detail.keys if kind in DICT_KINDS else detail.fields)
    return list((aux[1] if kind == _native.CUSTOM and detail.entries else None) or range(arity))


def children(treedef: Any) -> list[Any]:
    found: list[Any] = []
    missing = 0
    for record in records_of(treedef)[1:]:
        if not missing:
            found.append([])
            missing = 1
        found[-1].append(record)
        missing += record.arity - 1
    return [traced(treedef._registry, records) for records in found]


def same_records(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    return len(ours) == len(theirs) and all(_same_record(a, b) for a, b in zip(ours, theirs, strict=True))


def _same_record(a: Record, b: Record) -> bool:
    if a.kind != b.kind or a.arity != b.arity:
        return False
    if a.kind in DICT_KINDS:
        return a.detail.keys == b.detail.keys and walker.same_aux(a, b)
    if a.detail is not None:
        forms = [(rule.fields, rule.static_fields, rule.entries) for rule in (a.detail, b.detail)]
        if node_class(a) is not node_class(b) or forms[0] != forms[1]:
            return False
    return walker.same_aux(a, b)


@at_trace_time
def _is_comparable(ours: Registry, theirs: Registry) -> bool:
    """Whether equal records make equal treedefs. A dialect may also go by the registries' options."""
    return bool(_native.assemble(ours, [LEAF_RECORD]) == _native.assemble(theirs, [LEAF_RECORD]))


class TracedTreeDef(walker.Traced):
    """It has the members that the C gives a treedef. `traced_class` adds the rest."""

    __slots__ = ()

    @classmethod
    def _make(cls, parts: Iterable[Any]) -> Any:  # type: ignore[override]
        return _native.assemble(*parts)

    unflatten, flatten_up_to, _records, _paths, children = unflatten, flatten_up_to, some_records, leaf_paths, children

    @property
    def _registry(self) -> Registry:
        return self.registry

    @property
    def num_nodes(self) -> int:
        return len(self.records)

    @property
    def num_leaves(self) -> int:
        return len([record for record in self.records if record.kind == _native.LEAF])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TracedTreeDef | _native.TreeDefCore):
            return False
        return _is_comparable(self.registry, other._registry) and same_records(self.records, records_of(other))

    def __ne__(self, other: object) -> bool:
        return not self.__eq__(other)

    def __bool__(self) -> bool:
        return True

    def _refuse(self, *_: object) -> Any:
        give_up("this use of a treedef cannot be traced")

    __hash__ = __len__ = __iter__ = __getitem__ = __contains__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse  # no tuple


def traced_class(registry: Registry) -> type[TracedTreeDef]:
    cls: Any = type(_native.assemble(registry, [LEAF_RECORD]))
    return _borrowing_from(cls)


@cache
def _borrowing_from(cls: Any) -> type[TracedTreeDef]:
    """With the methods and properties that a class of treedefs defines in Python."""
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        members |= {name: value for name, value in vars(base).items() if type(value) in (FunctionType, property)}
    for name in "__eq__", "__ne__", "__hash__", "__setattr__", "__reduce__", "__getstate__", "__copy__", "__deepcopy__":
        members.pop(name, None)
    if "__len__" in members:
        members["__bool__"] = lambda self: self.num_leaves > 0
    return type(cls.__name__, (TracedTreeDef,), {**members, "__slots__": ()})


def traced(registry: Any, records: list[Record]) -> Any:
    return registry._traced_class(registry, records)
