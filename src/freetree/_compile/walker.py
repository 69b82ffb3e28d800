"""Flattening, matching and building, as `csrc/walk/` does them, in Python that the compiler can trace.

It words no error. Where the C would raise one, this gives up, and the C runs.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from freetree import _native
from freetree._base.imported import version_of
from freetree._compile.facts import call, classify, give_up, leaf_order, path_key
from freetree._core.mismatch import bare_aux
from freetree._core.records import BUILTIN_CLASSES, DICT_KINDS, LEAF_RECORD, Record, fold, node_class
from freetree._core.registry import Registry

_MOST_LEVELS = 500  # a tree that is deeper probably contains itself
_SEES_ORDERED_DICTS_ATTRIBUTES = version_of("torch") < (2, 14)
_DICTS = tuple(BUILTIN_CLASSES[kind] for kind in BUILTIN_CLASSES if kind in DICT_KINDS)


class Traced(NamedTuple):
    """The parts of a treedef inside compiled code. Like any treedef, it is a leaf."""

    registry: Registry
    records: list[Record]


class _KeyOrder(NamedTuple):
    keys: tuple[Any, ...]
    built_keys: tuple[Any, ...]
    order: tuple[int, ...]


class TracedKeyOrder(_KeyOrder):
    """A `KeyOrder` inside compiled code. The compiler calls `_make` for a namedtuple that leaves it."""

    __slots__ = ()

    @classmethod
    def _make(cls, parts: Iterable[Any]) -> Any:  # type: ignore[override]
        _, built_keys, order = parts
        return _native.KeyOrder(built_keys, order)


def _attribute_names(node: Any, slots: Iterable[Any] = ()) -> list[str]:
    """Of the ways to ask, only `list` has the compiler check the answer before it reuses a graph."""
    return list(getattr(node, "__dict__", ())) + [slot.__name__ for slot in slots if hasattr(node, slot.__name__)]


def _read_dict(registry: Registry, kind: int, mapping: Any) -> tuple[Record, list[Any]]:
    given = tuple(mapping)
    built, order = leaf_order(registry, kind, *given)
    built_keys = tuple([given[index] for index in built])
    keys = tuple([built_keys[index] for index in order])
    aux = mapping.default_factory if kind == _native.DEFAULT_DICT else None
    if kind == _native.ORDERED_DICT and _SEES_ORDERED_DICTS_ATTRIBUTES:
        aux = tuple([(name, getattr(mapping, name)) for name in list(mapping.__dict__)]) or None
    return Record(kind, len(keys), TracedKeyOrder(keys, built_keys, order), aux), [mapping[key] for key in keys]


def _check_whole(registry: Registry, rule: Any, node: Any) -> None:
    """What a registration's `guard` and `watch` would refuse."""
    if (guard := rule.guard) is not None:
        for name in _attribute_names(node, guard.slots):
            if name not in guard.known:
                give_up("an object has an attribute that is not a field")
    for name in () if rule.watch is None else rule.watch.names:
        if not all(callable(leaf) for leaf in flatten(registry, getattr(node, name), None).leaves):
            give_up("a static field holds a layer with weights")


def _is_reset(default: Any, name: str, node: Any, rebuilt: Any) -> bool:
    def has_default(each: Any) -> bool:
        value = getattr(each, name)
        return value is default or (type(value) is type(default) and bool(value == default))

    return has_default(rebuilt) and not has_default(node)


def flatten_subclass(whole: Any, function: Any, node: Any) -> Any:
    """Stands in for the check that an inherited registration makes first."""
    children, aux = call(whole._base.flatten, node)
    rebuilt = whole._unflatten(aux, tuple(children))
    restored = _attribute_names(rebuilt, whole._slots)
    for name in _attribute_names(node, whole._slots):
        if name not in restored or (name in whole._defaults and _is_reset(whole._defaults[name], name, node, rebuilt)):
            give_up("an object has an attribute that its base's functions do not restore")
    return call(function, node)


def _read_custom(rule: Any, node: Any, keyed: bool) -> tuple[list[Any], Any, list[Any] | None]:
    has_keys = keyed and rule.flatten_with_keys is not None
    result = tuple(call(rule.flatten_with_keys if has_keys else rule.flatten, node))
    if len(result) not in ((2, 3) if rule.entries else (2,)):
        give_up("a flatten function did not return children and aux data")
    children, aux = list(result[0]), result[1]
    if rule.entries:
        entries = None if len(result) == 2 or result[2] is None else tuple(result[2])
        if entries is not None and len(entries) != len(children):
            give_up("a flatten function did not return an entry for each child")
        aux = aux, entries
    if has_keys:
        return [child for _, child in children], aux, [key for key, _ in children]
    return children, aux, None


def _read(registry: Registry, kind: int, rule: Any, node: Any, keyed: bool) -> tuple[Record, list[Any], Any]:
    """A container's record, its children, and its own keys if it has any and they are wanted."""
    if kind in DICT_KINDS:
        return *_read_dict(registry, kind, node), None
    aux, own_keys = None, None
    if kind == _native.CUSTOM:
        children, aux, own_keys = _read_custom(rule, node, keyed)
    elif kind == _native.DATACLASS:
        children = [getattr(node, name) for name in rule.fields]
        aux = tuple([getattr(node, name) for name in rule.static_fields])
    else:
        children = [] if kind == _native.NONE else list(node)
        aux = node.maxlen if kind == _native.DEQUE else None
    if kind in (_native.DATACLASS, _native.NAMEDTUPLE):
        _check_whole(registry, rule, node)
    return Record(kind, len(children), rule, aux), children, own_keys


