"""TreeSpec, the ways to make one by hand, and the registry whose treedefs they are."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import FrozenInstanceError
from typing import Any, NoReturn, Self, TypeAlias, cast

from freetree import StructureError, TreeDef
from freetree._dialect import CLASS_KINDS, DICT_KINDS, LEAF, Mismatch, NodeKind, assemble, show
from freetree._dialect.stored import dump_treedef, load_treedef
from freetree.compat.torch._installed import is_torch_spec
from freetree.compat.torch._registry import TorchRegistry, type_of
from freetree.compat.torch._types import Context, is_namedtuple_class


def warn_deprecated(old: str, new: str) -> None:
    """Blames the caller of the function that calls this."""
    warnings.warn(f"{old} is deprecated; use {new}", FutureWarning, stacklevel=3)


def _headline(found: Mismatch) -> str:
    """The words that torch's message for this mismatch starts with."""
    kind, arity, problem, got, subtree = found.node.kind, found.node.arity, found.kind, found.got, found.subtree
    if problem == "type" and kind == NodeKind.NAMEDTUPLE and is_namedtuple_class(got):
        problem = "aux" if subtree is None or len(subtree) == arity else "length"
    elif problem == "type":
        return "Type mismatch" if kind in CLASS_KINDS and kind != NodeKind.NAMEDTUPLE else "Node type mismatch"
    elif kind in DICT_KINDS and problem == "keys" and len(got) != arity:
        problem = "length"
    return {"length": "Node arity", "keys": "Node keys", "aux": "Node context"}[problem] + " mismatch"


class TreeSpec(TreeDef):
    """The structure of a tree: a node's type, its context and its children's specs. Immutable and hashable.

    >>> spec = TreeSpec(dict, ["w", "b"], [treespec_leaf(), treespec_tuple()])
    >>> spec
    TreeSpec(dict, ['w', 'b'], [*,
      TreeSpec(tuple, None, [])])
    >>> spec.unflatten([7])
    {'w': 7, 'b': ()}
    """

    __slots__ = ()
    __match_args__ = ("type", "_context", "_children")

    def __new__(cls, type: Any, context: Context, children_specs: Iterable["TreeSpec"]) -> Self:
        children = list(map(_child_spec, children_specs))
        return cast("Self", shared(assemble(registry, [registry._node_for(type, context, len(children)), *children])))

    @property
    def type(self) -> Any:
        """The root's class, the function `namedtuple` for any namedtuple, or None for a leaf."""
        return type_of(self._record_at(0))

    @property
    def context(self) -> Context:
        """What the root holds besides its children, such as a dict's keys."""
        return registry._context_of(self._record_at(0))

    _context = context

    @property
    def num_children(self) -> int:
        """The number of the root's children."""
        return self._record_at(0).arity

    def is_leaf(self) -> bool:
        """Whether this is the spec of a leaf, which an empty container is not.

        >>> treespec_leaf().is_leaf(), treespec_tuple().is_leaf()
        (True, False)
        """
        return self.num_nodes == 1 == self.num_leaves

    def children(self) -> list[Self]:
        """The specs of the root's children, in a new list.

        >>> treespec_dict(a=treespec_leaf(), b=treespec_tuple()).children()
        [*, TreeSpec(tuple, None, [])]
        """
        return cast("list[Self]", list(map(shared, super().children())))

    def child(self, index: int) -> Self:
        """The spec of one of the root's children.

        >>> treespec_dict(a=treespec_leaf(), b=treespec_tuple()).child(-1)
        TreeSpec(tuple, None, [])
        """
        return cast("Self", shared(self._child(index)))

    _children = property(children)

    @property
    def children_specs(self) -> list[Self]:
        """Deprecated: use `children()`."""
        warn_deprecated("TreeSpec.children_specs", "children() or child(index)")
        return self.children()

    def __repr__(self, indent: int = 0) -> str:
        parts: list[str] = []
        left: list[int] = []  # for each open node, the children still to write
        for record in self._records():
            if record.kind == NodeKind.LEAF:
                parts.append("*")
            else:
                parts.append(f"TreeSpec({type_of(record).__name__}, {registry._context_of(record)}, [")
                if record.arity:
                    left.append(record.arity)
                    continue
                parts.append("])")
            while left and left[-1] == 1:
                left.pop()
                parts.append("])")
            if left:
                left[-1] -= 1
                parts.append(",\n" + " " * (indent + 2 * len(left)))
        return "".join(parts)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise FrozenInstanceError(f"cannot set {name!r}: a TreeSpec is immutable, so make a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, dump_treedef(self)

    def _word_mismatch(self, found: Mismatch, error: StructureError) -> Exception:
        error.args = (f"{_headline(found)}; {error}",)
        return error


PyTreeSpec: TypeAlias = TreeSpec
registry = TorchRegistry._for(TreeSpec)
_LEAF_SPEC: TreeSpec = assemble(registry, [LEAF])


def shared(spec: Any) -> TreeSpec:
    """`spec`, or if it is a leaf's, the one that callers test for with `is`."""
    return _LEAF_SPEC if spec.num_nodes == 1 == spec.num_leaves else spec


def _unpickle(*state: Any) -> TreeSpec:
    """Pickles name this function, so that loading one imports the dialect. It can never move."""
    return shared(load_treedef(*state))


def _is_own(value: object) -> bool:
    """Under `torch.compile`, a spec is of another class."""
    return type(value) is TreeSpec or getattr(value, "_registry", None) is registry


def is_spec(value: object) -> bool:
    return _is_own(value) or is_torch_spec(value)


def as_spec(treespec: Any) -> TreeSpec:
    """A spec of this dialect, given one or one of torch's."""
    if _is_own(treespec):
        return cast("TreeSpec", treespec)
    if not is_torch_spec(treespec):
        raise TypeError(f"expected an instance of PyTreeSpec, as tree_structure returns, got {show(type(treespec))}")
    records, pending = [], [treespec]
    while pending:
        node = pending.pop()
        children = node.children() if hasattr(node, "children") else node.children_specs  # as older releases have it
        records.append(registry._node_for(node.type, node.context, len(children)))
        pending += reversed(children)
    return shared(assemble(registry, records))


def _child_spec(spec: object) -> TreeSpec:
    if not is_spec(spec):
        raise ValueError(f"the children of a spec must be TreeSpec values, such as treespec_leaf(); got {show(spec)}")
    return as_spec(spec)


class _LeafSpecType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, TreeSpec) and instance.is_leaf()


