"""Registering classes as nodes, each in a namespace. Any thread may, at any time."""

from collections import namedtuple
from collections.abc import Callable, Iterable
from operator import methodcaller
from typing import Any, Protocol, TypeVar, cast, overload

from freetree._dialect import Node, close_level, fact, open_level, registrations, show, show_class, warn_user
from freetree.compat.optree import _namespaces, _nodes
from freetree.compat.optree._entries import BUILTIN_ENTRIES, DictMetaData, PyTreeNodeRegistryEntry
from freetree.compat.optree._installed import registration_of
from freetree.compat.optree._kinds import is_namedtuple_class, is_structseq_class
from freetree.compat.optree._namespaces import GLOBAL_NAMESPACE, View, dict_insertion_ordered
from freetree.compat.optree.accessors import AutoEntry, PyTreeEntry
from freetree.compat.optree.typing import StructSequence

__all__ = [
    "DictMetaData",
    "PyTreeNodeRegistryEntry",
    "dict_insertion_ordered",
    "register_pytree_node",
    "register_pytree_node_class",
    "unregister_pytree_node",
]

C = TypeVar("C", bound=type)

__GLOBAL_NAMESPACE = GLOBAL_NAMESPACE  # other libraries fetch it by this name


def _is_builtin(cls: type) -> bool:
    return any(cls is builtin for builtin in BUILTIN_ENTRIES[False])


def _entry(view: View, found: registrations.Registration) -> PyTreeNodeRegistryEntry[Any]:
    """For a class that freetree's own functions registered, an entry that goes through the engine."""
    entry: PyTreeNodeRegistryEntry[Any] | None = registrations.owner_of(found)

    def flatten(tree: Any) -> tuple[Any, ...]:
        opened = open_level(view, tree)
        return opened.children, _nodes.metadata(opened.node), tuple(_nodes.entries(opened.node))

    def unflatten(metadata: Any, children: Iterable[Any]) -> Any:
        children = list(children)
        return close_level(view, _nodes.with_metadata(Node(found.kind, len(children), found), metadata), children)

    return entry or PyTreeNodeRegistryEntry(found.cls, flatten, unflatten)


def get(cls: Any = None, /, *, namespace: str = "") -> Any:
    """The entry by which a namespace takes `cls` apart, or None for a leaf. Without `cls`, a dict of all its entries.

    >>> register_pytree_node.get(list).kind, register_pytree_node.get(set)
    (<PyTreeKind.LIST: 4>, None)
    """
    return _get(cls, "" if namespace is GLOBAL_NAMESPACE else namespace)


@fact
def _get(cls: Any, namespace: str) -> Any:
    view = _namespaces.view(namespace, False)
    builtin = BUILTIN_ENTRIES[view.in_order]
    if cls is None:
        own = view.snapshot()
        return builtin | {cls: _entry(view, found) for cls, found in (own | view._borrowed() | own).items()}
    if cls is namedtuple or _is_builtin(cls):
        return builtin[cls]
    registrations.check_class(cls)
    if view._find(cls) is None and (is_structseq_class(cls) or is_namedtuple_class(cls)):
        return builtin[StructSequence if is_structseq_class(cls) else namedtuple]
    found = view._registration_of(cls)
    return None if found is None else _entry(view, found)


class _Register(Protocol):
    def __call__(
        self,
        cls: C,
        /,
        flatten_func: Callable[[Any], Any],
        unflatten_func: Callable[[Any, Any], Any],
        *,
        path_entry_type: type[PyTreeEntry] = AutoEntry,
        namespace: str,
    ) -> C: ...

    def get(self, cls: Any = None, /, *, namespace: str = "") -> Any: ...


def _with_get(function: Callable[..., Any]) -> _Register:
    vars(function)["get"] = get
    return cast("_Register", function)


