"""Which classes JAX or torch would take apart, and the warning when one is a leaf here.

It looks only at modules that are already imported, and takes nothing for granted about their versions.
"""

import sys
from _weakref import ref
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any

from freetree import _native
from freetree._base.errors import show_class
from freetree._base.forks import unlock_after_fork
from freetree._base.shutdown import allow_imports

_PLAIN = frozenset(map(id, (bool, int, float, str, bytes, FunctionType, BuiltinFunctionType)))
# By address, since a metaclass may leave its classes unhashable.
_reported: dict[int, ref[type]] = {}
unlock_after_fork(sys.modules[__name__], "_reported")


def _attribute(module: str, name: str) -> Any:
    """None until the module's import has got that far. Not getattr, which may wait for the import or start one."""
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def version_of(library: str) -> tuple[int, ...]:
    """The numbers at the start of an imported library's version; none if it does not say."""
    numbers = []
    for part in str(_attribute(library, "__version__")).split("."):
        rest = part.lstrip("0123456789")
        numbers += [int(part.removesuffix(rest))] if rest != part else []
        if rest:
            break
    return tuple(numbers)


def is_plain_data(cls: type) -> bool:
    """Numbers, strings, functions and the usual arrays: nearly all leaves, and not worth asking about twice."""
    package = str(cls.__module__).partition(".")[0]
    return (
        id(cls) in _PLAIN
        or (package in ("numpy", "jax", "jaxlib", "torch") and hasattr(cls, "dtype"))
        or (package in ("jax", "jaxlib") and "__call__" in vars(cls))  # what jit and custom_jvp make of a function
    )


def is_jax_node(cls: type) -> bool:
    if type(cls).__hash__ is None:
        return False
    if is_node := getattr(_attribute("jax.tree_util", "default_registry"), "is_node", None):
        return bool(is_node(cls))
    nodes = _attribute("jax._src.tree_util", "_registry")  # before JAX 0.10
    return isinstance(nodes, dict) and cls in nodes


def is_torch_node(cls: type) -> bool:
    nodes = _attribute("torch.utils._pytree", "SUPPORTED_NODES")
    return nodes is not None and type(cls).__hash__ is not None and cls in nodes


_IS_NODE: dict[str, Callable[[type], bool]] = {"jax": is_jax_node, "torch": is_torch_node}
_MODULES = {"jax": "jax.tree_util", "torch": "torch.utils._pytree"}


def is_foreign_node(cls: type) -> bool:
    return any(is_node(cls) for is_node in _IS_NODE.values())


def has_foreign_leaves(node: object) -> bool:
    """Whether a library that has this object's class finds a leaf in it, other than a function."""
    return any(
        is_node(type(node)) and not all(map(callable, _attribute(_MODULES[library], "tree_flatten")(node)[0]))
        for library, is_node in _IS_NODE.items()
    )


def silence(cls: type) -> bool:
    """Never warn about `cls` from now on. True for the one call that makes the change."""
    address, forget = id(cls), _reported.pop
    reference = ref(cls, lambda _: forget(address, None))
    return _reported.setdefault(address, reference) is reference


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line outside freetree."""
    allow_imports()
    import warnings

    level, frame = 1, sys._getframe()
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).partition(".")[0] == "freetree":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def _report(registry: Any, library: str, cls: type) -> None:
    if silence(cls):
        argument = "" if registry.name == "default" else f", registry=...) for {registry!r}"
        try:
            warn_user(
                f"{show_class(cls)} is a pytree node in {library}, but freetree is treating it as one leaf. To take "
                f'it apart, first call freetree.bridge("{library}"{argument or ")"}; to keep it whole, pass is_leaf'
            )
        except BaseException:
            _reported.pop(id(cls), None)  # where warnings are errors, a second try must not pass
            raise
    registry._forget_classifications()  # so that later calls are not watched


def watch(registry: Any, cls: type) -> _native.Registration | None:
    """A leaf's registration that warns when an instance comes up, if there is anything to warn of."""
    if id(cls) not in _reported:
        for library in registry._peers:
            if _IS_NODE[library](cls):
                return _watcher(registry, library, cls)
    return None


def _watcher(registry: Any, library: str, cls: type) -> _native.Registration:
    return _native.Registration(cls, _native.WATCHED_LEAF, lambda _: _report(registry, library, cls), derived=True)
