"""The pickled form of a treedef.

It is a call `freetree._treedef_pickle.load(version, registry name, nodes)`, so that name is part of the format.
In version 1, `nodes` is a tuple, parents first, of None for a leaf and `(kind name, arity, detail, aux)`
for a container. `detail` is `(keys, leaf order)` for a dict, `(class, fields, static fields)` for a class, and
otherwise None.
"""

from types import MappingProxyType
from typing import Any

from freetree import _native
from freetree._base.errors import show, show_class
from freetree._base.shutdown import allow_imports
from freetree._core.records import CLASS_KINDS, DICT_KINDS, KIND_NAMES, KINDS_BY_NAME, LEAF_RECORD, Record
from freetree._names import find_registry

VERSION = 1


class _ProxyClass:
    """Unpickles as MappingProxyType, which is not where its own name says."""

    def __reduce__(self) -> tuple[Any, ...]:
        allow_imports()
        from pkgutil import resolve_name

        return resolve_name, ("types:MappingProxyType",)


def _save_detail(kind: int, detail: Any) -> tuple[Any, ...]:
    if kind in DICT_KINDS:
        return detail.built_keys, detail.order
    return _ProxyClass() if detail.cls is MappingProxyType else detail.cls, detail.fields, detail.static_fields


def dump(treedef: _native.TreeDefCore) -> tuple[int, str, tuple[Any, ...]]:
    """The arguments for `load`."""
    saved: dict[Any, Any] = {None: None}  # one object per detail, which pickle then writes once
    nodes: list[Any] = []
    for kind, arity, detail, aux in treedef._records():
        if detail not in saved:
            saved[detail] = _save_detail(kind, detail)
        nodes.append(None if kind == _native.LEAF else (KIND_NAMES[kind], arity, saved[detail], aux))
    return VERSION, treedef._registry._name_for_pickle(), tuple(nodes)


def _is_tuple(value: object, length: int) -> bool:
    return type(value) is tuple and len(value) == length


def _load_detail(registry: Any, kind: int, saved: Any) -> Any:
    if kind in CLASS_KINDS and _is_tuple(saved, 3) and isinstance(saved[0], type):
        registration = registry._registration_of(saved[0])
        name = show_class(saved[0])
        if registration is None:
            raise ValueError(f"{name} is not a node in {registry!r}; register it, then load again")
        if (registration.fields, registration.static_fields) != saved[1:]:
            raise ValueError(
                f"{name} was saved with data and static fields {show(saved[1:])}, but now has "
                f"{show((registration.fields, registration.static_fields))}"
            )
        return registration
    registry._require_builtin(kind)
    if kind in DICT_KINDS and _is_tuple(saved, 2) and type(saved[0]) is tuple:
        key_order = registry._key_order(kind, saved[0])
        if key_order.order != saved[1]:
            raise ValueError(f"the keys {show(saved[0])} do not have the order that they were saved with")
        return key_order
    if saved is not None:
        raise ValueError(f"a {KIND_NAMES[kind]} node is damaged")
    return None


def load(*state: Any) -> Any:
    """Check a pickled state, and bind it to the current registrations."""
    if not state or type(state[0]) is not int or state[0] != VERSION:
        raise ValueError(
            f"cannot load the treedef: its format version is {show(state[0] if state else None)}, and this "
            f"freetree reads {VERSION}; if it is newer, upgrade freetree"
        )
    try:
        if len(state) != 3 or type(state[1]) is not str or type(state[2]) is not tuple:
            raise ValueError("the pickle is damaged")
        _, registry_name, nodes = state
        registry = find_registry(registry_name)
        details: dict[tuple[int, int], Any] = {}
        records: list[Record] = []
        for node in nodes:
            if node is None:
                records.append(LEAF_RECORD)
                continue
            if not _is_tuple(node, 4) or node[0] not in KINDS_BY_NAME or type(node[1]) is not int:
                raise ValueError(f"node {len(records)} is damaged")
            kind_name, arity, saved, aux = node
            kind = KINDS_BY_NAME[kind_name]
            if (kind, id(saved)) not in details:
                details[kind, id(saved)] = _load_detail(registry, kind, saved)
            records.append(Record(kind, arity, details[kind, id(saved)], aux))
        return _native.assemble(registry, records)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot load the treedef: {error}") from error


load.__module__ = "freetree._treedef_pickle"
