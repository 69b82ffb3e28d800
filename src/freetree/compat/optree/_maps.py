"""Maps: into a new tree, for their effects, and with the result turned inside out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

from freetree._dialect import show, walks
from freetree.compat.optree._namespaces import View, view
from freetree.compat.optree._trees import IsLeaf, direct, flatten, structure
from freetree.compat.optree._treespec import PyTreeSpec, check_treespec, shared_namespace

Labels: TypeAlias = Callable[[PyTreeSpec], Sequence[Any]] | None  # makes the argument that comes before each leaf


class Rows(NamedTuple):
    """The arguments of a map's calls, as one list for each parameter."""

    treespec: PyTreeSpec
    columns: list[list[Any]]
    tree: Any

    def call(self, func: Callable[..., Any], labels: Labels, keep: bool = True) -> list[Any]:
        columns = self.columns if labels is None else [labels(self.treespec), *self.columns]
        return walks.call_each(func, columns, self.treespec, self.tree, keep=keep)

    def map(self, func: Callable[..., Any], labels: Labels) -> Any:
        return self.treespec.unflatten(self.call(func, labels))

    def visit(self, func: Callable[..., Any], labels: Labels) -> Any:
        self.call(func, labels, keep=False)
        return self.tree


def _rows(registry: View, tree: Any, rests: tuple[Any, ...], is_leaf: IsLeaf) -> Rows:
    treespec, columns, _ = walks.align(registry, tree, is_leaf, rests, walks.PLAIN)
    return Rows(cast("PyTreeSpec", treespec), columns, tree)