def keys_of(record: Record) -> list[Any]:
    """The path keys of the children of a node that has none of its own."""
    kind, arity, detail, _ = record
    if kind in DICT_KINDS:
        return [path_key(_native.DictKey, key) for key in detail.keys]
    named = [] if detail is None else [path_key(_native.GetAttrKey, name) for name in detail.fields[:arity]]
    cls = _native.SequenceKey if detail is None or issubclass(detail.cls, tuple) else _native.FlattenedIndexKey
    return named + [path_key(cls, index) for index in range(len(named), arity)]


class Flat(NamedTuple):
    leaves: list[Any]
    records: list[Record]
    paths: list[tuple[Any, ...]]  # all empty, unless the mode asks for them


def flatten(registry: Registry, tree: Any, is_leaf: Any, mode: int = _native.PLAIN) -> Flat:
    keyed = bool(mode & (_native.WITH_PATH | _native.KEYS_ONLY))
    takes_path = mode & _native.IS_LEAF_TAKES_PATH == _native.IS_LEAF_TAKES_PATH
    most_levels, most_nodes = min(registry._max_depth, _MOST_LEVELS), registry._max_nodes
    leaves, records, paths = [], [], []
    leaf_class: Any = None  # the last one met, since classifying is slow to trace
    pending: list[tuple[Any, tuple[Any, ...], int]] = [(tree, (), 0)]
    while pending:
        node, path, depth = pending.pop()
        whole = is_leaf is not None and (is_leaf(path, node) if takes_path else is_leaf(node))
        whole = whole or type(node) is leaf_class or isinstance(node, Traced)
        kind, rule = (_native.LEAF, None) if whole else classify(registry, type(node))
        if kind == _native.LEAF:
            leaf_class = leaf_class if whole else type(node)
            records.append(LEAF_RECORD)
            leaves.append(node)
            paths.append(path)
            continue
        record, children, own_keys = _read(registry, kind, rule, node, keyed)
        records.append(record)
        if depth >= most_levels or len(records) + len(pending) + len(children) > most_nodes:
            give_up("the tree is too deep or too large, or contains itself")
        keys = (own_keys or keys_of(record)) if keyed else None
        for index in reversed(range(len(children))):
            pending.append((children[index], (*path, keys[index]) if keys else (), depth + 1))
    return Flat(leaves, records, paths)


def same_aux(a: Record, b: Record) -> bool:
    if a.kind == _native.ORDERED_DICT or (a.kind == _native.CUSTOM and not a.detail.compare_aux):
        return True
    ours, theirs = bare_aux(a, a.aux), bare_aux(b, b.aux)
    return ours is theirs or bool(ours == theirs)


def _match_node(registry: Registry, record: Record, node: Any) -> list[Any] | None:
    kind, arity, detail, _ = record
    if kind in DICT_KINDS:
        if type(node) not in (_DICTS if registry._pair_dicts else (node_class(record),)) or len(node) != arity:
            return None
        if kind == _native.ORDERED_DICT and not registry._pair_dicts and tuple(node) != detail.keys:
            return None
        return [node[key] for key in detail.keys] if all(key in node for key in detail.keys) else None
    if type(node) is not node_class(record):
        return None
    theirs, children, _ = _read(registry, kind, detail, node, False)
    return children if theirs.arity == arity and (kind == _native.DEQUE or same_aux(record, theirs)) else None


def match(registry: Registry, records: Sequence[Record], tree: Any) -> list[Any]:
    """What `tree` has at each of the records' leaves."""
    found, pending = [], [tree]
    for record in records:
        node = pending.pop()
        if record.kind == _native.LEAF:
            found.append(node)
        elif (children := _match_node(registry, record, node)) is None:
            give_up("the trees differ in structure")
        else:
            pending.extend(reversed(children))
    return found


def _make_dict(record: Record, values: list[Any]) -> Any:
    kind, _, detail, aux = record
    items = dict.fromkeys(detail.built_keys)
    for key, value in zip(detail.keys, values, strict=True):
        items[key] = value
    if kind == _native.DEFAULT_DICT:
        return defaultdict(aux, items)
    if kind != _native.ORDERED_DICT:
        return items if kind == _native.DICT else node_class(record)(items)
    if not aux:
        return OrderedDict(items)
    ordered: Any = dict.__new__(OrderedDict)  # the one way in which torch 2.14 lets it have attributes
    for key, value in items.items():
        ordered[key] = value
    for name, value in aux:
        setattr(ordered, name, value)
    return ordered


def _make_dataclass(rule: Any, values: list[Any]) -> Any:
    if rule.call_class:
        return rule.cls(**dict(zip(rule.init_names, values, strict=True)))
    instance = object.__new__(rule.cls)
    for name, position, _ in rule.storage:
        object.__setattr__(instance, name, values[position])
    return instance


def _make(record: Record, children: list[Any]) -> Any:
    kind, _, rule, aux = record
    if kind in DICT_KINDS:
        return _make_dict(record, children)
    if kind == _native.CUSTOM:
        return rule.unflatten(bare_aux(record, aux), tuple(children))
    if kind == _native.DATACLASS:
        return _make_dataclass(rule, [*children, *aux])
    if kind == _native.NAMEDTUPLE:
        return rule.cls(*children) if rule.call_class else tuple.__new__(rule.cls, children)
    if kind == _native.DEQUE:
        return deque(children, aux)
    return None if kind == _native.NONE else tuple(children) if kind == _native.TUPLE else children


def build(records: Sequence[Record], leaves: Iterable[Any]) -> Any:
    given = list(leaves)
    if len(given) != len([record for record in records if record.kind == _native.LEAF]):
        give_up("the number of leaves is not the treedef's")
    given.reverse()
    return fold(records, lambda: given.pop(), _make)
