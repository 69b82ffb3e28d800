"""Every difference between two trees."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

from freetree import _native
from freetree._arrays.elements import Tolerance
from freetree._arrays.equality import compare_leaves, unequal_entries
from freetree._arrays.glance import suspects
from freetree._base.errors import is_ordinary, show, show_class, show_path
from freetree._base.text import inert
from freetree._core.mismatch import uncomparable_error
from freetree._core.paths import KeyPath, key_value
from freetree._core.records import DICT_KINDS, Record
from freetree._core.registry import Registry
from freetree._core.rules.model_state import ModelState
from freetree._core.trees import IsLeaf
from freetree._hole import HOLE
from freetree._mappings import Shape
from freetree._toolkit.difference import DifferenceKind, explain
from freetree._toolkit.outline import Outline, Trail, path_of

_ABSENT = -1
_SEQUENCE_KINDS = frozenset({_native.TUPLE, _native.LIST, _native.DEQUE})


class Difference(NamedTuple):
    """One way in which two trees differ at `path`. `a` and `b` are what each has there, or HOLE if nothing.

    For the kinds "order" and "aux" they are the container's keys and its static data.

    >>> print(tree_diff({"lr": 0.1}, {"lr": 0.2})[0])
    ['lr']: 0.1 != 0.2
    """

    path: KeyPath
    kind: DifferenceKind
    a: Any
    b: Any

    def __str__(self) -> str:
        return inert(f"{show_path(self.path)}: {explain(self.kind, self.a, self.b, None)}")


class _Beyond(Difference):
    """A difference that was found with a tolerance, and so prints only what exceeds that."""

    tolerance: Tolerance | None = None

    def __str__(self) -> str:
        return inert(f"{show_path(self.path)}: {explain(self.kind, self.a, self.b, self.tolerance)}")

    def __repr__(self) -> str:
        return repr(Difference(*self))


def _difference(path: KeyPath, kind: DifferenceKind, a: Any, b: Any, tolerance: Tolerance | None) -> Difference:
    if tolerance is None or kind != "value":
        return Difference(path, kind, a, b)
    difference = _Beyond(path, kind, a, b)
    difference.tolerance = tolerance
    return difference


class Differences(list[Difference]):
    """A list that prints a line for each difference."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "[]"


def _same_rules(a: Record, b: Record) -> bool:
    """Whether two objects of one class were taken apart alike."""
    if a.kind != b.kind or a.kind in DICT_KINDS or a.detail is b.detail:
        return a.kind == b.kind
    return (a.detail.fields, a.detail.static_fields) == (b.detail.fields, b.detail.static_fields)


def _beside_fields(aux: object) -> dict[str, Any]:
    """A model's private and other attributes, which two equal treedefs may differ in."""
    return dict((*aux.hidden, *(aux.private or ()))) if isinstance(aux, ModelState) else {}


def _unequal_aux(a: Record, b: Record) -> tuple[Any, Any] | None:
    """The static data of two like containers, if it differs; for a class, just the attributes that do."""
    kind, _, detail, aux = a
    if kind == _native.ORDERED_DICT:  # its attributes are carried along, but are no part of its structure
        return None
    if kind == _native.DATACLASS:
        fields = [(name, x, y) for name, x, y in zip(detail.static_fields, aux, b.aux, strict=True) if [x] != [y]]
        return ({name: x for name, x, _ in fields}, {name: y for name, _, y in fields}) if fields else None
    if isinstance(aux, Shape) and isinstance(b.aux, Shape):  # a mapping's keys are compared with its children
        return (aux.attributes, b.aux.attributes) if aux.attributes != b.aux.attributes else None
    if isinstance(aux, ModelState) and isinstance(b.aux, ModelState):  # and so are a model's names
        ours, theirs = _beside_fields(aux), _beside_fields(b.aux)
        names = unequal_entries(ours, theirs, None)
        x, y = ({name: side[name] for name in names if name in side} for side in (ours, theirs))
        return (x, y) if names else None
    return (aux, b.aux) if (kind != _native.CUSTOM or detail.compare_aux) and [aux] != [b.aux] else None


def _pair(ours: list[Any], theirs: list[Any]) -> list[tuple[int, int]]:
    """Line up two containers' children by key, as pairs of indices, one of which may be _ABSENT."""
    if ours == theirs:
        return [(index, index) for index in range(len(ours))]
    try:
        places = _places(theirs)
        pairs = [(index, places.pop(key, _ABSENT)) for key, index in _places(ours).items()]
    except TypeError as error:  # a custom node's own keys need not hash
        if not is_ordinary(error):
            raise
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


def _is_no_answer(error: Exception) -> bool:
    """Whether this is how `==` says that it cannot tell. Only torch says so with a RuntimeError."""
    if type(error) is RuntimeError:
        return "tensor" in str(error).lower()
    return is_ordinary(error) or isinstance(error, ArithmeticError | TypeError | ValueError)


