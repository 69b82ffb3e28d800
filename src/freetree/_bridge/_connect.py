"""bridge: a resolver brings a library's classes in, and a listener sends ours out."""

from dataclasses import dataclass
from typing import Literal

from freetree import _native
from freetree._base.errors import show
from freetree._bridge._export import Export
from freetree._core.foreign.libraries import JAX, TORCH, Library, listeners
from freetree._core.records import BUILTIN_CLASSES
from freetree._core.registry import Registry, registry_or_default
from freetree._core.rules.subclasses import family
from freetree._hole import Hole

_LIBRARIES = {"jax": JAX, "torch": TORCH}
_BUILTIN_NODES = frozenset(map(id, BUILTIN_CLASSES.values()))


@dataclass(frozen=True)
class _Sender:
    """Equal for the same library and registry, so that bridging again adds none."""

    library: Library
    registry: Registry

    def __call__(self, cls: type) -> None:
        """Export `cls`, and the subclasses that its registration covers: the libraries match exact types only."""
        rule = self.registry._covering(cls)
        if rule is None or rule.kind == _native.NAMEDTUPLE:
            return
        for member in family(cls) if rule.subclasses else [cls]:
            if id(member) not in _BUILTIN_NODES:
                self._export(member)

    def _export(self, cls: type) -> None:
        new = Export(self.library, cls, self.registry)
        export = self.library.exports.setdefault(id(cls), new)
        if export is new:
            export.publish()
        else:
            export.join(self.registry)


def _check_installed(library: Library) -> None:
    name = library.name
    try:
        reason = library.objection()
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(
            f'bridge("{name}") needs {name}, which is not installed; run: pip install {name}', name=name
        ) from None
    if reason:
        raise ImportError(f'bridge("{name}") {reason}', name=name)


def bridge(library: Literal["jax", "torch"], *, registry: Registry | None = None) -> None:
    """Make a registry's node types JAX's or torch's too, whether they are registered before or after this call.

    The registry also sees the library's node types from then on, as the default registry does without this call.
    A class that is registered on both sides keeps each side's rule. Calling this again, from any thread, is
    harmless. The library is imported; if it is missing or too old, ImportError is raised and nothing changes.

    >>> bridge("numpy")
    Traceback (most recent call last):
    ValueError: bridge takes "jax" or "torch", got 'numpy'
    """
    if not isinstance(library, str) or library not in _LIBRARIES:
        raise ValueError(f'bridge takes "jax" or "torch", got {show(library)}')
    send = _Sender(_LIBRARIES[library], registry_or_default(registry))
    _check_installed(send.library)
    send.library.translator()
    send.registry.add_resolver(send.library.resolve)
    # Listening first, so that a racing registration is either heard or in the snapshot.
    if send not in listeners:
        listeners.append(send)
    for cls in (Hole, *send.registry.snapshot()):
        send(cls)
