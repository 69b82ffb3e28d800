"""TreeDef: the public face of the C array of nodes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, Self, cast

from freetree import _native
from freetree._base.errors import StructureError, add_note, is_ordinary, note_leaf, show
from freetree._base.shutdown import allow_imports
from freetree._core import mismatch
from freetree._core.paths import KeyPath
from freetree._core.records import DICT_KINDS, Record, fold, node_class, node_data, render, walk_data
from freetree._hole import HOLE_REGISTRATION


class TreeDefBase(_native.TreeDefCore):
    """What every dialect's treedef class shares: pickling, and the methods that C calls to word its errors."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        allow_imports()
        from freetree._formats.treedef_pickle import dump, load

        return load, dump(self)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _leaf_paths(self, indices: Iterable[int], tree: Any) -> list[KeyPath]:
        """The paths of some leaves, in ascending order. Custom nodes' own keys are read from `tree`."""
        return list(self._paths(tuple(indices), tree=tree))

    def _record_at(self, position: int) -> Record:
        return self._records(position + 1)[position]

    def _blame_leaf(self, error: BaseException, index: int, tree: Any) -> None:
        try:
            (path,) = self._leaf_paths([index], tree)
        except TimeoutError:
            raise
        except Exception as failure:  # a custom node's, which must not hide the leaf's
            (path,) = self._paths((index,))
            add_note(error, f"the leaf's path has flat indices, since reading its keys raised {show(failure)}")
        note_leaf(error, path)

    def _explain_mismatch(
        self, position: int, kind: str, got: Any, subtree: Any, tree: Any, tree_index: int
    ) -> Exception:
        (path,) = self._paths((position,), tree=tree, of_nodes=True)
        found = mismatch.Mismatch(position, self._record_at(position), kind, got, subtree)
        return self._word_mismatch(found, mismatch.structure_error(found.node, path, tree_index, kind, got))

    def _word_mismatch(self, found: mismatch.Mismatch, error: StructureError) -> Exception:
        """What to raise for a mismatch, given freetree's own error for it. Dialects override this."""
        return error

    def _explain_unequal(self, other: Self, tree: Any, tree_index: int) -> Exception:
        for position, records in enumerate(zip(self._records(), other._records(), strict=False)):
            try:
                found = mismatch.difference(*records)
            except (TypeError, ValueError, RuntimeError) as cause:
                if not is_ordinary(cause):
                    raise
                return self._explain_uncomparable(position, cause)
            if found:
                return self._explain_mismatch(position, *found, None, tree, tree_index)
        return RuntimeError("the trees' keys or aux data changed while they were being compared")

    def _explain_uncomparable(self, position: int, cause: BaseException) -> Exception:
        (path,) = self._paths((position,), of_nodes=True)
        return mismatch.uncomparable_error(self._record_at(position), path, cause)


def punctuate(record: Record) -> tuple[str, Sequence[str], str]:
    kind, arity, detail, aux = record
    name = node_class(record).__name__
    if kind in DICT_KINDS:
        labels = [f"{key!r}: " for key in detail.keys]
        factory = f"{aux!r}, " if kind == _native.DEFAULT_DICT else ""
        return ("{", labels, "}") if kind == _native.DICT else (f"{name}({factory}{{", labels, "})")
    match kind:
        case _native.NONE:
            return "None", (), ""
        case _native.TUPLE:
            return "(", (), ",)" if arity == 1 else ")"
        case _native.LIST:
            return "[", (), "]"
        case _native.DEQUE:
            return "deque([", (), "])" if aux is None else f"], maxlen={aux})"
        case _native.CUSTOM if detail is HOLE_REGISTRATION:
            return "HOLE", (), ""
    if kind == _native.DATACLASS:
        static = [f"{field}={value!r}" for field, value in zip(detail.static_fields, aux, strict=True)]
    else:
        static = [] if aux is None or not detail.compare_aux else [f"aux={aux!r}"]
    closing = (", " if arity and static else "") + ", ".join(static) + ")"
    return f"{name}(", [f"{field}=" for field in detail.fields], closing