@_with_get
def register_pytree_node(
    cls: C,
    /,
    flatten_func: Callable[[Any], Any],
    unflatten_func: Callable[[Any, Any], Any],
    *,
    path_entry_type: type[PyTreeEntry] = AutoEntry,
    namespace: str,
) -> C:
    """Make `cls` a node for the calls that name `namespace`, and return it.

    `flatten_func(x)` returns `(children, metadata)` or `(children, metadata, entries)`, with a path entry for each
    child. `unflatten_func(metadata, children)` undoes it.

    >>> from freetree.compat.optree import tree_leaves
    >>> register_pytree_node(set, lambda s: (sorted(s), None), lambda _, items: set(items), namespace="sets")
    <class 'set'>
    >>> tree_leaves({2, 1}, namespace="sets"), tree_leaves({1})
    ([1, 2], [{1}])
    """
    registrations.check_class(cls)
    if not (isinstance(path_entry_type, type) and issubclass(path_entry_type, PyTreeEntry)):
        raise TypeError(f"path_entry_type must be a subclass of PyTreeEntry, got {show(path_entry_type)}")
    home = _namespaces.find_to_change(namespace)
    registrations.check_functions(cls, flatten_func, unflatten_func)
    if _is_builtin(cls):
        raise ValueError(f"{show_class(cls)} is a built-in node, which cannot be registered; register a subclass")
    if is_namedtuple_class(cls) or is_structseq_class(cls):
        warn_user(f"{show_class(cls)} is a node already, by its fields; in {home} these functions override that")
    entry: PyTreeNodeRegistryEntry[Any] = PyTreeNodeRegistryEntry(
        cls, flatten_func, unflatten_func, path_entry_type=path_entry_type, namespace=home.name
    )
    home.add(registration_of(entry))
    return cls


def apply_or_decorate(register: Callable[[Any, str], Any], first: Any, namespace: str | None) -> Any:
    """Serves `f(cls, namespace=...)`, `@f(namespace=...)` and `@f(namespace)`."""
    if first is GLOBAL_NAMESPACE or isinstance(first, str):
        if namespace is not None:
            raise ValueError("the namespace was given twice, as the first argument and by keyword; give it once")
        first, namespace = None, first
    if namespace is None:
        raise ValueError("a namespace is required; pass namespace=..., such as the name of your package")
    _namespaces.find_to_change(namespace)

    def decorate(cls: Any) -> Any:
        registrations.check_class(cls)
        return register(cls, namespace)

    return decorate if first is None else decorate(first)


def _has_methods(cls: type, *names: str) -> bool:
    return all(callable(getattr(cls, name, None)) for name in names)


@overload
def register_pytree_node_class(
    cls: str | None = None, /, *, path_entry_type: type[PyTreeEntry] | None = None, namespace: str | None = None
) -> Callable[[C], C]: ...
@overload
def register_pytree_node_class(cls: C, /, *, path_entry_type: type[PyTreeEntry] | None = None, namespace: str) -> C: ...
def register_pytree_node_class(
    cls: Any = None, /, *, path_entry_type: type[PyTreeEntry] | None = None, namespace: str | None = None
) -> Any:
    """Register a class by its `__tree_flatten__` method and its `__tree_unflatten__` class method.

    The names may also be `tree_flatten` and `tree_unflatten`. `TREE_PATH_ENTRY_TYPE` is the default `path_entry_type`.

    >>> from freetree.compat.optree import tree_map
    >>> @register_pytree_node_class(namespace="stacks")
    ... class Stack(list):
    ...     def __tree_flatten__(self):
    ...         return self, None
    ...     @classmethod
    ...     def __tree_unflatten__(cls, metadata, children):
    ...         return cls(children)
    >>> tree_map(abs, Stack([-1]), namespace="stacks")
    [1]
    """

    def register(cls: Any, namespace: str) -> Any:
        if not _has_methods(cls, "__tree_flatten__", "__tree_unflatten__"):
            if not _has_methods(cls, "tree_flatten", "tree_unflatten"):
                raise TypeError(f"{show_class(cls)} must define __tree_flatten__ and __tree_unflatten__ to be a node")
            # By name, so that a subclass that inherits these two reaches its own overrides.
            cls.__tree_flatten__ = lambda self: self.tree_flatten()
            cls.__tree_unflatten__ = classmethod(lambda cls, metadata, children: cls.tree_unflatten(metadata, children))
        entry_class = path_entry_type or getattr(cls, "TREE_PATH_ENTRY_TYPE", AutoEntry)
        functions = methodcaller("__tree_flatten__"), cls.__tree_unflatten__
        return register_pytree_node(cls, *functions, path_entry_type=entry_class, namespace=namespace)

    return apply_or_decorate(register, cls, namespace)


def unregister_pytree_node(cls: type, /, *, namespace: str) -> PyTreeNodeRegistryEntry[Any]:
    """Undo `register_pytree_node`, and return the entry that it made. Existing treespecs keep working.

    >>> unregister_pytree_node(range, namespace="ranges")
    Traceback (most recent call last):
    ValueError: range is not registered in the namespace 'ranges'
    """
    registrations.check_class(cls)
    home = _namespaces.find_to_change(namespace)
    if _is_builtin(cls):
        raise ValueError(f"{show_class(cls)} is a built-in node, which cannot be unregistered; stop at it with is_leaf")
    if (removed := registrations.remove(home.types, cls)) is None:
        raise ValueError(f"{show_class(cls)} is not registered in {home}")
    return _entry(home.types, removed)
