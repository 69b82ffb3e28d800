"""Trees as flat dicts of names, the form that checkpoint files hold."""

from collections.abc import Mapping
from typing import Any

from freetree import _native
from freetree._base.errors import show, show_path
from freetree._core.paths import keystr
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree._core.trees import IsLeaf


def _check_separator(separator: object) -> None:
    if not isinstance(separator, str):
        raise TypeError(f"separator must be a str, got {show(separator)}")
    if not separator:
        raise ValueError('separator must not be empty; the usual ones are "." and "/"')


def _name_leaves(
    tree: Any, separator: str, is_leaf: IsLeaf, registry: Registry | None
) -> tuple[dict[str, Any], TreeDef]:
    pairs, treedef = _native.flatten_with_path(registry, tree, is_leaf, False)
    flat: dict[str, Any] = {}
    for path, leaf in pairs:
        name = keystr(path, simple=True, separator=separator)
        if name in flat:
            earlier, _ = pairs[list(flat).index(name)]
            raise ValueError(
                f"the leaves at {show_path(earlier)} and {show_path(path)} would both be named {show(name)}; "
                "rename a key, or choose a separator that no key contains"
            )
        flat[name] = leaf
    return flat, treedef


def tree_to_flat(
    tree: Any, *, separator: str = ".", is_leaf: IsLeaf = None, registry: Registry | None = None
) -> dict[str, Any]:
    """Name each leaf by its path's keys, in leaf order. Raises ValueError if two paths give one name.

    >>> tree_to_flat({"layers": [{"w": 1}, {"w": 2}], "bias": 3})
    {'bias': 3, 'layers.0.w': 1, 'layers.1.w': 2}
    """
    _check_separator(separator)
    return _name_leaves(tree, separator, is_leaf, registry)[0]


def _nest(flat: Mapping[str, Any], separator: str) -> dict[str, Any]:
    root: dict[str, Any] = {}
    made_for: dict[int, str] = {}  # each dict made here, as opposed to a leaf that is one, and a name inside it
    for name in flat:
        if not isinstance(name, str):
            raise TypeError(f"the names in a flat dict must be str, got {show(name)}")
        *parents, last = name.split(separator)
        node = root
        for depth, part in enumerate(parents, 1):
            if part not in node:
                node[part] = {}
                made_for[id(node[part])] = name
            node = node[part]
            if id(node) not in made_for:
                raise _clash(separator.join(parents[:depth]), name)
        if last in node:
            raise _clash(name, made_for[id(node[last])])
        node[last] = flat[name]
    return root


def _clash(leaf: str, inside: str) -> ValueError:
    return ValueError(
        f"{show(leaf)} is a leaf, so it cannot also hold {show(inside)}; pass like= a tree of the right structure, "
        "or another separator"
    )


def tree_from_flat(
    flat: Mapping[str, Any],
    *,
    like: Any = None,
    separator: str = ".",
    strict: bool = True,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Build nested dicts from named leaves, or a tree with the structure of `like`.

    The names must be those of `tree_to_flat(like)`; one ValueError lists all that are missing or extra. With
    `strict=False`, a missing name keeps the leaf of `like`, and an extra one is ignored.

    >>> tree_from_flat({"layers.0.w": 1})
    {'layers': {'0': {'w': 1}}}
    >>> tree_from_flat({"layers.0.w": 1}, like={"layers": [{"w": 0}]})
    {'layers': [{'w': 1}]}
    """
    _check_separator(separator)
    if not isinstance(flat, Mapping):
        raise TypeError(f"tree_from_flat takes a mapping of names to leaves, got {type(flat).__name__}")
    if like is None:
        return _nest(flat, separator)
    if isinstance(like, _native.TreeDefCore):
        raise TypeError("like must be a tree, not a TreeDef; make one with treedef.unflatten([0] * treedef.num_leaves)")
    template, treedef = _name_leaves(like, separator, is_leaf, registry)
    given = dict.fromkeys(flat)  # only the names: a mapping over a file reads a value when asked for it
    if strict and given.keys() != template.keys():
        problems = {
            "missing": [name for name in template if name not in given],
            "extra": [name for name in given if name not in template],
        }
        listed = "".join(f"\n  {word}: {', '.join(map(repr, names))}" for word, names in problems.items() if names)
        raise ValueError(
            "the names do not match the template's; pass strict=False to keep its leaves for the missing ones and "
            f"to ignore the extra ones{listed}"
        )
    return treedef.unflatten([flat[name] if name in given else leaf for name, leaf in template.items()])