@direct(walks.map)
def tree_map(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """A tree like `tree`, of `func` applied to each leaf and to what the other trees have in its place.

    >>> tree_map(lambda w, g: w - g, {"w": [3, 5]}, {"w": [1, 1]})
    {'w': [2, 4]}
    """
    return walks.map(view(namespace, none_is_leaf), tree, is_leaf, rests, walks.PLAIN, func)


def tree_map_(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_map` that calls `func` for its effects, and returns `tree` itself.

    >>> tree_map_(print, [1])
    1
    [1]
    """
    return _rows(view(namespace, none_is_leaf), tree, rests, is_leaf).visit(func, None)


def tree_map_with_path(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_map` that calls `func(path, leaf, ...)`.

    >>> tree_map_with_path(lambda path, x: path, {"w": [7]})
    {'w': [('w', 0)]}
    """
    return _rows(view(namespace, none_is_leaf), tree, rests, is_leaf).map(func, PyTreeSpec.paths)


def tree_map_with_path_(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_map_` that calls `func(path, leaf, ...)`.

    >>> tree_map_with_path_(print, [7])
    (0,) 7
    [7]
    """
    return _rows(view(namespace, none_is_leaf), tree, rests, is_leaf).visit(func, PyTreeSpec.paths)


def tree_map_with_accessor(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_map` that calls `func(accessor, leaf, ...)`.

    >>> tree_map_with_accessor(lambda accessor, x: accessor.codify(), {"w": 7})
    {'w': "*['w']"}
    """
    return _rows(view(namespace, none_is_leaf), tree, rests, is_leaf).map(func, PyTreeSpec.accessors)


def tree_map_with_accessor_(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_map_` that calls `func(accessor, leaf, ...)`.

    >>> tree_map_with_accessor_(lambda accessor, x: print(accessor.codify()), [7])
    *[0]
    [7]
    """
    return _rows(view(namespace, none_is_leaf), tree, rests, is_leaf).visit(func, PyTreeSpec.accessors)


def tree_replace_nones(sentinel: Any, tree: Any, /, namespace: str = "") -> Any:
    """A tree with `sentinel` wherever `tree` has None.

    >>> tree_replace_nones(0, {"w": [None, 1]})
    {'w': [0, 1]}
    """
    return tree_map(lambda leaf: sentinel if leaf is None else leaf, tree, none_is_leaf=True, namespace=namespace)


def tree_partition(
    predicate: Callable[[Any], object],
    tree: Any,
    /,
    is_leaf: IsLeaf = None,
    *,
    fillvalue: Any = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> tuple[Any, Any]:
    """Two trees like `tree`: one of the leaves that `predicate` accepts, one of the rest, and `fillvalue` in the gaps.

    >>> tree_partition(lambda x: x > 1, [1, 2])
    ([None, 2], [1, None])
    """
    rows = _rows(view(namespace, none_is_leaf), tree, (), is_leaf)
    pairs = rows.call(lambda leaf: (leaf, fillvalue) if predicate(leaf) else (fillvalue, leaf), None)
    return rows.treespec.unflatten([left for left, _ in pairs]), rows.treespec.unflatten([right for _, right in pairs])


def _require_leaves(treespec: PyTreeSpec, role: str) -> None:
    if not check_treespec(treespec).num_leaves:
        raise ValueError(f"to transpose, the {role} structure must have a leaf, but it is {show(treespec)}")


def tree_transpose(outer_treespec: PyTreeSpec, inner_treespec: PyTreeSpec, tree: Any, /, is_leaf: IsLeaf = None) -> Any:
    """Turn an outer tree of inner trees into an inner tree of outer trees. Only the number of leaves is checked.

    >>> from freetree.compat.optree import tree_structure
    >>> tree_transpose(tree_structure([0, 0]), tree_structure({"x": 0}), [{"x": 1}, {"x": 2}])
    {'x': [1, 2]}
    """
    namespace = shared_namespace([outer_treespec, inner_treespec])
    _require_leaves(outer_treespec, "outer")
    _require_leaves(inner_treespec, "inner")
    leaves, treespec = flatten(view(namespace, outer_treespec.none_is_leaf), tree, is_leaf)
    width = inner_treespec.num_leaves
    if len(leaves) != outer_treespec.num_leaves * width:
        raise TypeError(
            f"the tree must have {outer_treespec.num_leaves} inner trees of {width} leaves, but has {len(leaves)} "
            f"leaves: {show(treespec)}"
        )
    return inner_treespec.unflatten([outer_treespec.unflatten(leaves[start::width]) for start in range(width)])


def _transpose_map(
    registry: View,
    func: Callable[..., Any],
    labels: Labels,
    tree: Any,
    rests: tuple[Any, ...],
    inner: PyTreeSpec | None,
    is_leaf: IsLeaf,
) -> Any:
    rows = _rows(registry, tree, rests, is_leaf)
    if inner is None:
        _require_leaves(rows.treespec, "outer")
    results = rows.call(func, labels)
    if inner is None:
        inner = structure(registry, results[0], is_leaf)
    _require_leaves(inner, "inner")
    table = [inner.flatten_up_to(result) for result in results]
    return inner.unflatten([rows.treespec.unflatten([row[index] for row in table]) for index in range(len(inner))])


def tree_transpose_map(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    inner_treespec: PyTreeSpec | None = None,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_map`, then transposed. The inner structure is by default that of the first result.

    >>> tree_transpose_map(divmod, [7, 9], [2, 4])
    ([3, 2], [1, 1])
    """
    return _transpose_map(view(namespace, none_is_leaf), func, None, tree, rests, inner_treespec, is_leaf)


def tree_transpose_map_with_path(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    inner_treespec: PyTreeSpec | None = None,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_transpose_map` that calls `func(path, leaf, ...)`.

    >>> tree_transpose_map_with_path(lambda path, x: (len(path), x), [7, [9]])
    ([1, [2]], [7, [9]])
    """
    return _transpose_map(view(namespace, none_is_leaf), func, PyTreeSpec.paths, tree, rests, inner_treespec, is_leaf)


def tree_transpose_map_with_accessor(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    inner_treespec: PyTreeSpec | None = None,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_transpose_map` that calls `func(accessor, leaf, ...)`.

    >>> tree_transpose_map_with_accessor(lambda accessor, x: (accessor.codify(), x), [7])
    (['*[0]'], [7])
    """
    return _transpose_map(
        view(namespace, none_is_leaf), func, PyTreeSpec.accessors, tree, rests, inner_treespec, is_leaf
    )
