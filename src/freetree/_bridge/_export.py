"""One of our classes, as another library sees it.

The libraries cannot change or forget a registration. So they get functions that find our rule anew on each call,
and have the engine take one level apart by it. For a dataclass, all of that happens in C. JAX's own path for
dataclasses would fix the fields for good, and run the constructor on each rebuild.
"""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from operator import is_not
from typing import Any, NamedTuple

from freetree import _native
from freetree._base.errors import show_class
from freetree._base.warnings import warn_user
from freetree._core.foreign.libraries import Library
from freetree._core.records import LEAF_RECORD, Record
from freetree._core.registry import Registry
from freetree._core.treedef import TreeDef
from freetree._native import Registration

# How long to wait for another thread's export. That thread is gone in the child of a fork, and may be this very
# one inside a finalizer, so the wait has to end.
_PATIENCE = 10.0


class Structure(NamedTuple):
    """The aux data that a library gets, which is hashable whatever the node's own is.

    The rule counts in equality, so that `jax.jit` traces again after `replace=True`.
    """

    treedef: TreeDef
    rule: Registration | None

    def __repr__(self) -> str:
        return repr(self.treedef)

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_structure, (self.treedef,)


class Statics(tuple[Any, ...]):
    """A dataclass's `Structure`, in the form that C makes and compares quickest: `(registry, rule, *static values)`."""

    __slots__ = ()

    @property
    def treedef(self) -> TreeDef:
        registry, rule, arity = self[0], self[1], len(self[1].fields)
        records = [Record(rule.kind, arity, rule, self[2:]), *[LEAF_RECORD] * arity]
        return _native.assemble(registry, records)

    def __hash__(self) -> int:
        return hash(self[1])

    def __repr__(self) -> str:
        return repr(self.treedef)

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_structure, (self.treedef,)


def _aux_data(treedef: TreeDef, rule: Registration | None) -> Structure | Statics:
    if rule is not None and rule.kind == _native.DATACLASS and (root := treedef._record_at(0)).kind == rule.kind:
        return Statics((treedef._registry, root.detail, *root.aux))
    return Structure(treedef, rule)


def _load_structure(treedef: TreeDef) -> Structure | Statics:
    """Pickles of the libraries' treedefs refer to this function by name."""
    return _aux_data(treedef, treedef._registry._covering(treedef._record_at(0).detail.cls))


def _unflatten(structure: Structure | Statics, children: Iterable[Any]) -> Any:
    return structure.treedef.unflatten(children)


class Export:
    def __init__(self, library: Library, cls: type, registry: Registry) -> None:
        self._library = library
        self._cls = cls
        self._registries = [registry]  # the first that has a rule for the class decides
        self._refused = False
        self._published = threading.Event()

    def publish(self) -> None:
        """Register the class with the library, unless that has a rule of its own, which it then keeps."""
        try:
            native = _native.Exporter(self._registries[0], self._cls, Statics, self._flatten, _unflatten)
            self._library.translator().register(self._cls, native.flatten, native.unflatten, self._flatten_with_keys)
        except (TypeError, ValueError) as error:
            self._refused = True
            if not self._library.is_node(self._cls):
                warn_user(f"{show_class(self._cls)} stays a leaf in {self._library.name}, which refused it: {error}")
        finally:
            self._published.set()

    def join(self, registry: Registry) -> None:
        """Add a registry that has the class too, and return once the library knows it."""
        if registry not in self._registries:
            self._registries.append(registry)
        if not self._published.wait(_PATIENCE):
            self._published.set()

    def is_withdrawn(self) -> bool:
        """Whether the library knows the class only from us, and we no longer do."""
        return not self._refused and not any(registry._covering(self._cls) for registry in self._registries)

    def _split(self, walk: Callable[..., tuple[list[Any], TreeDef]], node: Any, *more: Any) -> tuple[Any, Any]:
        for registry in self._registries:
            if (rule := registry._covering(self._cls)) is not None:
                children, treedef = walk(registry, node, partial(is_not, node), *more)
                if treedef.num_nodes > treedef.num_leaves:  # else it was unregistered just now
                    return children, _aux_data(treedef, rule)
        raise ValueError(
            f"{show_class(self._cls)} was unregistered from freetree, but {self._library.name} cannot forget a node "
            "type; register it with freetree again, or stop at it with is_leaf"
        )

    def _flatten(self, node: Any) -> tuple[list[Any], Any]:
        return self._split(_native.flatten, node)

    def _flatten_with_keys(self, node: Any) -> tuple[list[tuple[Any, Any]], Any]:
        pairs, structure = self._split(_native.flatten_with_path, node, False)
        return [(key, child) for (key,), child in pairs], structure
