"""Reading and replacing what is at one path. Only the containers along it are looked at."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast

from freetree._base.errors import is_ordinary, show, show_class, show_path
from freetree._core.levels import Level, open_level
from freetree._core.paths import key_value
from freetree._core.registry import Registry, registry_or_default
from freetree._core.trees import IsLeaf
from freetree._native import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey
from freetree._toolkit.edits import given_in, with_given, with_items
from freetree._toolkit.outline import check_is_leaf
from freetree._toolkit.parse import read_key

T = TypeVar("T")
_SUBSCRIPTS = SequenceKey, DictKey
_KEYS = *_SUBSCRIPTS, GetAttrKey, FlattenedIndexKey
_NOTHING: Any = object()


def _look_up(node: Any, key: Any, registry: Registry) -> Any:
    """A plain dict's, list's or tuple's child, found without reading its siblings; otherwise _NOTHING."""
    cls, value = type(node), key_value(key)
    if isinstance(key, GetAttrKey | FlattenedIndexKey) or id(cls) not in registry._builtins or registry._find(cls):
        return _NOTHING
    try:
        if isinstance(node, dict):
            return node.get(value, _NOTHING)
        return node[value] if isinstance(node, list | tuple) and type(value) is int else _NOTHING
    except (IndexError, TypeError) as error:  # the second for a key that does not hash
        if not is_ordinary(error):
            raise
        return _NOTHING


def _matches(own: Any, key: Any) -> bool:
    """Whether a key that is not equal to a node's own key means it all the same."""
    by_value = not isinstance(key, _KEYS) or (isinstance(key, _SUBSCRIPTS) and isinstance(own, _SUBSCRIPTS))
    # Another library's key class, on either side, is known by its text.
    by_text = isinstance(own, _KEYS) != isinstance(key, _KEYS) and not isinstance(key, str | list)
    return (by_value and [key_value(own)] == [key_value(key)]) or (by_text and str(own) == str(key))


def _find_key(node: Any, level: Level, key: Any) -> list[int]:
    """The indices of the children that `key` can mean."""
    found = [index for index, own in enumerate(level.keys) if own is key or own == key]
    found = found or [index for index, own in enumerate(level.keys) if _matches(own, key)]
    value, count = key_value(key), len(level.keys)
    if found or type(value) is not int or not -count <= value < count:
        return found
    index = value % count
    numbered = isinstance(node, tuple) or level.keys[index] in (SequenceKey(index), FlattenedIndexKey(index))
    return [index] if numbered or (isinstance(key, FlattenedIndexKey) and not isinstance(node, dict)) else []


def _find_text(level: Level, text: str, offset: int) -> tuple[list[int], int]:
    """The children whose keys, being no literals, are written at `offset`; and where that text ends."""
    ends = {
        index: offset + len(written)
        for index, written in enumerate(map(str, level.keys))
        if written and text.startswith(written, offset)
    }
    end = max(ends.values(), default=offset)
    return [index for index in ends if ends[index] == end], end


