"""Finding static data in which two records differ, such as a step count that a template would silently replace.

They are compared as they are written, so none of the file's classes is needed.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from freetree._base.errors import clip
from freetree._checkpoints.values import is_from_like

_CLASS_NAMES = "enum", "flag", "namedtuple"  # a class may have moved to another module since


class Disagreement(NamedTuple):
    position: int  # among the first record's nodes
    field: str | None
    first: str
    second: str


class _Family:
    """Who is whose parent among a record's nodes, which may be damaged."""

    def __init__(self, nodes: list[Any]) -> None:
        self.leaves: list[int] = []
        self.parents: list[int | None] = []
        self.children: dict[int, list[int]] = {}
        unfinished: list[tuple[int, int]] = []  # each with how many children it is to have
        for position, node in enumerate(nodes):
            while unfinished and len(self.children[unfinished[-1][0]]) >= unfinished[-1][1]:
                unfinished.pop()
            self.parents.append(parent := unfinished[-1][0] if unfinished else None)
            if parent is not None:
                self.children[parent].append(position)
            match node:
                case None:
                    self.leaves.append(position)
                case {"keys": list(keys)}:
                    self.children[position] = []
                    unfinished.append((position, len(keys)))
                case {"children": int(count)}:
                    self.children[position] = []
                    unfinished.append((position, count))


def _pair(ours: _Family, theirs: _Family, leaves: Iterable[tuple[int, int]]) -> dict[int, int]:
    """Nodes belong together if they are above leaves that do, or if they have none and are beside each other."""
    pairs: dict[int, int] = {}
    for our_leaf, their_leaf in leaves:
        a: int | None = ours.leaves[our_leaf]
        b = theirs.leaves[their_leaf] if their_leaf < len(theirs.leaves) else None
        while a is not None and b is not None and a not in pairs:
            pairs[a] = b
            a, b = ours.parents[a], theirs.parents[b]
    if not ours.leaves and theirs.parents:
        pairs[0] = 0
    for position, children in ours.children.items():  # parents first
        others = theirs.children.get(pairs.get(position, -1), [])
        if len(children) == len(others):
            pairs |= {a: b for a, b in zip(children, others, strict=True) if a not in pairs}
    return pairs


def _parts(written: Any) -> Any:
    """A written value without what says nothing about it."""
    match written:
        case {"namedtuple": "freetree.ModelState", "items": [_, _, _, _, hidden, _, private, _]}:
            return [hidden, private]
        case {"$dict": list(items)} | {"$counter": list(items)}:
            return sorted(items, key=repr)
        case dict():
            return [part for tag, part in written.items() if tag not in _CLASS_NAMES]
    return written


def _same(a: Any, b: Any) -> bool:
    if is_from_like(a) or is_from_like(b):
        return True
    a, b = _parts(a), _parts(b)
    return len(a) == len(b) and all(map(_same, a, b)) if type(a) is type(b) is list else bool(a == b)


def _atoms(written: Any, keys: Collection[str]) -> list[Any]:
    """A custom node's aux data often lists its children's keys, in any order. These are the other things in it."""
    if type(parts := _parts(written)) is list:
        return [atom for part in parts for atom in _atoms(part, keys)]
    return [] if type(parts) is str and all(key in keys for key in parts.split(".")) else [parts]


def _compare(ours: Any, theirs: Any, keys: Collection[str]) -> Iterator[tuple[str | None, Any, Any]]:
    match ours, theirs:
        case {"static_fields": names, "aux": values}, {"static_fields": list(others), "aux": list(stored)}:
            for name, value in zip(names, values, strict=True):
                if name in others[: len(stored)] and not _same(value, saved := stored[others.index(name)]):
                    yield name, value, saved
        case {"kind": "custom", "name": name}, {"kind": "custom", "name": str(other)}:
            value, saved = ours.get("aux"), theirs.get("aux")
            is_one_class = name.rpartition(".")[2] == other.rpartition(".")[2]
            if is_one_class and not _same(value, saved):
                pairs = zip_longest(_atoms(value, keys), _atoms(saved, keys))
                yield from islice(((None, a, b) for a, b in pairs if a != b), 1)


def has_static_data(nodes: list[Any]) -> bool:
    return any(type(node) is dict and node.get("kind") in ("dataclass", "custom") for node in nodes)


def disagreements(
    ours: list[Any], theirs: list[Any], leaves: Iterable[tuple[int, int]], names: Iterable[str]
) -> Iterator[Disagreement]:
    """`leaves` pairs the indices of the leaves that belong together, and `names` are all their flat names."""
    keys = {key for name in names for key in name.split(".")}
    for position, other in sorted(_pair(_Family(ours), _Family(theirs), leaves).items()):
        for field, *values in _compare(ours[position], theirs[other], keys):
            yield Disagreement(position, field, *(clip(json.dumps(value), 200) for value in values))
