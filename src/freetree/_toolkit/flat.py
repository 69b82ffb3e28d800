"""Trees as flat dicts of names, the form that checkpoint files hold."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from freetree import _native
from freetree._base.errors import clip, show, show_path
from freetree._core.flat_names import flatten_with_names
from freetree._core.paths import check_separator
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree._core.trees import IsLeaf
from freetree._toolkit.rename import Rename, check_name, renamed

_LISTED = 400  # characters of names in one line of a message


def _name_leaves(
    tree: Any, separator: str, is_leaf: IsLeaf, registry: Registry | None
) -> tuple[tuple[str, ...], list[Any], TreeDef]:
    known, leaves, treedef = flatten_with_names(tree, separator, is_leaf, registry)
    names = known.texts
    if not known.distinct:
        first: dict[str, int] = {}
        later = next(index for index, name in enumerate(names) if first.setdefault(name, index) != index)
        paths = " and ".join(map(show_path, treedef._leaf_paths([first[names[later]], later], tree)))
        raise ValueError(
            f"the leaves at {paths} would both be named {show(names[later])}; rename a key, or choose a separator that "
            "no key contains"
        )
    return names, leaves, treedef


def tree_to_flat(
    tree: Any, *, separator: str = ".", is_leaf: IsLeaf = None, registry: Registry | None = None
) -> dict[str, Any]:
    """Name each leaf by its path's keys, in leaf order. Raises ValueError if two paths give one name.

    >>> tree_to_flat({"layers": [{"w": 1}, {"w": 2}], "bias": 3})
    {'bias': 3, 'layers.0.w': 1, 'layers.1.w': 2}
    """
    check_separator(separator)
    names, leaves, _ = _name_leaves(tree, separator, is_leaf, registry)
    return dict(zip(names, leaves, strict=True))


def _nest(flat: Mapping[str, Any], sources: dict[str, str], separator: str, lists: bool) -> Any:
    top: dict[str, Any] = {"": {}}
    places = [(top, "")]  # of each dict made here, parents first
    for name in sources:
        check_name(name)
    lengths = set(map(len, sources))
    for name, source in sources.items():
        node, start = top[""], 0
        # A name that continues a leaf's, as "w.scale" does "w", keeps the rest of itself as one key.
        while (end := name.find(separator, start)) >= 0 and not (end in lengths and name[:end] in sources):
            if (part := name[start:end]) not in node:
                node[part] = {}
                places.append((node, part))
            node, start = node[part], end + len(separator)
        node[name[start:]] = flat[source]
    for parent, key in reversed(places) if lists else ():
        node = parent[key]
        if "0" in node and all(str(index) in node for index in range(len(node))):
            parent[key] = [node[str(index)] for index in range(len(node))]
    return top[""]


def _some(names: Sequence[object]) -> str:
    shown: list[str] = []
    for name in names:
        if sum(map(len, shown)) + 2 * len(shown) > _LISTED:
            return f"{', '.join(shown)} and {len(names) - len(shown):,} more"
        shown.append(show(name))
    return ", ".join(shown)


def _prefix_advice(missing: Sequence[str], extra: Sequence[Any], separator: str) -> str:
    """The `rename` that would pair the most names by changing their first few parts, if that pairs enough."""

    def cuts(name: str) -> list[tuple[str, str]]:
        rests = [name.split(separator, depth)[-1] for depth in range(min(name.count(separator), 4) + 1)]
        return [(name[: len(name) - len(rest)], rest) for rest in rests]

    texts = [name for name in extra if isinstance(name, str)]
    prefixes = {rest: prefix for name in reversed(missing) for prefix, rest in cuts(name)}
    votes: Counter[tuple[str, str]] = Counter()
    for name in texts:  # each votes for the change that keeps the most of it
        votes.update([(prefix, prefixes[rest]) for prefix, rest in cuts(name) if rest in prefixes][:1])
    for (old, new), number in votes.most_common(1):
        if 2 * number > min(len(missing), len(texts)):
            old, new = clip(old, 60), clip(new, 60)
            has = f"start with {old!r}" if old else f"lack the prefix {new!r}"
            has += f" where the template has {new!r}" if old and new else ""
            return f"\n  {number:,} of the given names {has}: pass rename={{{old + '**'!r}: {new + '**'!r}}}"
    return ""


def describe_mismatch(wanted: Collection[str], given: Collection[str], separator: str, *, advise: bool = True) -> str:
    missing, extra = [name for name in wanted if name not in given], [name for name in given if name not in wanted]
    lines = [f"\n  {word}: {_some(names)}" for word, names in [("missing", missing), ("extra", extra)] if names]
    return "".join(lines) + (_prefix_advice(missing, extra, separator) if advise else "")


def _exactly(names: tuple[str, ...], flat: Mapping[str, Any]) -> list[Any] | None:
    """The values of a plain dict that has just these names; otherwise None. Other mappings may make up a value."""
    if type(flat) not in (dict, OrderedDict) or len(flat) != len(names):
        return None
    try:
        return [flat[name] for name in names]
    except KeyError:
        return None


def _fill(
    template: dict[str, Any], flat: Mapping[str, Any], sources: dict[str, str], separator: str, strict: bool
) -> list[Any]:
    """The leaves for a template. Only values that it needs are asked for, since `flat` may read them from a file."""
    if strict and sources.keys() != template.keys():
        raise ValueError(
            "the names do not match the template's; pass strict=False to keep its leaves for the missing ones and "
            f"to ignore the extra ones{describe_mismatch(template, sources, separator)}"
        )
    if template and sources and template.keys().isdisjoint(sources):
        raise ValueError(
            "no name matches the template's, so nothing would be loaded"
            + describe_mismatch(template, sources, separator)
        )
    return [flat[sources[name]] if name in sources else leaf for name, leaf in template.items()]


def tree_from_flat(
    flat: Mapping[str, Any],
    *,
    like: Any = None,
    separator: str = ".",
    strict: bool = True,
    rename: Rename | None = None,
    lists: bool = False,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Build nested dicts from named leaves, or a tree with the structure of `like`.

    `rename` comes first: a function of the name, or a mapping from patterns to new names whose first matching rule
    wins. None as the new name drops the leaf. With `lists`, a dict of the keys "0" to "n-1" becomes a list.
    A name that continues another, as "w.scale" does "w", stays one key beside it.

    With `like`, the names must be those of `tree_to_flat(like)`, or ValueError says which are missing or extra. With
    `strict=False`, a missing name keeps the leaf of `like`, and an extra one is ignored, but some name must match.

    >>> tree_from_flat({"layers.0.w": 1})
    {'layers': {'0': {'w': 1}}}
    >>> tree_from_flat({"layers.0.w": 1}, like={"layers": [{"w": 0}]})
    {'layers': [{'w': 1}]}
    >>> tree_from_flat({"h.0.w": 1, "step": 9}, rename={"h.{n}.**": "layers.{n}.**", "step": None}, lists=True)
    {'layers': [{'w': 1}]}
    """
    check_separator(separator)
    if not isinstance(flat, Mapping):
        raise TypeError(f"tree_from_flat takes a mapping of names to leaves, got {type(flat).__name__}")
    if like is None:
        return _nest(flat, renamed(flat, rename, separator), separator, lists)
    if isinstance(like, _native.TreeDefCore):
        raise TypeError("like must be a tree, not a TreeDef; make one with treedef.unflatten([0] * treedef.num_leaves)")
    names, leaves, treedef = _name_leaves(like, separator, is_leaf, registry)
    if rename is None and (values := _exactly(names, flat)) is not None:
        return treedef.unflatten(values)
    template = dict(zip(names, leaves, strict=True))
    return treedef.unflatten(_fill(template, flat, renamed(flat, rename, separator), separator, strict))