class _Descent:
    """The way down a path."""

    def __init__(
        self, tree: Any, path: Any, is_leaf: IsLeaf, registry: Registry | None, *, rebuild: bool, create: bool = False
    ) -> None:
        check_is_leaf(is_leaf)
        if not isinstance(path, Iterable):
            raise TypeError(f"a path is a tuple of keys or its keystr, got {show(path)}; put a single key in a tuple")
        self.path = path if isinstance(path, str) else tuple(path)
        self.offset = 0  # in the path
        self.node = tree
        self.keys: list[Any] = []
        self.levels: list[tuple[Level, int]] = []  # with the child taken; complete only for a rebuild
        self.create = create
        self.missing: tuple[Level, list[Any]] | None = None  # of the mapping that lacks a key: it, and the keys to make
        registry = registry_or_default(registry)
        while self.offset < len(self.path):
            key, end = self._next_key()
            if is_leaf is not None and is_leaf(self.node):
                raise self._error(key, None, [])
            child = _NOTHING if rebuild or key is _NOTHING else _look_up(self.node, key, registry)
            if child is _NOTHING:
                child, key, end = self._search(open_level(registry, self.node, keyed=True), key, end)
            elif not isinstance(key, _KEYS):
                key = DictKey(key)  # written as a SequenceKey is, which is all that errors need
            self.node, self.offset = child, end
            self.keys.append(key)

    def _next_key(self) -> tuple[Any, int]:
        if isinstance(self.path, str):
            return read_key(self.path, self.offset) or (_NOTHING, self.offset)
        return self.path[self.offset], self.offset + 1

    def _search(self, level: Level, key: Any, end: int) -> tuple[Any, Any, int]:
        found = [] if key is _NOTHING else _find_key(self.node, level, key)
        if not found and isinstance(self.path, str):
            found, text_end = _find_text(level, self.path, self.offset)
            # A well-formed key is not cut short: ".bias" does not mean a child ".b".
            found, end = found if text_end >= end else [], text_end
        if not level.is_leaf and not found and self.create and (keys := self._keys_to_make()):
            self.missing = level, keys
            return self.node, key, len(self.path)
        if len(found) != 1:
            raise self._error(key, level, found)
        (index,) = found
        self.levels.append((level, index))
        return level.children[index], level.keys[index], end

    def _keys_to_make(self) -> list[Any]:
        """The rest of the path as dict keys, if it is all such and starts with one that the mapping here lacks."""
        start = self.offset
        keys: list[Any] = []
        while isinstance(self.node, Mapping) and self.offset < len(self.path):
            key, self.offset = self._next_key()
            if key is _NOTHING or type(key).__name__ in ("GetAttrKey", "FlattenedIndexKey"):
                keys.clear()
                break
            keys.append(key_value(key))
        self.offset = start
        return keys if keys and keys[0] not in self.node else []

    def _error(self, key: Any, level: Level | None, found: list[int]) -> KeyError:
        wanted = show(self.path[self.offset : self.offset + 80] if key is _NOTHING else key_value(key))
        where = f"the {show_class(type(self.node))} at {show_path(tuple(self.keys))}"
        if level is None or level.is_leaf:
            return KeyError(f"{where} is a leaf, so it has no child {wanted}")
        if found:
            return KeyError(f"{where} has {len(found)} children that {wanted} can mean; give them distinct keys")
        some = [show_path((own,), 80) for own in level.keys[:5]] + ["..."] * (len(level.keys) > 5)
        bare = isinstance(self.path, str) and not self.path.startswith(("[", "."))
        hint = "; a str is read as a keystr, so put bare keys in a tuple" if bare else ""
        if self.create and not bare:
            hint = "; create=True makes only keys of dicts"
        return KeyError(f"{where} has no child {wanted}; it has {', '.join(some) or 'none'}{hint}")


def tree_get(tree: Any, path: str | Iterable[Any], *, is_leaf: IsLeaf = None, registry: Registry | None = None) -> Any:
    """The leaf or subtree at a path, given as keys, as bare keys or as its `keystr`. Raises KeyError if there is none.

    >>> tree = {"layers": [{"w": 1}, {"w": 2}]}
    >>> tree_get(tree, "['layers'][1]['w']"), tree_get(tree, ("layers", 0))
    (2, {'w': 1})
    """
    return _Descent(tree, path, is_leaf, registry, rebuild=False).node


def tree_set(
    tree: T,
    path: str | Iterable[Any],
    value: Any,
    *,
    create: bool = False,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> T:
    """A new tree with `value` at a path. The containers along the path are new; the rest is shared.

    The path must exist, except that with `create` a missing dict key is made, and a dict for each key after it.

    >>> tree_set({"layers": [{"w": 1}, {"w": 2}]}, "['layers'][1]['w']", 5)
    {'layers': [{'w': 1}, {'w': 5}]}
    >>> tree_set({"lr": 0.1}, ("schedule", "warmup"), 100, create=True)
    {'lr': 0.1, 'schedule': {'warmup': 100}}
    """
    descent = _Descent(tree, path, is_leaf, registry, rebuild=True, create=create)
    if descent.missing:
        level, (first, *others) = descent.missing
        for key in reversed(others):
            value = {key: value}
        value = with_items(descent.node, level, {first: value})
    for level, index in reversed(descent.levels):
        level.children[index] = value
        value = with_given(level, [*given_in(level), key_value(level.keys[index])]).treedef.unflatten(level.children)
    return cast("T", value)
