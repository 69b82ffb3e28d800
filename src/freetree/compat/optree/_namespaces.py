"""Namespaces, and the registry that gives a namespace's types under a call's options.

Nothing that has types is ever replaced, and each call reads the order of dicts afresh, so no lock is needed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import ref

from freetree import Registry
from freetree._dialect import (
    DialectRegistry,
    WalkRules,
    fact,
    new_registry,
    registrations,
    show,
    show_class,
    unlock_after_fork,
)
from freetree.compat.optree import _nodes
from freetree.compat.optree._installed import resolve_with_optree
from freetree.compat.optree._kinds import PyTreeKind
from freetree.compat.optree._treespec import PyTreeSpec
from freetree.compat.optree.utils import total_order_sorted

MAX_RECURSION_DEPTH = 100_000
_MOST_UNUSED = 64


class GlobalNamespace:
    """The class of the sentinel that stands for every namespace at once, where a name is required."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<GLOBAL NAMESPACE>"


GLOBAL_NAMESPACE: Any = GlobalNamespace()


class _Choice(NamedTuple):
    """What sets one of a namespace's views apart. `View` says what each means."""

    none_is_leaf: bool = False
    in_order: bool = False
    named: bool = False


class View(DialectRegistry):
    """A namespace's types under one choice of options."""

    namespace: str
    none_is_leaf: bool
    in_order: bool  # dicts keep their insertion order
    named: bool  # its treespecs carry the namespace even if they have no custom node
    _custom: dict[int, tuple[ref[PyTreeSpec], bool]]  # the answers of `has_custom_node`, by address

    def has_custom_node(self, treespec: PyTreeSpec) -> bool:
        """It is remembered, so that asking a treespec for each of its children does not read it all each time."""
        known, address = self._custom, id(treespec)
        if (found := known.get(address)) is None or found[0]() is not treespec:
            answer = any(_nodes.kind(node) == PyTreeKind.CUSTOM for node in treespec._records())
            found = known[address] = ref(treespec, lambda _: known.pop(address, None)), answer
        return found[1]

    def naming(self, namespace: str) -> "View":
        """The view for treespecs that are made from this one's, and that carry exactly `namespace`."""
        return find(namespace).view(_Choice(self.none_is_leaf, named=bool(namespace)))

    def __repr__(self) -> str:
        return f"<the optree dialect's registry for the namespace {self.namespace!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_view, (self.namespace, self.none_is_leaf, self.in_order, self.named)

    def _order_keys(self, keys: tuple[Any, ...]) -> tuple[int, ...]:
        return tuple(total_order_sorted(range(len(keys)), key=keys.__getitem__))

    def _resolve_tuple(self, cls: type) -> registrations.Registration | None:
        if registrations.is_structseq_class(cls):
            return registrations.by_functions(cls, _nodes.flatten_structseq, lambda _, items: cls(items), derived=True)
        return registrations.as_namedtuple(cls, derived=True) if registrations.is_namedtuple_class(cls) else None


def _new_view(parent: View | None, namespace: str, choice: _Choice, library: Any = None) -> View:
    options = WalkRules(
        PyTreeSpec,
        none_is_leaf=choice.none_is_leaf,
        dict_order="insertion" if choice.in_order else "sorted",
        max_depth=MAX_RECURSION_DEPTH,
    )
    made = new_registry(View, options, parent=parent, library=library)
    made.namespace, made.none_is_leaf, made.in_order, made.named = namespace, *choice
    made._custom = {}
    unlock_after_fork(made, "_custom")
    return made


