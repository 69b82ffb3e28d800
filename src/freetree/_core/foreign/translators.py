"""JAX's and torch's registrations in freetree's conventions, and the reverse.

`registration(cls)` is how the library takes one of its nodes apart. `register` gives it one of ours, and raises
ValueError if it has the class already.
"""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

from freetree._base.forks import unlock_after_fork
from freetree._core.foreign.shortcuts import describe_shortcut, find_shortcut
from freetree._core.paths import key_value
from freetree._native import CUSTOM, DictKey, FlattenedIndexKey, GetAttrKey, Registration, SequenceKey

Pairs: TypeAlias = Iterable[tuple[Any, Any]]
Function: TypeAlias = Callable[..., Any]


class _Keys:
    """Converts path keys both ways. A custom node's own kind of key crosses as it is."""

    def __init__(self, *rows: tuple[type, type, str]) -> None:
        """Each row is our class, theirs, and their field. Of two rows for their class, the first counts."""
        self._theirs: dict[type, Callable[[Any], Any]] = {ours: theirs for ours, theirs, _ in rows}
        self._ours = {theirs: (ours, field) for ours, theirs, field in reversed(rows)}

    def ours(self, key: Any) -> Any:
        row = self._ours.get(type(key))
        return key if row is None else row[0](getattr(key, row[1]))

    def theirs(self, key: Any) -> Any:
        make = self._theirs.get(type(key))
        return key if make is None else make(key_value(key))


def _with_keys_converted(convert: Callable[[Any], Any], keyed: Function, node: Any) -> tuple[Pairs, Any]:
    pairs, aux = keyed(node)
    return [(convert(key), child) for key, child in pairs], aux


class Jax:
    def __init__(self) -> None:
        self._util = util = import_module("jax.tree_util")
        self._leaf = util.tree_structure(0)
        self._registrations: dict[int, Registration] = {}
        unlock_after_fork(self, "_registrations")
        self._keys = _Keys(
            (SequenceKey, util.SequenceKey, "idx"),
            (DictKey, util.DictKey, "key"),
            (GetAttrKey, util.GetAttrKey, "name"),
            (FlattenedIndexKey, util.FlattenedIndexKey, "key"),
        )

    def registration(self, cls: type) -> Registration:
        """JAX keeps its classes for good, so their registrations are kept too: a collection then costs no new probe."""
        new, kept = self._new_registration(cls), self._registrations.get(id(cls))
        if kept is not None and describe_shortcut(kept) == describe_shortcut(new):
            return kept  # other threads' caches refer to this one
        self._registrations[id(cls)] = new
        return new

    def _new_registration(self, cls: type) -> Registration:
        registry, make_treedef = self._util.default_registry, self._util.PyTreeDef.from_node_data_and_children

        def unflatten(aux: Any, children: tuple[Any, ...]) -> Any:
            return make_treedef(registry, (cls, aux), [self._leaf] * len(children)).unflatten(children)

        keyed = partial(_with_keys_converted, self._keys.ours, registry.flatten_one_level_with_keys)
        shortcut = find_shortcut(self._util, cls)
        return Registration(cls, CUSTOM, registry.flatten_one_level, unflatten, keyed, **shortcut)

    def register(self, cls: type, flatten: Function, unflatten: Function, keyed: Function) -> None:
        self._util.register_pytree_node(
            cls, flatten, unflatten, partial(_with_keys_converted, self._keys.theirs, keyed)
        )


class Torch:
    def __init__(self) -> None:
        self._pytree = pytree = import_module("torch.utils._pytree")
        self._size = import_module("torch").Size
        self._keys = _Keys(
            (SequenceKey, pytree.SequenceKey, "idx"),
            (DictKey, pytree.MappingKey, "key"),
            (GetAttrKey, pytree.GetAttrKey, "name"),
            (FlattenedIndexKey, pytree.SequenceKey, "idx"),
        )

    def registration(self, cls: type) -> Registration:
        node = self._pytree.SUPPORTED_NODES[cls]

        def flatten(value: Any) -> tuple[Any, Any]:
            children, context = node.flatten_fn(value)  # torch accepts any pair
            return children, context

        def unflatten(context: Any, children: tuple[Any, ...]) -> Any:
            if cls is self._size and all(type(child) is int for child in children):
                return cls(children)  # torch's function gives a plain tuple, which can hold anything
            return node.unflatten_fn(list(children), context)

        def keyed(value: Any) -> tuple[Pairs, Any]:
            # torch drops the keyed function's context, so nothing has made its authors get that right.
            pairs = node.flatten_with_keys_fn(value)[0]
            return ((self._keys.ours(key), child) for key, child in pairs), flatten(value)[1]

        return Registration(cls, CUSTOM, flatten, unflatten, node.flatten_with_keys_fn and keyed, derived=True)

    def register(self, cls: type, flatten: Function, unflatten: Function, keyed: Function) -> None:
        self._pytree.register_pytree_node(
            cls,
            flatten,
            lambda children, context: unflatten(context, tuple(children)),
            flatten_with_keys_fn=partial(_with_keys_converted, self._keys.theirs, keyed),
        )


TRANSLATORS = {"jax": Jax, "torch": Torch}
