"""A dialect's registries: the rules that they walk by, and how they classify what nobody registered."""

from collections.abc import Callable
from functools import partial
from types import NoneType, NotImplementedType
from typing import Any, Literal, NamedTuple, TypeVar
from weakref import ref

from freetree import _native
from freetree._base.errors import show_class
from freetree._base.forks import unlock_after_fork
from freetree._core.records import BUILTIN_CLASSES
from freetree._core.registry import Registry, default_registry
from freetree._core.treedef import TreeDefBase
from freetree._core.unbridged import warn_user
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
    peers: tuple[str, ...] = ()  # "jax" or "torch": their nodes draw a warning when they are leaves here
    spelling: str | None = None  # how users' code names the registry; with one, freetree's own nodes draw that too


class DialectRegistry(Registry):
    """The base of a dialect's registry class, which `new_registry` instantiates. It may override:

    - `_resolve_tuple(cls)`: the registration of a subclass of tuple, or None;
    - `_order_keys(keys)`: the indices, in leaf order, of a dict's keys that do not simply sort;
    - `_explain_cycle(path, first, cls)`: the error for a tree that contains itself;
    - `_watcher(cls)`, below.
    """

    _options: WalkRules
    _warned: dict[int, ref[type]]  # shared with its children; by address, since a class may be unhashable

    def _resolve(self, cls: type) -> Registration | NotImplementedType | None:
        found = super()._resolve(cls)
        watcher = None if isinstance(found, Registration) else self._watcher(cls)
        return found if watcher is None else Registration(cls, _native.WATCHED_LEAF, watcher, derived=True)

    def _watcher(self, cls: type) -> Callable[[Any], None] | None:
        """A function that warns, to be called with each leaf of this class that `is_leaf` does not claim."""
        if self._options.spelling is None or id(cls) in self._warned:
            return None
        for base in cls.__mro__:
            if (found := default_registry._find(base)) is not None and (base is cls or found.subclasses):
                return partial(_warn_once, self, found)
        return None


def _line_to_add(found: Registration, cls: type, registry: str | None) -> str:
    name = cls.__name__
    if found.kind != _native.DATACLASS:
        return f"freetree.register_pytree_node({name}, flatten, unflatten, registry={registry})"
    rebuild = ', rebuild="init"' if found.call_class else ""
    fields = f"{list(found.fields)}, {list(found.static_fields)}"
    return f"freetree.register_dataclass({name}, {fields}{rebuild}, registry={registry})"


def _warn_once(registry: DialectRegistry, found: Registration, leaf: object) -> None:
    cls, warned = type(leaf), registry._warned
    address = id(cls)
    claim = ref(cls, lambda _: warned.pop(address, None))
    if warned.setdefault(address, claim) is claim:
        try:
            warn_user(
                f"{show_class(cls)} is a node in freetree's default registry, but this dialect is treating it as one "
                "leaf. To keep it whole, pass is_leaf; to take it apart, first call "
                + _line_to_add(found, cls, registry._options.spelling)
            )
        except BaseException:
            warned.pop(address, None)  # where warnings are errors, a second try must not pass
            raise
    registry._forget_classifications()  # so that later calls are not watched


R = TypeVar("R", bound=DialectRegistry)


def new_registry(cls: type[R], options: WalkRules, *, parent: R | None = None, name: str | None = None) -> R:
    """A set of node types. With a parent it has that one's too, as a namespace does."""
    self = cls._create(
        parent,
        name,
        [builtin for builtin in options.builtins if not (options.none_is_leaf and builtin is NoneType)],
        _DICT_ORDERS[options.dict_order],
        pair_dicts=options.pair_dicts,
        treedef_type=options.treedef_class,
        max_depth=options.max_depth,
        max_nodes=options.max_nodes,
    )
    self._options, self._peers = options, options.peers
    self._warned = {} if parent is None else parent._warned
    unlock_after_fork(self, "_warned")
    return self
