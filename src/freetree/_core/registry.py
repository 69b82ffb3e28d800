"""Registry: which classes are nodes. It writes the C table through cffi, and takes no lock of its own."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, Self, TypeAlias, TypeVar

from freetree import _native
from freetree._base.errors import CycleError, add_note, show, show_class, show_path
from freetree._base.forks import unlock_after_fork
from freetree._core.foreign.libraries import JAX, TORCH, LeafUntil, announce
from freetree._core.key_order import order_keys
from freetree._core.name_book import NameBook, claim
from freetree._core.paths import KeyPath
from freetree._core.records import BUILTIN_CLASSES, KIND_NAMES
from freetree._core.rules import fields
from freetree._core.rules.subclasses import inherit
from freetree._core.treedef import TreeDef, TreeDefBase
from freetree._ffi import ffi, lib
from freetree._hole import HOLE_REGISTRATION
from freetree._names import claim_name, find_registry
from freetree._native import KeyOrder, Registration

T = TypeVar("T")
Flatten: TypeAlias = Callable[[T], tuple[Iterable[Any], Any]]
FlattenWithKeys: TypeAlias = Callable[[T], tuple[Iterable[tuple[Any, Any]], Any]]
Unflatten: TypeAlias = Callable[[Any, Any], T]
Resolver: TypeAlias = Callable[[type], Any]

_DICT_ORDERS = {"sorted": _native.ORDER_SORTED, "insertion": _native.ORDER_INSERTION}
_ids = itertools.count(1)  # never reused, so an id is its own generation
_identity = operator.attrgetter(
    "kind", "flatten", "unflatten", "flatten_with_keys", "fields", "static_fields", "call_class", "subclasses",
    "serialized_name",
)  # fmt: skip


def check_class(cls: object) -> None:
    if not isinstance(cls, type):
        raise TypeError(f"expected a class, got {show(cls)}; for an object's class, pass type(x)")


def check_functions(cls: type, flatten: object, unflatten: object, flatten_with_keys: object = None) -> None:
    optional = {} if flatten_with_keys is None else {"flatten_with_keys": flatten_with_keys}
    for role, function in {"flatten": flatten, "unflatten": unflatten, **optional}.items():
        if not callable(function):
            raise TypeError(f"{role} for {show_class(cls)} must be a function, got {show(function)}")


class Registry(_native.RegistryCore):
    """A set of node types, and the options for walking trees of them. Safe to use from any thread.

    A child sees its parent's types and resolvers, but has options of its own. Treedefs pickle only if their
    registry has a `name`, which is unique in the process.

    >>> from freetree import default_registry, tree_leaves
    >>> keep_none = Registry(default_registry, none_is_leaf=True)
    >>> tree_leaves([4, None], registry=keep_none)
    [4, None]
    """

    _parent: "Registry | None"  # type: ignore[misc]
    _name: str | None
    _table: Any
    _builtins: frozenset[int]  # the addresses of the built-in classes that are nodes
    _resolvers: list[Resolver]
    _fallbacks: tuple[Resolver, ...] = ()  # for others' node types, and asked after every resolver
    _book: NameBook

    def __new__(
        cls,
        parent: "Registry | None" = None,
        *,
        name: str | None = None,
        none_is_leaf: bool = False,
        dict_order: Literal["sorted", "insertion"] = "sorted",
        max_depth: int = 100_000,
        max_nodes: int = 100_000_000,
    ) -> Self:
        if dict_order not in tuple(_DICT_ORDERS):
            raise ValueError(f'dict_order must be "sorted" or "insertion", got {show(dict_order)}')
        for option, limit in ("max_depth", max_depth), ("max_nodes", max_nodes):
            if not hasattr(limit, "__index__"):
                raise TypeError(f"{option} must be an integer, got {show(limit)}")
        builtins = [node for node in BUILTIN_CLASSES.values() if not (none_is_leaf and node is type(None))]
        return cls._create(parent, name, builtins, _DICT_ORDERS[dict_order], max_depth=max_depth, max_nodes=max_nodes)

    @classmethod
    def _create(
        cls,
        parent: "Registry | None",
        name: str | None,
        builtins: Iterable[type],
        dict_order: int,
        *,
        pair_dicts: bool = True,
        treedef_type: type[TreeDefBase] = TreeDef,
        max_depth: int = 100_000,
        max_nodes: int = 100_000_000,
        lender: "Registry | None" = None,
    ) -> Self:
        """The constructor with the options that only dialects set. A change to `lender` counts as a change here."""
        if name is not None and type(name) is not str:
            raise TypeError(f"name must be a str or None, got {show(name)}")
        builtins = tuple(builtins)
        self = _native.RegistryCore.__new__(
            cls, parent, builtins, dict_order, pair_dicts, treedef_type, max_depth, max_nodes, lender
        )
        self._name = name
        self._table = ffi.cast("ft_table *", self._table_address)
        self._builtins = frozenset(map(id, builtins))
        self._resolvers = []
        self._book = NameBook()
        unlock_after_fork(self, "_registrations", "_resolvers")
        if name is not None:
            claim_name(name, self)
        return self

    @property
    def name(self) -> str | None:
        """The name that pickles know this registry by."""
        return self._name

    def __repr__(self) -> str:
        return "<unnamed Registry>" if self._name is None else f"<Registry {self._name!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return find_registry, (self._name_for_pickle(),)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def register(
        self,
        cls: type[T],
        flatten: Flatten[T],
        unflatten: Unflatten[T],
        *,
        flatten_with_keys: FlattenWithKeys[T] | None = None,
        subclasses: bool = False,
        replace: bool = False,
        serialized_name: str | None = None,
    ) -> None:
        """Make `cls` a node: `flatten(x)` returns `(children, aux)`, and `unflatten(aux, children)` undoes it.

        `flatten_with_keys(x)` returns `([(key, child), ...], aux)`, for paths. Registering the same again does
        nothing; anything else for the same class raises ValueError unless `replace` is set.

        >>> from freetree import tree_map
        >>> registry = Registry()
        >>> registry.register(slice, lambda s: ((s.start, s.stop), s.step), lambda step, ends: slice(*ends, step))
        >>> tree_map(lambda x: x + 1, slice(0, 4, 2), registry=registry)
        slice(1, 5, 2)
        """
        check_class(cls)
        check_functions(cls, flatten, unflatten, flatten_with_keys)
        functions = flatten, unflatten, flatten_with_keys
        self._add(
            Registration(cls, _native.CUSTOM, *functions, subclasses=subclasses, serialized_name=serialized_name),
            replace,
        )

    def register_name(self, cls: Callable[..., Any], serialized_name: str) -> None:
        """Give a class or function the name by which a treedef's JSON knows it, here and in child registries.

        This is for what has no registration to carry a `serialized_name`, such as namedtuples, enums and default
        factories. A class that is defined again takes its name over; for any other, a name in use is a ValueError.

        >>> from fractions import Fraction
        >>> Registry().register_name(Fraction, "fractions.Fraction")
        """
        claim(self, cls, serialized_name, next(_ids))

    def unregister(self, cls: type) -> None:
        """Remove this registry's own registration of `cls`. Existing treedefs keep working.

        >>> Registry().unregister(range)
        Traceback (most recent call last):
        ValueError: range is not registered in <unnamed Registry>
        """
        check_class(cls)
        while current := lib.ft_table_lookup(self._table, id(cls)):
            if self._exchange(cls, current, 0) == current:
                return
        inherited = " itself, only in its parent or built in" if id(cls) in self._builtins or self._find(cls) else ""
        raise ValueError(f"{show_class(cls)} is not registered in {self!r}{inherited}")

    def is_node(self, cls: type) -> bool:
        """Whether instances of `cls` are taken apart, by whichever rule.

        >>> Registry().is_node(list), Registry().is_node(set)
        (True, False)
        """
        check_class(cls)
        return id(cls) in self._builtins or self._registration_of(cls) is not None

    def snapshot(self) -> dict[type, Registration]:
        """The classes registered here and in the ancestors, each with its read-only registration.

        >>> registry = Registry()
        >>> registry.register(complex, lambda z: ((z.real, z.imag), None), lambda _, parts: complex(*parts))
        >>> list(registry.snapshot())
        [<class 'complex'>]
        """
        return {found.cls: found for registry in reversed([*self._chain()]) for found in registry._own()}

    def add_resolver(self, fn: Resolver) -> None:
        """Ask `fn(cls)` about classes that nothing else matches.

        It returns `(flatten, unflatten)`, `(flatten, unflatten, flatten_with_keys)` or None. Its answers are
        cached, but it may be asked about a class again.

        >>> from freetree import tree_leaves
        >>> registry = Registry()
        >>> registry.add_resolver(
        ...     lambda cls: (lambda x: (x, None), lambda _, items: cls(items)) if issubclass(cls, list) else None
        ... )
        >>> class Stack(list): ...
        >>> tree_leaves(Stack([1, 2]), registry=registry)
        [1, 2]
        """
        if not callable(fn):
            raise TypeError(f"a resolver must be a function, got {show(fn)}")
        if fn not in self._resolvers:
            self._resolvers.append(fn)
        lib.ft_table_touch(self._table)  # which voids the cached classifications

    # The table. A registration is in `_registrations` for at least as long as its id is in the table.

    def _add(self, registration: Registration, replace: bool = False) -> None:
        cls = registration.cls
        self._book.reserve(registration.serialized_name)
        if id(cls) in self._builtins and not replace:
            raise ValueError(f"{show_class(cls)} is already a built-in node; pass replace=True to override it")
        new, expected = next(_ids), 0
        try:
            self._registrations[new] = registration
            while (current := self._exchange(cls, expected, new)) != expected:
                rival = self._registrations.get(current)
                if rival is not None and _identity(rival) == _identity(registration):
                    break
                if rival is not None and not replace:
                    raise ValueError(
                        f"{show_class(cls)} is already registered differently in {self!r}; pass replace=True to "
                        "change it"
                    )
                expected = current if replace else 0
        finally:
            if lib.ft_table_lookup(self._table, id(cls)) != new:
                self._registrations.pop(new, None)
        announce(cls)

    def _exchange(self, cls: type, expected: int, desired: int) -> int:
        previous: int = lib.ft_table_exchange(self._table, id(cls), expected, desired)
        if previous == lib.FT_TABLE_NO_MEMORY:
            raise MemoryError
        if previous == expected:
            self._registrations.pop(previous, None)
        return previous

    def _own(self) -> list[Registration]:
        capacity = len(self._registrations)
        while True:
            # Copies from before and after miss only an id that came and went in between.
            entries = ffi.new("ft_entry[]", capacity)
            known = self._registrations.copy()
            count = lib.ft_table_snapshot(self._table, entries, capacity)
            known.update(self._registrations)
            if count <= capacity:
                ids = [entries[index].id for index in range(count)]
                if all(number in known for number in ids):
                    return [known[number] for number in sorted(ids)]
            capacity = 2 * count

    def _chain(self) -> Iterator["Registry"]:
        registry: Registry | None = self
        while registry is not None:
            yield registry
            registry = registry._parent

    def _find(self, cls: type) -> Registration | None:
        """The registration of exactly `cls`, here or in an ancestor."""
        for registry in self._chain():
            tried = 0
            while (number := lib.ft_table_lookup(registry._table, id(cls))) not in (0, tried):
                if (found := registry._registrations.get(number)) is not None:
                    return found
                tried = number
        return None

    def _covering(self, cls: type) -> Registration | None:
        """The registration of `cls`, or of the base that covers it. Never a resolver's, which may be a library's."""
        if cls is HOLE_REGISTRATION.cls:
            return HOLE_REGISTRATION
        for base in cls.__mro__:
            if (found := self._find(base)) is not None and (base is cls or found.subclasses):
                return found
        return None

    def _registered(self, cls: type) -> Registration | None:
        """`_covering`, made to fit `cls`."""
        if (found := self._covering(cls)) is None or found.cls is cls:
            return found
        announce(cls)
        return inherit(found, cls)

    def _registration_of(self, cls: type) -> Registration | None:
        """The registration that the walker would use; None for a leaf or a built-in node."""
        found: object = self._find(cls)
        if found is None and not any(cls is builtin for builtin in BUILTIN_CLASSES.values()):
            found = self._resolve(cls)
        return found if isinstance(found, Registration) else None

    def _resolve(self, cls: type) -> Registration | LeafUntil | None:
        """The classification of a class that is not built in. None is a leaf."""
        if found := self._registered(cls) or (issubclass(cls, tuple) and self._resolve_tuple(cls)):
            return found
        chain, signs = [*self._chain()], {}
        for resolver in [fn for r in chain for fn in r._resolvers] + [fn for r in chain for fn in r._fallbacks]:
            answer = resolver(cls)
            if self._dict_order == _native.ORDER_INSERTION and isinstance(answer, Registration):
                twin = getattr(answer.flatten, "_in_insertion_order", None)  # resolve_mappings' answers have one
                answer = answer if twin is None else twin()
            if isinstance(answer, LeafUntil):
                signs.update(dict.fromkeys(answer))
            elif answer is not None:
                return _from_resolver(cls, answer)
        return LeafUntil(signs) if signs else None

    # What the walker asks. Dialects override these.

    def _meet(self, cls: type) -> Registration | LeafUntil | None:
        return self._resolve(cls)

    def _resolve_tuple(self, cls: type) -> Registration | None:
        if fields.is_namedtuple_class(cls):
            return fields.namedtuple_registration(cls)
        return fields.structseq_registration(cls) if fields.is_structseq_class(cls) else None

    def _order_keys(self, keys: tuple[Any, ...]) -> tuple[int, ...]:
        return order_keys(keys)

    def _blame_node(self, error: Exception, path: KeyPath) -> None:
        add_note(error, f"while flattening the node at {show_path(path, 2000)}")

    def _explain_cycle(self, path: KeyPath, first: int, cls: type) -> Exception:
        return CycleError(
            f"the tree contains itself: the {show_class(cls)} at {show_path(path[:first])} comes up again at "
            f"{show_path(path)}; break the cycle, or stop there with is_leaf",
            path=path,
        )

    # What loaders ask.

    def _name_for_pickle(self) -> str:
        if self._name is None:
            raise TypeError(
                "cannot pickle an unnamed registry or its treedefs, because loading finds the registry by name; "
                "make it with Registry(name=...)"
            )
        return self._name

    def _require_builtin(self, kind: int) -> None:
        if kind not in BUILTIN_CLASSES or id(BUILTIN_CLASSES[kind]) not in self._builtins:
            raise ValueError(f"{KIND_NAMES[kind]} is not a built-in node in {self!r} on this Python")

    def _key_order(self, kind: int, keys: tuple[Any, ...]) -> KeyOrder:
        """The key order of a dict of this kind whose keys come in this order."""
        if kind == _native.ORDERED_DICT or self._dict_order == _native.ORDER_INSERTION:
            return KeyOrder(keys)
        order = self._order_keys(keys)
        if self._dict_order == _native.ORDER_SORTED_ALWAYS:
            return KeyOrder(tuple(keys[index] for index in order))
        return KeyOrder(keys, order)


def _from_resolver(cls: type, answer: object) -> Registration:
    if isinstance(answer, Registration):
        return answer
    if not isinstance(answer, tuple) or len(answer) not in (2, 3):
        raise TypeError(
            f"a resolver must return (flatten, unflatten[, flatten_with_keys]) or None, but for {show_class(cls)} "
            f"returned {show(answer)}"
        )
    check_functions(cls, *answer)
    return Registration(cls, _native.CUSTOM, *answer, derived=True)


default_registry = Registry(name="default")
"""The registry of every call that is given none. It also has the node types of JAX and torch, if the program has
imported them. A child of it has the same types, under other options.

>>> tree_leaves([1, None], registry=Registry(default_registry, none_is_leaf=True))
[1, None]
"""
default_registry._fallbacks = JAX.resolve, TORCH.resolve


def registry_or_default(registry: Registry | None) -> Registry:
    if registry is not None and not isinstance(registry, Registry):
        raise TypeError(f"registry must be a freetree.Registry or None, got {type(registry).__name__}")
    return default_registry if registry is None else registry