class _Block:
    """An open `dict_insertion_ordered`. It equals only itself, so that blocks may close in any order."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode


class Namespace:
    """One set of registered types. It sees the global namespace's too."""

    types: View

    def __init__(self, name: str, parent: View | None) -> None:
        self.name = name
        self.types = _new_view(parent, name, _Choice(), lambda cls: resolve_with_optree(self.types, name, cls))
        self.views = {_Choice(): self.types}
        self.keeping_none = self.view(_Choice(none_is_leaf=True))
        self.blocks: list[_Block] = []
        self.inner: dict[str, Namespace] = {}  # the global namespace lists here those that are kept,
        self.unused: dict[str, Namespace] = {}  # and here some that calls have only named
        unlock_after_fork(self, "views", "blocks", "inner", "unused")

    def __str__(self) -> str:
        return f"the namespace {self.name!r}" if self.name else "the global namespace"

    def add(self, registration: registrations.Registration) -> None:
        if not registrations.add(self.types, registration):
            raise ValueError(
                f"{show_class(registration.cls)} is already registered in {self}; call unregister_pytree_node first"
            )

    def view(self, choice: _Choice) -> View:
        return self.views.get(choice) or self.views.setdefault(choice, _new_view(self.types, self.name, choice))

    def keeps_order(self) -> bool:
        """Whether the latest block that is open for this very namespace says so."""
        latest = self.blocks[-1:]  # one read, since another thread may close it
        return latest[0].mode if latest else False


GLOBAL = Namespace("", None)
_ALL, _UNUSED = GLOBAL.inner, GLOBAL.unused
_ALL[""] = GLOBAL


def find(name: object, *, keep: bool = False) -> Namespace:
    """The namespace of this name; the global one's is empty. One that is not kept has no types, and may be remade."""
    if not isinstance(name, str):
        raise TypeError(f"namespace must be a str, got {show(name)}")
    if found := _ALL.get(name):
        return found
    if len(_UNUSED) >= _MOST_UNUSED:
        _UNUSED.clear()
    found = _UNUSED.get(name) or _UNUSED.setdefault(name, Namespace(str.__str__(name), GLOBAL.types))
    if keep:
        found = _ALL.setdefault(name, found)
        _UNUSED.pop(name, None)
    return found


def find_to_change(name: object) -> Namespace:
    """As `find`, but the global namespace must be asked for by its sentinel, since changing it affects everyone."""
    if name is GLOBAL_NAMESPACE:
        return GLOBAL
    if (found := find(name, keep=True)) is GLOBAL:
        raise ValueError("namespace cannot be empty here; choose a name, such as that of your package")
    return found


def _find_view(namespace: str, *choice: bool) -> View:
    """Pickles name this function."""
    return find(namespace, keep=True).view(_Choice(*choice))


@fact
def view(namespace: str, none_is_leaf: bool) -> View:
    """The registry for a call with these options."""
    found = _ALL.get(namespace) or _UNUSED.get(namespace) or find(namespace)
    if found.blocks or GLOBAL.blocks:
        own = found.keeps_order()
        in_order, named = own or GLOBAL.keeps_order(), own and found is not GLOBAL
        return found.view(_Choice(bool(none_is_leaf), in_order, named))
    return found.keeping_none if none_is_leaf else found.types


def registry_for(namespace: str = "", *, none_is_leaf: bool = False) -> Registry:
    """The `registry=` with which freetree's own functions walk as the dialect does with these options.

    It sees types that are registered later, but keeps the order of dicts that holds now.

    >>> from freetree import parallel_tree_map
    >>> parallel_tree_map(str, [1, None], registry=registry_for("keras", none_is_leaf=True))
    ['1', 'None']
    """
    return view(find(namespace, keep=True).name, none_is_leaf)


@contextmanager
def dict_insertion_ordered(mode: bool, /, *, namespace: str) -> Iterator[None]:
    """While the block is open, a namespace's dicts give their leaves in insertion order, on every thread.

    >>> from freetree.compat.optree import tree_leaves
    >>> with dict_insertion_ordered(True, namespace="ordered"):
    ...     tree_leaves({"b": 1, "a": 2}, namespace="ordered")
    [1, 2]
    """
    blocks, block = find_to_change(namespace).blocks, _Block(bool(mode))
    blocks.append(block)
    try:
        yield
    finally:
        blocks.remove(block)
