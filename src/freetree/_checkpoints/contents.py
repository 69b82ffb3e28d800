"""A tree as what a checkpoint will hold: named tensors, and a record."""

from collections.abc import Hashable
from typing import Any

from freetree import _native
from freetree._base.errors import show_path
from freetree._checkpoints import record
from freetree._checkpoints.record import Record, Value, distinct
from freetree._checkpoints.sources import Source, is_stored_as_tensor, source_of
from freetree._checkpoints.values import RecordCodec
from freetree._core.flat_names import flatten_with_names
from freetree._core.records import DICT_KINDS
from freetree._core.treedef import TreeDef


class Contents:
    """Raises TypeError for a leaf that cannot be stored. A leaf may be a `Source` or a `Value` already.

    If the tree has the flat names of `original`, in order, it gets that record's structure, traits and tensors' names.
    """

    def __init__(self, tree: Any, original: Record | None = None) -> None:
        flat_names, leaves, self._treedef = flatten_with_names(tree)
        self._tree, names, codec = tree, distinct(flat_names.texts), RecordCodec()
        sources: dict[int, Source] = {}
        written: list[Any] = [None] * len(leaves)
        for index, leaf in enumerate(leaves):
            try:
                if isinstance(leaf, Source):
                    sources[index] = leaf
                elif is_stored_as_tensor(leaf):
                    sources[index] = source_of(leaf)
                else:
                    written[index] = leaf.written if isinstance(leaf, Value) else codec.write_leaf(leaf)
            except ValueError as error:
                raise self.refusal(index, error) from None
        if original is not None and list(original.leaves) != names:
            original = None
        before = {} if original is None else dict(enumerate(original.leaves.values()))
        tensor_names = dict(zip(sources, distinct(flat_names.texts[index] for index in sources), strict=True))

        ties = {index: source.tie() for index, source in sources.items()}
        firsts: dict[Hashable, int] = {}
        order = _in_order_of_insertion(self._treedef) if len(set(ties.values())) < len(ties) else list(sources)
        kept = [index for index, old in before.items() if isinstance(old, tuple) and old[0] == tensor_names.get(index)]
        for index in (*kept, *order):
            if index in ties:
                firsts.setdefault(ties[index], index)
        for index, source in sources.items():
            traits = old[1] if isinstance(old := before.get(index), tuple) else source.traits
            written[index] = record.write_tensor(tensor_names[firsts[ties[index]]], traits)

        self.indices = {tensor_names[index]: index for index in sorted(firsts.values())}  # of each tensor's leaf
        self.tensors = {name: sources[index] for name, index in self.indices.items()}
        nodes = record.write_nodes(self._treedef, codec) if original is None else original.nodes
        self.record = record.dump(codec, nodes, names, written)

    def refusal(self, index: int, error: ValueError) -> TypeError:
        return TypeError(f"at {show_path(self._treedef._leaf_paths([index], self._tree)[0])}, {error}")


def _in_order_of_insertion(treedef: TreeDef) -> list[int]:
    """The leaves' indices, with each dict's keys as they were inserted. Other readers expect a tie's first name."""
    done: list[Any] = []  # for each subtree, a leaf's index or else a list of its children's
    leaf = treedef.num_leaves
    for kind, arity, detail, _ in reversed(treedef._records()):
        if kind == _native.LEAF:
            done.append(leaf := leaf - 1)
            continue
        children = [done.pop() for _ in range(arity)]
        places = detail.order if kind in DICT_KINDS else range(arity)
        done.append([children[child] for child in sorted(range(arity), key=places.__getitem__)])
    order = []
    while done:
        if isinstance(item := done.pop(), list):
            done += reversed(item)
        else:
            order.append(item)
    return order
