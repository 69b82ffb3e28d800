"""Every difference between two trees."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from freetree import _native
from freetree._base.arrays import count_elements, dtype_name, has_elements, is_array, unequal_elements
from freetree._base.errors import show, show_apart, show_class, show_path
from freetree._core.mismatch import uncomparable_error
from freetree._core.paths import KeyPath, key_value
from freetree._core.records import DICT_KINDS, Record
from freetree._core.registry import Registry
from freetree._core.trees import IsLeaf
from freetree._hole import HOLE
from freetree._mappings import Shape
from freetree._toolkit.outline import Outline, Trail, path_of
from freetree._toolkit.text import describe, inert

Kind: TypeAlias = Literal["removed", "added", "type", "order", "aux", "shape", "dtype", "value"]
_ABSENT = -1
_SEQUENCE_KINDS = frozenset({_native.TUPLE, _native.LIST, _native.DEQUE})


class Difference(NamedTuple):
    """One way in which two trees differ at `path`. `a` and `b` are what each has there, or HOLE if nothing.

    For the kinds "order" and "aux" they are the container's keys and its static data.

    >>> print(tree_diff({"lr": 0.1}, {"lr": 0.2})[0])
    ['lr']: 0.1 != 0.2
    """

    path: KeyPath
    kind: Kind
    a: Any
    b: Any

    def __str__(self) -> str:
        return inert(f"{show_path(self.path)}: {_explain(self.kind, self.a, self.b)}")


class Differences(list[Difference]):
    """A list that prints a line for each difference."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "[]"


def _explain(kind: Kind, a: Any, b: Any) -> str:
    match kind:
        case "removed":
            return f"only in the first: {describe(a)}"
        case "added":
            return f"only in the second: {describe(b)}"
        case "type":
            first, second = show_class(type(a)), show_class(type(b))
            if type(a) is type(b):
                return f"a {first} that is taken apart in different ways"
            return f"type {first} != {second}" + (" (two classes share this name)" if first == second else "")
        case "shape":
            return f"shape {tuple(a.shape)} != {tuple(b.shape)}"
        case "dtype":
            return f"dtype {dtype_name(a)} != {dtype_name(b)}"
        case "value" if is_array(a) and a.shape and is_array(unequal := unequal_elements(a, b)):
            return f"{describe(a)} differs in {int(unequal.sum()):,} of {count_elements(a):,} elements"
    label = {"order": "key order ", "aux": "static data "}.get(kind, "")
    return label + " != ".join(show_apart(a, b))


def _compare_leaves(a: Any, b: Any) -> list[Kind]:
    if a is b:
        return []
    if not (is_array(a) and is_array(b)):
        if type(a) is not type(b):
            return ["type"]
        return [] if a == b or (a != a and b != b) else ["value"]
    kinds: list[Kind] = []
    if tuple(a.shape) != tuple(b.shape):
        kinds.append("shape")
    if dtype_name(a) != dtype_name(b):
        kinds.append("dtype")
    if kinds:
        return kinds
    if has_elements(a) != has_elements(b):
        return ["type"]
    unequal = unequal_elements(a, b)
    return ["value"] if (unequal.any() if is_array(unequal) else unequal) else []


def _same_rules(a: Record, b: Record) -> bool:
    """Whether two objects of one class were taken apart alike."""
    if a.kind != b.kind or a.kind in DICT_KINDS or a.detail is b.detail:
        return a.kind == b.kind
    return (a.detail.fields, a.detail.static_fields) == (b.detail.fields, b.detail.static_fields)


def _unequal_aux(a: Record, b: Record) -> tuple[Any, Any] | None:
    """The static data of two like containers, if it differs; for a dataclass, just the fields that do."""
    kind, _, detail, aux = a
    if kind == _native.DATACLASS:
        fields = [(name, x, y) for name, x, y in zip(detail.static_fields, aux, b.aux, strict=True) if [x] != [y]]
        return ({name: x for name, x, _ in fields}, {name: y for name, _, y in fields}) if fields else None
    if isinstance(aux, Shape) and isinstance(b.aux, Shape):  # a mapping's keys are compared with its children
        return (aux.attributes, b.aux.attributes) if aux.attributes != b.aux.attributes else None
    return (aux, b.aux) if (kind != _native.CUSTOM or detail.compare_aux) and [aux] != [b.aux] else None