class TreeDef(TreeDefBase):
    """The structure of a tree without its leaves: immutable, hashable and safe to share between threads.

    >>> from freetree import tree_structure
    >>> treedef = tree_structure({"w": [1, 2], "b": None})
    >>> treedef
    TreeDef({'b': None, 'w': [*, *]})
    >>> treedef.unflatten("xy")
    {'w': ['x', 'y'], 'b': None}
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"TreeDef({render(self._records(), punctuate)})"

    def compose(self, inner: "TreeDef") -> Self:
        """The structure with `inner` at each of this one's leaves.

        >>> from freetree import tree_structure
        >>> tree_structure([0, 0]).compose(tree_structure({"a": 0}))
        TreeDef([{'a': *}, {'a': *}])
        """
        if check_treedef(inner, "compose")._registry is not self._registry:
            raise ValueError("cannot compose treedefs of different registries; flatten both with the same one")
        records = [inner if record.kind == _native.LEAF else record for record in self._records()]
        return cast("Self", _native.assemble(self._registry, records))

    def paths(self) -> list[KeyPath]:
        """Each leaf's key path. A treedef does not hold a custom node's own keys, so those are flat indices.

        >>> from freetree import tree_structure
        >>> tree_structure({"w": [1]}).paths()
        [(DictKey(key='w'), SequenceKey(idx=0))]
        """
        return list(self._paths())

    def is_prefix(self, other: "TreeDef") -> bool:
        """Whether `other` is this structure with anything at its leaves, so that `flatten_up_to` accepts it.

        >>> from freetree import tree_structure
        >>> tree_structure([0, 0]).is_prefix(tree_structure([(1, 2), 3]))
        True
        """
        return mismatch.is_prefix(self, check_treedef(other, "is_prefix"))

    def node_data(self) -> tuple[type, Any] | None:
        """The root's class and its keys or aux data, or None for a leaf.

        >>> from freetree import tree_structure
        >>> tree_structure({"b": 0, "a": 0}).node_data()
        (<class 'dict'>, ['a', 'b'])
        """
        root = self._record_at(0)
        return None if root.kind == _native.LEAF else (node_class(root), node_data(root))

    def walk(
        self,
        f_node: Callable[[tuple[Any, ...], Any], Any],
        f_leaf: Callable[[Any], Any] | None,
        leaves: Iterable[Any],
    ) -> Any:
        """Fold the tree from the leaves up, calling `f_leaf(leaf)` and `f_node(children, data)`.

        `data` is as in `node_data`, except that a namedtuple's is its class.

        >>> from freetree import tree_structure
        >>> tree_structure([0, (0, 0)]).walk(lambda children, _: sum(children), abs, [-1, 2, -3])
        6
        """
        given = list(islice(leaves, self.num_leaves + 1))
        if len(given) != self.num_leaves:
            word, count = ("few", len(given)) if len(given) < self.num_leaves else ("many", "more")
            raise ValueError(f"Too {word} leaves for the treedef: expected {self.num_leaves}, got {count}")
        take = iter(given).__next__

        def on_node(record: Record, children: list[Any]) -> Any:
            return f_node(tuple(children), walk_data(record))

        return fold(self._records(), take if f_leaf is None else lambda: f_leaf(take()), on_node)

    def to_json(self) -> str:
        """This structure as versioned JSON. Classes go by their `serialized_name`; see `Registry.register_name`.

        >>> from freetree import tree_structure
        >>> tree_structure([0]).to_json()
        '{"format":"freetree.TreeDef","version":1,"nodes":[{"kind":"list","children":1},null]}'
        """
        allow_imports()
        from freetree._formats.treedef_json import dump

        return dump(self)

    @staticmethod
    def from_json(text: str | bytes | bytearray, registry: _native.RegistryCore | None = None) -> "TreeDef":
        """Load what `to_json` wrote. It imports nothing, and damaged or oversized input raises ValueError.

        >>> from freetree import tree_structure
        >>> TreeDef.from_json(tree_structure({(0, 1): [0]}).to_json())
        TreeDef({(0, 1): [*]})
        """
        allow_imports()
        from freetree._formats.treedef_json import load

        return load(text, cast("Any", registry))


def check_treedef(treedef: object, taker: str) -> _native.TreeDefCore:
    if not isinstance(treedef, _native.TreeDefCore):
        raise TypeError(f"{taker} takes a TreeDef, got {type(treedef).__name__}; use tree_structure(tree)")
    return treedef
