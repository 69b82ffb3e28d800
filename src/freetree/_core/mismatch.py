"""Locates and explains structures that differ. The C code only detects that they do; dialects only reword."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from freetree import _native
from freetree._base.errors import StructureError, is_ordinary, show, show_apart, show_class, show_path
from freetree._core.paths import KeyPath
from freetree._core.records import DICT_KINDS, LEAF_RECORD, Record, child_positions, node_class
from freetree._mappings import Shape

_ORDINALS = ("first", "second", "third", "fourth", "fifth")


class Leaf:
    """Stands for the class of a leaf, which a treedef does not know."""


class Mismatch(NamedTuple):
    """A place where a tree does not fit a treedef."""

    position: int  # among the treedef's records
    node: Record  # what the treedef has there
    kind: str  # this and `got` are a StructureError's
    got: Any
    subtree: Any  # what the tree has there; None if two treedefs were compared


class _Misfit(Exception):
    """The `kind` and `got` of a mismatch, or no kind and what comparing aux data raised."""


class _Probe(_native.TreeDefCore):
    """A treedef of one node, for which the matcher raises what it found, unworded."""

    __slots__ = ()

    def _explain_mismatch(self, position: int, kind: str, got: Any, *_: object) -> Exception:
        return _Misfit(kind, got)

    def _explain_uncomparable(self, position: int, cause: BaseException) -> Exception:
        return _Misfit(None, cause)


def mismatches(treedef: Any, tree: Any, *, last_first: bool = False) -> Iterator[Mismatch]:
    """Every place where `flatten_up_to` would stop, parents before children, and none from beneath such a place."""
    own, records = treedef._registry, treedef._records()
    probes = _native.RegistryCore(None, (), own._dict_order, own._pair_dicts, _Probe, own._max_depth, own._max_nodes)
    children = child_positions(records)
    pending = [(0, tree)]
    while pending:
        position, subtree = pending.pop()
        node = records[position]
        if node.kind == _native.LEAF:
            continue
        try:
            items = _native.assemble(probes, [node, *[LEAF_RECORD] * node.arity]).flatten_up_to(subtree)
        except _Misfit as misfit:
            kind, got = misfit.args
        else:
            below = [*zip(children[position], items, strict=True)]
            pending += below if last_first else reversed(below)
            continue
        if kind is None:
            raise treedef._explain_uncomparable(position, got)
        yield Mismatch(position, node, kind, got, subtree)


def _same(a: object, b: object) -> bool:
    return a is b or bool(a == b)


def bare_aux(record: Record, aux: Any) -> Any:
    """The aux data of such a node, without the path entries that some store beside it."""
    return aux[0] if record.kind == _native.CUSTOM and record.detail.entries else aux


def _some(keys: Sequence[Any]) -> str:
    return ", ".join(map(show, keys[:3])) + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")


def _only_in(keys: Iterable[Any], others: Iterable[Any]) -> list[Any]:
    present = set(others)
    return [key for key in keys if key not in present]


def _types(expected: type, got: type, other: str) -> str:
    first, second = ("a leaf" if cls is Leaf else show_class(cls) for cls in (expected, got))
    if expected is got:
        return f"the first and {other} were flattened with different registrations of {first}"
    if first != second:
        return f"the first has {first}, {other} has {second}"
    return (
        f"the first and {other} have two different classes that share the name {first}; if the class was "
        "defined again, as by rerunning a notebook cell, make the older object again too"
    )


def describe_keys(expected: Sequence[Any], got: Sequence[Any], other: str) -> str:
    missing, extra = _only_in(expected, got), _only_in(got, expected)
    plural = "s" if len(missing or extra) > 1 else ""
    if len(missing) == len(extra) == 1:
        ours, theirs = show_apart(missing[0], extra[0])
        return f"the first has key {ours}, {other} has {theirs}"
    if missing and extra:
        return f"the first has key{plural} {_some(missing)}, {other} has {_some(extra)}"
    if missing:
        return f"the first has key{plural} {_some(missing)}, which {other} lacks"
    if extra:
        return f"{other} has key{plural} {_some(extra)}, which the first lacks"
    return f"the first and {other} have the same keys, but in another order"


def _aux(record: Record, expected: Any, got: Any, other: str) -> str:
    kind, detail = record.kind, record.detail
    label = {_native.DEQUE: "maxlen ", _native.DEFAULT_DICT: "default factory "}.get(kind, "aux data ")
    if kind == _native.DATACLASS:
        for name, mine, theirs in zip(detail.static_fields, expected, got, strict=True):
            if not _same(mine, theirs):
                label, expected, got = f"static field {show(name)} set to ", mine, theirs
                break
    first, second = show_apart(expected, got)
    return f"the first has {show_class(node_class(record))} with {label}{first}, {other} has {second}"


def structure_error(record: Record, path: KeyPath, tree_index: int, kind: str, got: Any) -> StructureError:
    """The error for a tree that has `got` where `record` was expected."""
    other = f"the {_ORDINALS[tree_index]}" if tree_index < len(_ORDINALS) else f"tree number {tree_index + 1}"
    expected: Any
    if kind == "type":
        expected = Leaf if record.kind == _native.LEAF else node_class(record)
        detail = _types(expected, got, other)
    elif kind == "length":
        expected = record.arity
        detail = f"the first has {show_class(node_class(record))} of length {expected}, {other} of length {got}"
    elif kind == "keys":
        expected = record.detail.keys
        detail = describe_keys(expected, got, other)
    else:
        expected, got = bare_aux(record, record.aux), bare_aux(record, got)
        if isinstance(expected, Shape) and isinstance(got, Shape) and expected.keys != got.keys:
            kind, expected, got = "keys", expected.keys, got.keys
            detail = describe_keys(expected, got, other)
        else:
            detail = _aux(record, expected, got, other)
    message = f"the trees differ at {show_path(path)}: {detail}"
    return StructureError(message, path=path, tree_index=tree_index, kind=kind, expected=expected, got=got)


def _form(registration: _native.Registration) -> tuple[Any, ...]:
    return registration.fields, registration.static_fields, registration.entries


def difference(a: Record, b: Record) -> tuple[str, Any] | None:
    """How node `b` differs from node `a`, as the `kind` and `got` of a StructureError."""
    first, second = (Leaf if record.kind == _native.LEAF else node_class(record) for record in (a, b))
    if first is not second or a.kind != b.kind:
        return "type", second
    if a.kind in DICT_KINDS:
        if a.detail.keys != b.detail.keys:
            return "keys", b.detail.keys
    elif a.detail is not b.detail and _form(a.detail) != _form(b.detail):
        return "type", second
    if a.arity != b.arity:
        return "length", b.arity
    if a.kind == _native.ORDERED_DICT or (a.kind == _native.CUSTOM and not a.detail.compare_aux):
        return None  # an OrderedDict's aux data is its attributes, which ride along
    return None if _same(bare_aux(a, a.aux), bare_aux(b, b.aux)) else ("aux", b.aux)


def line_up(a: Record, b: Record, pair_dicts: bool) -> tuple[Sequence[int], tuple[str, Any] | None]:
    """Which child of `b` a map pairs with each child of `a`, and the `difference` if that forbids pairing them."""
    if {a.kind, b.kind} <= DICT_KINDS and (pair_dicts or a.kind == b.kind != _native.ORDERED_DICT):
        places = {key: index for index, key in enumerate(b.detail.keys)}
        if places.keys() != set(a.detail.keys):
            return (), ("keys", b.detail.keys)
        return [places[key] for key in a.detail.keys], None
    found = difference(a, b)
    return range(a.arity), None if found and (found[0], a.kind) == ("aux", _native.DEQUE) else found


def uncomparable_error(record: Record, path: KeyPath, cause: BaseException) -> ValueError:
    """The error for aux data whose `==` does not give a truth value, as an array's does not."""
    what = "static fields" if record.kind == _native.DATACLASS else "aux data"
    error = ValueError(
        f"cannot compare the {what} of {show_class(node_class(record))} at {show_path(path)}: == raised "
        f"{show(cause)}; make an array a child (a data field), or store it as a tuple"
    )
    error.__cause__ = cause
    return error


def is_prefix(prefix: _native.TreeDefCore, full: _native.TreeDefCore) -> bool:
    """Whether `prefix.flatten_up_to` would accept a tree with the structure `full`."""
    ours, theirs = prefix._records(), full._records()
    our_children, their_children = child_positions(ours), child_positions(theirs)
    pairs = [(0, 0)]
    while pairs:
        i, j = pairs.pop()
        a, b = ours[i], theirs[j]
        if a.kind == _native.LEAF:
            continue
        try:
            order, differs = line_up(a, b, prefix._registry._pair_dicts)
        except (TypeError, ValueError, RuntimeError) as cause:
            if not is_ordinary(cause):
                raise
            raise uncomparable_error(a, prefix._paths((i,), of_nodes=True)[0], cause) from cause
        if differs:
            return False
        pairs += zip(our_children[i], map(their_children[j].__getitem__, order), strict=True)
    return True