def _pair(ours: list[Any], theirs: list[Any]) -> list[tuple[int, int]]:
    """Line up two containers' children by key, as pairs of indices, one of which may be _ABSENT."""
    if ours == theirs:
        return [(index, index) for index in range(len(ours))]
    try:
        places = _places(theirs)
        pairs = [(index, places.pop(key, _ABSENT)) for key, index in _places(ours).items()]
    except TypeError:  # a custom node's own keys need not hash
        return _pair(list(map(str, ours)), list(map(str, theirs)))
    return pairs + [(_ABSENT, index) for index in places.values()]


def _places(keys: list[Any]) -> dict[tuple[Any, int], int]:
    """The index of each key's first, second, ... occurrence, since a custom node's own keys may repeat."""
    seen: dict[Any, int] = {}
    places = {}
    for index, key in enumerate(keys):
        seen[key] = seen.get(key, 0) + 1
        places[key, seen[key]] = index
    return places


def _compare(first: Outline, i: int, second: Outline, j: int, trail: Trail) -> list[tuple[Kind, Any, Any]]:
    """How two places differ, leaving their children aside."""
    a, b, ours, theirs = first.objects[i], second.objects[j], first.records[i], second.records[j]
    try:
        if first.is_leaf(i) and second.is_leaf(j):
            return [(kind, a, b) for kind in _compare_leaves(a, b)]
        if type(a) is not type(b) or not _same_rules(ours, theirs):
            return [("type", a, b)]
        aux = _unequal_aux(ours, theirs)
        return [("aux", *aux)] if aux else []
    except (AttributeError, TypeError, ValueError, RuntimeError) as cause:
        if not first.is_leaf(i):
            raise uncomparable_error(ours, path_of(trail), cause) from cause
        raise ValueError(
            f"cannot compare the {show_class(type(a))} leaves at {show_path(path_of(trail))}: == raised "
            f"{show(cause)}; register the class as a node, or map such leaves to something comparable first"
        ) from cause


def _differences(first: Outline, second: Outline) -> Iterator[tuple[Trail, Kind, Any, Any]]:
    pending: list[tuple[Trail, int, int]] = [(None, 0, 0)]
    while pending:
        trail, i, j = pending.pop()
        if i == _ABSENT:
            yield trail, "added", HOLE, second.objects[j]
            continue
        if j == _ABSENT:
            yield trail, "removed", first.objects[i], HOLE
            continue
        found = _compare(first, i, second, j, trail)
        for difference in found:
            yield trail, *difference
        if first.is_leaf(i):
            continue
        alike = not found or found[0][0] != "type"
        kinds = {first.records[i].kind, second.records[j].kind}
        if not (alike or kinds <= DICT_KINDS or kinds <= _SEQUENCE_KINDS):
            continue

        our_keys, their_keys = first.keys(i), second.keys(j)
        pairs = _pair(our_keys, their_keys)
        shared = [y for x, y in pairs if _ABSENT not in (x, y)]
        if alike and shared != sorted(shared):
            yield trail, "order", tuple(map(key_value, our_keys)), tuple(map(key_value, their_keys))
        ours, theirs = [*first.children[i], _ABSENT], [*second.children[j], _ABSENT]  # index -1 stays absent
        for x, y in reversed(pairs):
            pending.append(((trail, their_keys[y] if x == _ABSENT else our_keys[x]), ours[x], theirs[y]))


def tree_diff(a: Any, b: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None) -> list[Difference]:
    """List every difference in structure or value between two trees; the list prints a line for each.

    Arrays are compared by shape, dtype and elements, and other leaves by class and `==`. NaN equals NaN.

    >>> tree_diff({"lr": 0.1, "sizes": [1, 2]}, {"lr": 0.2, "sizes": [1], "seed": 7})
    ['lr']: 0.1 != 0.2
    ['sizes'][1]: only in the first: 2
    ['seed']: only in the second: 7
    """
    found = _differences(Outline(a, is_leaf, registry), Outline(b, is_leaf, registry))
    return Differences(Difference(path_of(trail), kind, x, y) for trail, kind, x, y in found)
