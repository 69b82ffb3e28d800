"""bridge: a resolver brings a library's classes in, and a listener sends ours out."""

from collections.abc import Callable
from dataclasses import dataclass
from types import NotImplementedType
from typing import Literal

from freetree import _native
from freetree._base.errors import show
from freetree._base.forks import unlock_after_fork
from freetree._bridge._export import Export, find_rule
from freetree._bridge._libraries import Jax, Library, Torch
from freetree._core.records import BUILTIN_CLASSES
from freetree._core.registry import Registry, registry_or_default
from freetree._core.rules.subclasses import family
from freetree._core.unbridged import is_plain_data
from freetree._hole import Hole

_LIBRARIES: dict[str, Callable[[], Library]] = {"jax": Jax, "torch": Torch}
_BUILTIN_NODES = frozenset(map(id, BUILTIN_CLASSES.values()))


class _Peer:
    """A library, and the classes that it has been sent from any registry."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._exports: dict[int, Export] = {}
        unlock_after_fork(self, "_exports")

    def resolve(self, cls: type) -> _native.Registration | NotImplementedType | None:
        export = self._exports.get(id(cls))
        if self._library.is_node(cls) and not (export and export.is_withdrawn()):
            return self._library.registration(cls)
        # The libraries announce nothing, so a later registration is found by asking again.
        return None if is_plain_data(cls) else NotImplemented

    def send(self, registry: Registry, cls: type) -> None:
        """Export `cls`, and the subclasses that its registration covers: the libraries match exact types only."""
        rule = find_rule(registry, cls)
        if rule is None or rule.kind in (_native.NAMEDTUPLE, _native.WATCHED_LEAF):
            return
        for member in family(cls) if rule.subclasses else [cls]:
            if id(member) not in _BUILTIN_NODES:
                self._export(registry, member)

    def _export(self, registry: Registry, cls: type) -> None:
        new = Export(self._library, cls, registry)
        export = self._exports.setdefault(id(cls), new)
        if export is new:
            export.publish()
        else:
            export.join(registry)


@dataclass(frozen=True)
class _Listener:
    """Equal for the same peer and registry, so that bridging again adds none."""

    peer: _Peer
    registry: Registry

    def __call__(self, cls: type) -> None:
        self.peer.send(self.registry, cls)


_peers: dict[str, _Peer] = {}


def bridge(library: Literal["jax", "torch"], *, registry: Registry | None = None) -> None:
    """Share node types with JAX or torch, both ways, whether they are registered before or after this call.

    A class that is registered on both sides keeps each side's rule. Calling this again, from any thread, is
    harmless. The library is imported; if it is missing or too old, ImportError is raised and nothing changes.

    >>> bridge("numpy")
    Traceback (most recent call last):
    ValueError: bridge takes "jax" or "torch", got 'numpy'
    """
    if not isinstance(library, str) or library not in _LIBRARIES:
        raise ValueError(f'bridge takes "jax" or "torch", got {show(library)}')
    registry = registry_or_default(registry)
    peer = _peers.get(library) or _peers.setdefault(library, _Peer(_LIBRARIES[library]()))
    registry.add_resolver(peer.resolve)
    # Listening first, so that a racing registration is either heard or in the snapshot.
    listener = _Listener(peer, registry)
    for source in registry._chain():
        if listener not in source._listeners:
            source._listeners.append(listener)
    for cls in (Hole, *registry.snapshot()):
        listener(cls)