def _uncomparable(leaf: Any, path: KeyPath, cause: Exception) -> ValueError:
    return ValueError(
        f"cannot compare the {show_class(type(leaf))} leaves at {show_path(path)}: == raised {show(cause)}; register "
        "the class as a node, or map such leaves to something comparable first"
    )


def _compare(
    first: Outline, i: int, second: Outline, j: int, trail: Trail, tolerance: Tolerance | None
) -> list[tuple[DifferenceKind, Any, Any]]:
    """How two places differ, leaving their children aside."""
    a, b, ours, theirs = first.objects[i], second.objects[j], first.records[i], second.records[j]
    try:
        if first.is_leaf(i) and second.is_leaf(j):
            return [(kind, a, b) for kind in compare_leaves(a, b, tolerance)]
        if type(a) is not type(b) or not _same_rules(ours, theirs):
            return [("type", a, b)]
        aux = _unequal_aux(ours, theirs)
        return [("aux", *aux)] if aux else []
    except Exception as cause:
        if not _is_no_answer(cause):
            raise
        if not first.is_leaf(i):
            raise uncomparable_error(ours, path_of(trail), cause) from cause
        raise _uncomparable(a, path_of(trail), cause) from cause


def _differences(
    first: Outline, second: Outline, tolerance: Tolerance | None
) -> Iterator[tuple[Trail, DifferenceKind, Any, Any]]:
    pending: list[tuple[Trail, int, int]] = [(None, 0, 0)]
    while pending:
        trail, i, j = pending.pop()
        if i == _ABSENT:
            yield trail, "added", HOLE, second.objects[j]
            continue
        if j == _ABSENT:
            yield trail, "removed", first.objects[i], HOLE
            continue
        found = _compare(first, i, second, j, trail, tolerance)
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


def _leaf_differences(
    a: Any, b: Any, is_leaf: IsLeaf, registry: Registry | None, tolerance: Tolerance | None
) -> list[Difference] | None:
    """The differences between trees of one structure, whose leaves pair up without a walk. None for other trees."""
    (treedef, (ours,), _, labels), (other, (theirs,), _, other_labels) = (
        _native.align_labelled(registry, tree, is_leaf, (), _native.KEYS_ONLY, key_value) for tree in (a, b)
    )
    if labels != other_labels or treedef != other:
        return None
    if treedef is not other and any(
        record.aux is not None and _beside_fields(record.aux) for record in treedef._records() + other._records()
    ):
        return None
    found = {}
    for index in suspects(ours, theirs):
        try:
            if kinds := compare_leaves(ours[index], theirs[index], tolerance):
                found[index] = kinds
        except Exception as cause:
            if not _is_no_answer(cause):
                raise
            raise _uncomparable(ours[index], treedef._leaf_paths([index], a)[0], cause) from cause
    paths = treedef._leaf_paths(found, a) if found else []
    return [
        _difference(path, kind, ours[index], theirs[index], tolerance)
        for path, (index, kinds) in zip(paths, found.items(), strict=True)
        for kind in kinds
    ]


def _tolerance(rtol: float, atol: float) -> Tolerance | None:
    for name, value in ("rtol", rtol), ("atol", atol):
        if not isinstance(value, int | float | Real):
            raise TypeError(f"{name} must be a number, got {show(value)}")
        if not value >= 0:
            raise ValueError(f"{name} must be 0 or more, got {show(value)}")
    return Tolerance(float(rtol), float(atol)) if rtol or atol else None


def tree_diff(
    a: Any, b: Any, *, rtol: float = 0, atol: float = 0, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> list[Difference]:
    """List every difference in structure or value between two trees; the list prints a line for each.

    Arrays are compared by shape, dtype and elements, and other leaves by class and `==`. NaN equals NaN. With a
    tolerance, numbers are equal if `abs(a - b) <= atol + rtol * abs(b)`, as for `numpy.isclose`.

    >>> tree_diff({"lr": 0.1, "sizes": [1, 2]}, {"lr": 0.2, "sizes": [1], "seed": 7})
    ['lr']: 0.1 != 0.2
    ['sizes'][1]: only in the first: 2
    ['seed']: only in the second: 7
    >>> tree_diff({"loss": 0.3}, {"loss": 0.1 + 0.2}, rtol=1e-9)
    []
    """
    tolerance = _tolerance(rtol, atol)
    if (differences := _leaf_differences(a, b, is_leaf, registry, tolerance)) is not None:
        return Differences(differences)
    found = _differences(Outline(a, is_leaf, registry), Outline(b, is_leaf, registry), tolerance)
    return Differences(_difference(path_of(trail), kind, x, y, tolerance) for trail, kind, x, y in found)
