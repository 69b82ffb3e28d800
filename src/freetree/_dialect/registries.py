"""A dialect's registries: the rules that they walk by, and how they classify what nobody registered."""

from types import NoneType
from typing import Literal, NamedTuple, TypeVar

from freetree import _native
from freetree._core.records import BUILTIN_CLASSES
from freetree._core.registry import Registry, Resolver, default_registry
from freetree._core.treedef import TreeDefBase
from freetree._native import Registration

_DICT_ORDERS = {
    "sorted": _native.ORDER_SORTED,
    "insertion": _native.ORDER_INSERTION,
    "sorted always": _native.ORDER_SORTED_ALWAYS,
}


class WalkRules(NamedTuple):
    """How a registry walks. The defaults are those of `Registry`."""

    treedef_class: type[TreeDefBase]  # which must have empty `__slots__`
    builtins: tuple[type, ...] = tuple(BUILTIN_CLASSES.values())  # the built-in containers that are nodes
    none_is_leaf: bool = False
    dict_order: Literal["sorted", "insertion", "sorted always"] = "sorted"  # the last sorts rebuilt dicts too
    pair_dicts: bool = True  # the kinds of dict match one another, key by key
    max_depth: int = 100_000
    max_nodes: int = 100_000_000


class DialectRegistry(Registry):
    """The base of a dialect's registry class, which `new_registry` instantiates. It may override:

    - `_resolve_tuple(cls)`: the registration of a subclass of tuple, or None;
    - `_order_keys(keys)`: the indices, in leaf order, of a dict's keys that do not simply sort;
    - `_explain_cycle(path, first, cls)`: the error for a tree that contains itself;
    - `_meet(cls)`: how to classify a class of which a walk has met an instance.
    """

    def _borrowed(self) -> dict[type, Registration]:
        """The classes that are registered with freetree, if it sees those."""
        lender: Registry | None = [*self._chain()][-1]._above
        return {} if lender is None else lender.snapshot()


R = TypeVar("R", bound=DialectRegistry)


def new_registry(
    cls: type[R],
    options: WalkRules,
    *,
    parent: R | None = None,
    name: str | None = None,
    library: Resolver | None = None,
) -> R:
    """A set of node types. With a parent it has that one's too, as a namespace does.

    With `library`, a resolver for what the real library has, it also has those types, and then those that are
    registered with freetree.
    """
    borrows = library is not None and parent is None
    self = cls._create(
        parent,
        name,
        [builtin for builtin in options.builtins if not (options.none_is_leaf and builtin is NoneType)],
        _DICT_ORDERS[options.dict_order],
        pair_dicts=options.pair_dicts,
        treedef_type=options.treedef_class,
        max_depth=options.max_depth,
        max_nodes=options.max_nodes,
        lender=default_registry if borrows else None,
    )
    if library is not None:
        self.add_resolver(library)
    if borrows:
        self._fallbacks = (default_registry._registered,)
    return self