class LeafSpec(TreeSpec, metaclass=_LeafSpecType):
    """Deprecated: use `treespec_leaf()` and `TreeSpec.is_leaf()`. Every leaf's spec counts as an instance.

    >>> isinstance(treespec_leaf(), LeafSpec), isinstance(treespec_tuple(), LeafSpec)
    (True, False)
    """

    __slots__ = ()

    def __new__(cls) -> Self:
        warn_deprecated("LeafSpec", "treespec_leaf() and TreeSpec.is_leaf()")
        return cast("Self", _LEAF_SPEC)


def treespec_leaf() -> TreeSpec:
    """The spec of a leaf.

    >>> treespec_leaf()
    *
    """
    return _LEAF_SPEC


def treespec_tuple(iterable: Iterable[TreeSpec] = (), /) -> TreeSpec:
    """The spec of a tuple whose items have these specs.

    >>> treespec_tuple([treespec_leaf()])
    TreeSpec(tuple, None, [*])
    """
    return TreeSpec(tuple, None, iterable)


def treespec_dict(
    mapping: Mapping[Any, TreeSpec] | Iterable[tuple[Any, TreeSpec]] = (), /, **kwargs: TreeSpec
) -> TreeSpec:
    """The spec of a dict whose values have these specs. The arguments are those of `dict`.

    >>> treespec_dict(bias=treespec_leaf())
    TreeSpec(dict, ['bias'], [*])
    """
    specs = dict(mapping, **kwargs)
    return TreeSpec(dict, list(specs), specs.values())


class _Star(str):
    __slots__ = ()
    __repr__ = str.__str__


def treespec_pprint(treespec: TreeSpec) -> str:
    """The repr of a tree of this structure, with a star for each leaf.

    >>> treespec_pprint(treespec_dict(a=treespec_tuple([treespec_leaf()])))
    "{'a': (*,)}"
    """
    spec = as_spec(treespec)
    return repr(spec.unflatten([_Star("*")] * spec.num_leaves))
