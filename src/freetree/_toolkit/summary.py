"""What a tree holds, as rows. `tables.py` draws them."""

from bisect import bisect_right
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from freetree._arrays.equality import entries_of, is_batch
from freetree._arrays.facts import (
    count_bytes,
    count_elements,
    dtype_name,
    has_elements,
    is_array,
    stored_parts,
    view_key,
)
from freetree._base.errors import show, show_class, show_path
from freetree._core.registry import Registry
from freetree._core.trees import IsLeaf, tree_leaves
from freetree._toolkit.outline import Outline
from freetree._toolkit.tables import Row, Summary
from freetree._toolkit.text import count

MAX_DEPTH = 40  # deeper rows would be mostly indentation
_FEWEST_CHILDREN = 6  # rather than show fewer of each container's, leave the deepest containers closed


class _Totals(NamedTuple):
    leaves: int
    elements: int | None  # None where no leaf has any to count
    nbytes: int | None


def _add(parts: list[_Totals]) -> _Totals:
    elements = [part.elements for part in parts if part.elements is not None]
    nbytes = [part.nbytes for part in parts if part.nbytes is not None]
    return _Totals(
        sum(part.leaves for part in parts), sum(elements) if elements else None, sum(nbytes) if nbytes else None
    )


def _leaf_totals(leaf: Any) -> _Totals:
    if is_batch(leaf):  # its shape is only the axes that its entries share
        return _add([_leaf_totals(entry) for entry in tree_leaves(entries_of(leaf))])._replace(leaves=1)
    if not is_array(leaf):
        return _Totals(1, None, None)
    values, *_ = stored_parts(leaf) or [leaf]
    return _Totals(1, count_elements(values), count_bytes(leaf))


def _ties(outline: Outline) -> dict[int, int]:
    """For each array that came up before, as the same object or the same view of one memory: where it first did."""
    first: dict[Hashable, int] = {}
    ties = {}
    for position, leaf in enumerate(outline.objects):
        # Scalars and descriptions of arrays are shared by chance.
        if outline.is_leaf(position) and is_array(leaf) and leaf.shape and has_elements(leaf):
            ties[position] = first.setdefault(view_key(leaf), position)
    return {position: earlier for position, earlier in ties.items() if earlier != position}


def _all_totals(outline: Outline, ties: dict[int, int]) -> list[_Totals]:
    totals = [_Totals(1, None, None)] * len(outline.objects)
    for position in reversed(range(len(totals))):
        if not outline.is_leaf(position):
            totals[position] = _add([totals[child] for child in outline.children[position]])
        elif position not in ties:
            totals[position] = _leaf_totals(outline.objects[position])
    return totals


def _open(outline: Outline, width: int, max_rows: int) -> tuple[dict[int, int], bool]:
    """Open containers from the top down, to `width` rows each. Gives how many children each shows, and whether
    the rows sufficed."""
    shown: dict[int, int] = {}
    rows = 1
    waiting = deque([(0, 0)])
    while waiting:
        position, depth = waiting.popleft()
        children = outline.children[position]
        if children and depth < MAX_DEPTH:
            rows += min(len(children), width)
            if rows > max_rows:
                return shown, False
            shown[position] = len(children) if len(children) <= width else width - 1  # and a row for the rest
            waiting += [(child, depth + 1) for child in children[: shown[position]]]
    return shown, True


def _choose(outline: Outline, max_rows: int) -> dict[int, int]:
    """Find the greatest width at which the rows suffice."""
    widths = range(min(_FEWEST_CHILDREN, max(max_rows - 1, 1)), max_rows + 1)
    fitting = bisect_right(widths, False, key=lambda width: not _open(outline, width, max_rows)[1])
    return _open(outline, widths[max(fitting - 1, 0)], max_rows)[0]


def _rows(outline: Outline, shown: dict[int, int]) -> Iterator[Row]:
    ties = _ties(outline)
    totals = _all_totals(outline, ties)
    visible_ties = [
        ties[at] for parent, width in shown.items() for at in outline.children[parent][:width] if at in ties
    ]
    paths = outline.paths(visible_ties)
    pending: list[Row | tuple[int, int, str]] = [(0, 0, "tree")]
    while pending:
        if isinstance(item := pending.pop(), Row):
            yield item
            continue
        position, depth, label = item
        node, total, children = outline.objects[position], totals[position], outline.children[position]
        if position in ties:
            kind, detail = dtype_name(node), f"tied to {show_path(paths[ties[position]])}"
        elif outline.is_leaf(position):
            kind, detail = (dtype_name(node), str(tuple(node.shape))) if is_array(node) else ("", show(node))
            detail += ", sparse" if stored_parts(node) else ""
        else:
            kind, detail = "", count(total.leaves, "leaf", "leaves") if children else "empty"
        yield Row(depth, label, kind or show_class(type(node)), detail, total.elements, total.nbytes)
        if position in shown:
            if rest := children[shown[position] :]:
                total = _add([totals[child] for child in rest])
                detail = count(total.leaves, "leaf", "leaves")
                pending.append(Row(depth + 1, f"... {len(rest):,} more", "", detail, total.elements, total.nbytes))
            visible = zip(children[: shown[position]], outline.keys(position), strict=False)
            pending += reversed([(child, depth + 1, show_path((key,), 80)) for child, key in visible])


def tree_summary(
    tree: Any, *, max_rows: int | None = 100, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> Summary:
    """A table of each leaf's dtype, shape and size, with totals for each subtree. A notebook shows it as HTML.

    A tree that needs more than `max_rows` rows is shortened; the totals still cover all of it. An array that is in
    several places counts at the first, and the others are marked as tied to it.

    >>> tree_summary({"sizes": [3, 4], "name": "mlp"})
    path         type  contents  elements  size
    tree         dict  3 leaves
      ['name']   str   'mlp'
      ['sizes']  list  2 leaves
        [0]      int   3
        [1]      int   4
    """
    if max_rows is not None and not isinstance(max_rows, int):
        raise TypeError(f"max_rows must be an int or None, got {show(max_rows)}")
    if max_rows is not None and max_rows < 1:
        raise ValueError(f"max_rows must be at least 1, or None for no limit, got {max_rows}")
    outline = Outline(tree, is_leaf, registry)
    everything = len(outline.objects)
    if max_rows is None or max_rows >= everything:
        return Summary(_rows(outline, _open(outline, everything, everything)[0]))
    return Summary(_rows(outline, _choose(outline, max_rows)))
