"""PyTreeRegistry: a Registry with JAX's rules and methods, and the dialect's default one."""

import builtins
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from types import NoneType
from typing import Any, Self, TypeAlias

from freetree import FlattenedIndexKey
from freetree._dialect import (
    CLASS_KINDS,
    DICT_KINDS,
    JAX,
    DialectRegistry,
    LeafUntil,
    Node,
    NodeKind,
    WalkRules,
    assemble,
    is_ordinary,
    new_registry,
    open_level,
    registrations,
    show,
    show_class,
    walk_data,
    walks,
)
from freetree._dialect.registrations import Flatten, FlattenWithKeys, Registration, Unflatten
from freetree.compat.jax import _builtin_nodes
from freetree.compat.jax._treedef import PyTreeDef, check_registry, check_treedefs

KeyPath: TypeAlias = tuple[Any, ...]
IsLeaf: TypeAlias = Callable[..., bool | None] | None

version = 3  # of the jaxlib module that `pytree` stands in for

_DICTS = [vars(builtins)[name] for name in ("dict", "frozendict") if name in vars(builtins)]
_OPTIONS = WalkRules(PyTreeDef, dict_order="sorted always", pair_dicts=False)


def strict(is_leaf: IsLeaf) -> IsLeaf:
    """The engine takes any truth value for an answer, and JAX only a bool or None."""
    if not callable(is_leaf):
        return is_leaf

    def ask(*args: Any) -> bool | None:
        answer = is_leaf(*args)
        if answer is False or answer is True or answer is None:
            return answer
        raise ValueError(f"is_leaf predicate returned a non-boolean value {show(answer)}; wrap the result in bool()")

    return ask


def _split(cls: type, result: Any) -> tuple[Iterable[Any], Any]:
    """Checks a flatten function's result where the engine does not call the function itself."""
    if isinstance(result, tuple) and len(result) == 2:
        children = type(result[0])
        if hasattr(children, "__iter__") or hasattr(children, "__getitem__"):
            return result
    raise ValueError(
        f"the flatten function of {show_class(cls)} must return a tuple (children, aux) with iterable children, "
        f"got {show(result)}"
    )


def _with_flat_indices(flatten: Flatten[Any], node: object) -> tuple[Iterable[tuple[Any, Any]], Any]:
    children, aux = _split(type(node), flatten(node))
    return ((FlattenedIndexKey(index), child) for index, child in enumerate(children)), aux


class WithoutKeys:
    """The flatten function of a class that has only a keyed one. It is lazy, so that `max_nodes` can stop it."""

    def __init__(self, flatten_with_keys: FlattenWithKeys[Any]) -> None:
        self._flatten_with_keys = flatten_with_keys

    def __call__(self, node: object) -> tuple[Iterable[Any], Any]:
        pairs, aux = self._flatten_with_keys(node)
        return (child for _, child in pairs), aux


def _one_level(root: Node, children: list[Any]) -> tuple[Iterable[Any], Any]:
    """Puts a node's parts in the containers that JAX returns them in."""
    if root.kind in DICT_KINDS:
        return children if root.kind == NodeKind.ORDERED_DICT else tuple(children), root.detail.keys
    return children if root.kind in CLASS_KINDS else tuple(children), walk_data(root)


def _duplicate(cls: object) -> ValueError:
    return ValueError(
        f"Duplicate custom PyTreeDef type registration for {cls!r}. It is a node already; to change how, call the "
        "registry's unregister first"
    )


