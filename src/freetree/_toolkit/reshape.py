"""The same leaves in another structure."""

from functools import partial
from typing import Any

from freetree import _native
from freetree._arrays.facts import is_array, may_stack_themselves, stacks_itself
from freetree._base.errors import StructureError, show_class, show_path
from freetree._core.records import CLASS_KINDS
from freetree._core.registry import Registry, registry_or_default
from freetree._core.treedef import TreeDef, check_treedef
from freetree._core.trees import IsLeaf


def tree_transpose(
    outer_treedef: TreeDef,
    inner_treedef: TreeDef | None,
    pytree_to_transpose: Any,
    *,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Turn an outer tree of inner trees inside out.

    If `inner_treedef` is None, it is the structure of the first inner tree, found with `is_leaf` and `registry`
    (by default that of `outer_treedef`).

    >>> from freetree import tree_structure
    >>> steps = [{"loss": 3, "lr": 0.2}, {"loss": 2, "lr": 0.1}]
    >>> tree_transpose(tree_structure([0, 0]), None, steps)
    {'loss': [3, 2], 'lr': [0.2, 0.1]}
    """
    check_treedef(outer_treedef, "outer_treedef")
    registry = outer_treedef._registry if registry is None else registry_or_default(registry)
    if inner_treedef is None:
        inner_trees = outer_treedef.flatten_up_to(pytree_to_transpose)
        if not inner_trees:
            raise ValueError("outer_treedef has no leaves, so there is no inner tree to look at; pass inner_treedef")
        inner_treedef = _native.structure(registry, inner_trees[0], is_leaf)
    check_treedef(inner_treedef, "inner_treedef")
    # One match against the whole structure, so that an error has the whole path.
    records = [inner_treedef if record.kind == _native.LEAF else record for record in outer_treedef._records()]
    leaves = _native.assemble(registry, records).flatten_up_to(pytree_to_transpose)
    width = inner_treedef.num_leaves
    return inner_treedef.unflatten([outer_treedef.unflatten(leaves[start::width]) for start in range(width)])


def tree_broadcast(
    prefix_tree: Any, full_tree: Any, is_leaf: IsLeaf = None, *, registry: Registry | None = None
) -> Any:
    """A tree like `full_tree`, in which each leaf of `prefix_tree` fills the subtree in its place.

    `is_leaf` applies to `prefix_tree` only.

    >>> tree_broadcast({"body": 0.1, "head": 1.0}, {"body": [5, 6], "head": {"w": 7}})
    {'body': [0.1, 0.1], 'head': {'w': 1.0}}
    """

    def fill(leaf: Any, subtree: Any) -> Any:
        treedef = _native.structure(registry, subtree, None)
        return treedef.unflatten([leaf] * treedef.num_leaves)

    full = _native.structure(registry, full_tree, None)
    filled = _native.map(registry, prefix_tree, is_leaf, (full_tree,), _native.PLAIN, fill)
    return full.unflatten(full.flatten_up_to(filled))  # the two trees' dicts may differ in kind and order


def sparing_batches(tree: Any, is_leaf: IsLeaf, registry: Registry | None) -> IsLeaf:
    """`is_leaf`, and also true of nodes that stack themselves."""
    if not may_stack_themselves():
        return is_leaf
    records = _native.structure(registry, tree, is_leaf)._records()
    if not (
        classes := {detail.cls for kind, _, detail, _ in records if kind in CLASS_KINDS and stacks_itself(detail.cls)}
    ):
        return is_leaf
    return lambda node: type(node) in classes or (is_leaf is not None and is_leaf(node))


def _has_positions(item: Any) -> bool:
    return isinstance(item, tuple | list) or ((is_array(item) or stacks_itself(type(item))) and bool(item.shape))


def _is_column(is_leaf: IsLeaf, registry: Registry, node: Any) -> bool:
    """Whether to split here: at a leaf, or at a list such as `tree_stack` gathers, whose items cannot be split."""
    if is_leaf is not None and is_leaf(node):
        return True
    return type(node) is list and bool(node) and not (_has_positions(node[0]) or registry.is_node(type(node[0])))


def tree_unzip(
    outer_treedef: TreeDef | None, tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> tuple[Any, ...]:
    """Split a tree of tuples or lists, or of arrays by their first axis, into a tuple of trees.

    What is split sits at the leaves of `outer_treedef`, or if that is None at the leaves of `tree`, found with
    `is_leaf` and `registry`, and at its lists of leaves that cannot be split, such as strings.

    >>> from freetree import tree_map, tree_structure
    >>> tree = {"a": 7, "b": [9]}
    >>> tree_unzip(tree_structure(tree), tree_map(lambda x: divmod(x, 4), tree))
    ({'a': 1, 'b': [2]}, {'a': 3, 'b': [1]})
    """
    if outer_treedef is None:
        is_leaf = sparing_batches(tree, is_leaf, registry)
        items, outer = _native.flatten(registry, tree, is_leaf)
        if not all(map(_has_positions, items)):
            items, outer = _native.flatten(registry, tree, partial(_is_column, is_leaf, registry_or_default(registry)))
    else:
        check_treedef(outer_treedef, "outer_treedef")
        items, outer = outer_treedef.flatten_up_to(tree), outer_treedef
    if not items:
        raise ValueError("cannot unzip a tree with no leaves, because nothing says how many trees to make")
    for index, item in enumerate(items):
        if not _has_positions(item):
            (path,) = outer._leaf_paths([index], tree)
            hint = "" if outer_treedef is not None else "; to split tuples, pass the structure above them first"
            raise TypeError(
                f"cannot unzip the {show_class(type(item))} at {show_path(path)}: expected a tuple, a list or an "
                f"array with an axis{hint}"
            )
        if len(item) != len(items[0]):
            first, path = outer._leaf_paths([0, index], tree)
            raise StructureError(
                f"cannot unzip: the length is {len(items[0])} at {show_path(first)}, but {len(item)} at "
                f"{show_path(path)}",
                path=path,
                tree_index=0,
                kind="length",
                expected=len(items[0]),
                got=len(item),
            )
    return tuple([outer.unflatten(leaves) for leaves in zip(*items, strict=True)])