class PyTreeRegistry(DialectRegistry):
    """A set of node types under JAX's rules. A built-in type that is not enabled is a leaf.

    It pickles by reference, as a function does: to allow that, set its `__module__` and `__name__`.

    >>> PyTreeRegistry(enable_none=False).flatten([1, None])
    ([1, None], PyTreeDef([*, *]))
    """

    _namedtuples: bool
    _non_classes: dict[int, list[object]]  # JAX lets any object be registered, though nothing is its instance

    def __new__(
        cls,
        enable_none: bool = True,
        enable_tuple: bool = True,
        enable_namedtuple: bool = True,
        enable_list: bool = True,
        enable_dict: bool = True,
    ) -> Self:
        flags: dict[type, bool] = {NoneType: enable_none, tuple: enable_tuple, list: enable_list}
        flags.update(dict.fromkeys(_DICTS, enable_dict))
        options = _OPTIONS._replace(builtins=tuple(node for node, enabled in flags.items() if enabled))
        return new_registry(cls, options)._prepare(namedtuples=enable_namedtuple)

    def _prepare(self, *, namedtuples: bool) -> Self:
        self._namedtuples, self._non_classes = namedtuples, {}
        return self

    def __repr__(self) -> str:
        name = self.name or getattr(self, "__name__", None)
        return "<unnamed PyTreeRegistry>" if name is None else f"<PyTreeRegistry {name!r}>"

    def __reduce__(self) -> str:
        name: str | None = getattr(self, "__name__", None)
        if name is None:
            raise TypeError(
                "cannot pickle an unnamed PyTreeRegistry or its treedefs; keep it in a global variable, and set its "
                "__module__ and __name__ to say which"
            )
        return name

    def flatten(self, tree: Any, leaf_predicate: IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
        """Split a tree into its leaves and its structure.

        >>> PyTreeRegistry().flatten({"b": 1, "a": [2]})
        ([2, 1], PyTreeDef({'a': [*], 'b': *}))
        """
        return walks.flatten(self, tree, None if leaf_predicate is None else strict(leaf_predicate))  # type: ignore[return-value]

    def flatten_with_path(
        self, tree: Any, leaf_predicate: IsLeaf = None
    ) -> tuple[list[tuple[KeyPath, Any]], PyTreeDef]:
        """`flatten` with `(path, leaf)` pairs. The test for a leaf is `leaf_predicate(path, x)`.

        >>> PyTreeRegistry().flatten_with_path([[7]], lambda path, x: len(path) == 1)
        ([((SequenceKey(idx=0),), [7])], PyTreeDef([*]))
        """
        return walks.flatten_with_path(self, tree, strict(leaf_predicate), True)  # type: ignore[return-value]

    def flatten_one_level(self, tree: Any) -> tuple[Iterable[Any], Any] | None:
        """A node's children and aux data, or None for a leaf.

        >>> PyTreeRegistry().flatten_one_level({"b": 1, "a": [2]})
        (([2], 1), ('a', 'b'))
        """
        if not self.is_node(type(tree)):
            return None
        registration = self._registration_of(type(tree))
        if registration and registration.kind == NodeKind.CUSTOM and not isinstance(registration.flatten, WithoutKeys):
            return _split(type(tree), registration.flatten(tree))
        if registration is None and type(tree) in (list, tuple):
            return tree, None
        opened = open_level(self, tree)
        return _one_level(opened.node, opened.children)

    def flatten_one_level_with_keys(self, tree: Any) -> tuple[Iterable[tuple[Any, Any]], Any] | None:
        """`flatten_one_level` with `(key, child)` pairs.

        >>> PyTreeRegistry().flatten_one_level_with_keys([[2]])
        (((SequenceKey(idx=0), [2]),), None)
        """
        if not self.is_node(type(tree)):
            return None
        opened = open_level(self, tree, keyed=True)
        return _one_level(opened.node, [*zip(opened.keys, opened.children, strict=True)])

    def register_node(
        self,
        type: Any,
        to_iterable: Flatten[Any],
        from_iterable: Unflatten[Any],
        to_iterable_with_keys: FlattenWithKeys[Any] | None = None,
    ) -> None:
        """Make a class a node: `to_iterable(x)` returns `(children, aux)`, `from_iterable(aux, children)` undoes it.

        >>> registry = PyTreeRegistry()
        >>> registry.register_node(slice, lambda s: ((s.start, s.stop), s.step), lambda step, xs: slice(*xs, step))
        >>> registry.flatten(slice(0, 4, 2))
        ([0, 4], PyTreeDef(CustomNode(slice[2], [*, *])))
        """
        if not isinstance(type, builtins.type):
            return self._add_non_class(type)
        registrations.check_functions(type, to_iterable, from_iterable, to_iterable_with_keys)
        if to_iterable_with_keys is None and issubclass(type, tuple):  # the engine would give these SequenceKeys
            to_iterable_with_keys = partial(_with_flat_indices, to_iterable)
        functions = to_iterable, from_iterable, to_iterable_with_keys
        self._add_once(registrations.by_functions(type, *functions, bad_result=ValueError))

    def register_dataclass_node(self, type: Any, data_fields: Sequence[str], meta_fields: Sequence[str]) -> None:
        """Make a class a node whose children and aux data are attributes, which its constructor takes as keywords.

        >>> from types import SimpleNamespace
        >>> registry = PyTreeRegistry()
        >>> registry.register_dataclass_node(SimpleNamespace, ["w"], ["name"])
        >>> registry.flatten(SimpleNamespace(w=1, name="dense"))
        ([1], PyTreeDef(CustomNode(SimpleNamespace[('dense',)], [*])))
        """
        for fields in data_fields, meta_fields:
            if isinstance(fields, str) or not all(isinstance(name, str) for name in fields):
                raise TypeError(f"expected a sequence of field names, got {show(fields)}")
        if not isinstance(type, builtins.type):
            return self._add_non_class(type)
        self._add_once(registrations.by_fields(type, data_fields, meta_fields))

    def is_node(self, type: Any) -> bool:
        """Whether instances of a class are taken apart.

        >>> PyTreeRegistry().is_node(list), PyTreeRegistry().is_node(set)
        (True, False)
        """
        return super().is_node(type) if isinstance(type, builtins.type) else id(type) in self._non_classes

    def _add_once(self, registration: Registration) -> None:
        if not registrations.add(self, registration):
            raise _duplicate(registration.cls)

    def _add_non_class(self, value: object) -> None:
        claim = [value]
        if self._non_classes.setdefault(id(value), claim) is not claim:
            raise _duplicate(value)

    def _meet(self, cls: type) -> Registration | LeafUntil | None:
        found = super()._meet(cls)
        if isinstance(found, Registration) or not issubclass(cls, _builtin_nodes.ITERATORS):
            return found
        _builtin_nodes.warn_of_iterator(cls)
        return LeafUntil()

    def _resolve_tuple(self, cls: type) -> Registration | None:
        return registrations.as_namedtuple(cls, derived=True) if self._namedtuples and hasattr(cls, "_fields") else None

    def _order_keys(self, keys: tuple[Any, ...]) -> tuple[int, ...]:
        try:
            return tuple(sorted(range(len(keys)), key=keys.__getitem__))
        except Exception as error:
            if not (is_ordinary(error) or isinstance(error, ArithmeticError)):
                raise
            raise ValueError(
                f"Comparator raised exception while sorting the dict keys {show(keys)}; use keys of one type, or an "
                "OrderedDict"
            ) from error


# Only the default registry is expected to know what JAX and freetree know.
_DEFAULT = _OPTIONS._replace(builtins=(NoneType, tuple, list, OrderedDict, *_DICTS))
registry = new_registry(PyTreeRegistry, _DEFAULT, name="freetree.compat.jax", library=JAX.resolve)
registry._prepare(namedtuples=True)
vars(registry).update(__module__="freetree.compat.jax", __name__="registry")
registry.register_node(
    defaultdict,
    _builtin_nodes.flatten_defaultdict,
    _builtin_nodes.unflatten_defaultdict,
    _builtin_nodes.flatten_defaultdict_with_keys,
)


def default_registry() -> PyTreeRegistry:
    """The registry that `tree` and `tree_util` use.

    >>> default_registry()
    <PyTreeRegistry 'freetree.compat.jax'>
    """
    return registry


def treedef_tuple(registry: PyTreeRegistry, treedefs: Iterable[PyTreeDef], /) -> PyTreeDef:
    """The structure of a tuple of trees, which must all belong to `registry`.

    >>> treedef_tuple(registry, [registry.flatten([0])[1], registry.flatten(0)[1]])
    PyTreeDef(([*], *))
    """
    check_registry(registry)
    children = check_treedefs(treedefs)
    if any(child._registry is not registry for child in children):
        raise ValueError("the treedefs' registries must match the given one; flatten them all with it")
    return assemble(registry, [Node(NodeKind.TUPLE, len(children)), *children])  # type: ignore[no-any-return]


def all_leaves(registry: PyTreeRegistry, iterable: Iterable[Any], /) -> bool:
    """Whether no item is a node.

    >>> all_leaves(registry, [1, "a"]), all_leaves(registry, [1, None])
    (True, False)
    """
    check_registry(registry)
    return not any(registry.is_node(cls) for cls, _ in groupby(iterable, type))
