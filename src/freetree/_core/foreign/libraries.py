"""Which classes JAX and torch take apart. Nothing here imports either, until one of its nodes is met."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import BuiltinFunctionType, FunctionType
from typing import Any, NoReturn

from freetree._base.errors import show_class
from freetree._base.forks import unlock_after_fork
from freetree._base.imported import attribute_of, version_of
from freetree._base.shutdown import allow_imports
from freetree._native import CUSTOM, Registration

_PLAIN = frozenset(map(id, (bool, int, float, complex, str, bytes, object, FunctionType, BuiltinFunctionType)))


class LeafUntil(tuple[str | Callable[[type], object], ...]):
    """A resolver's answer for a class that may yet become a node, with the signs of that.

    A sign is a function that is then true of the class, or the name of a module that is then imported. Each call that
    meets the class tries them in C, and asks the resolvers again only if one shows. With no signs, it asks for each
    instance.
    """

    __slots__ = ()


def leaf_until(cls: type, sign: str | Callable[[type], object]) -> LeafUntil | None:
    """None, a leaf for good, for numbers, strings, functions and the usual arrays, which must cost a call nothing."""
    package = str(cls.__module__).partition(".")[0]
    is_plain = (
        id(cls) in _PLAIN
        or (package in ("numpy", "jax", "jaxlib", "torch") and hasattr(cls, "dtype"))
        or (package in ("jax", "jaxlib") and "__call__" in vars(cls))  # what jit and custom_jvp make of a function
    )
    return None if is_plain else LeafUntil([sign])


def _jax_test() -> Any:
    registry = attribute_of("jax._src.tree_util", "default_registry")
    nodes = attribute_of("jax._src.tree_util", "_registry")  # before JAX 0.10
    return getattr(registry, "is_node", None) or getattr(nodes, "__contains__", None)


def _torch_test() -> Any:
    return getattr(attribute_of("torch.utils._pytree", "SUPPORTED_NODES"), "__contains__", None)


def _refuse(message: str, *_: object) -> NoReturn:
    raise ImportError(message)


class Library:
    """JAX or torch, imported or not."""

    def __init__(self, name: str, oldest: tuple[int, int], home: str, find_test: Callable[[], Any]) -> None:
        """`find_test` gives the library's own test for a node's class, once the module `home` has made it."""
        self.name, self._oldest, self._home, self._find_test = name, oldest, home, find_test
        self._translator: Any = None
        self.exports: dict[int, Any] = {}  # what the bridge has sent it from any registry, by the class's address
        unlock_after_fork(self, "exports")

    def is_node(self, cls: type) -> bool:
        test = self._find_test()
        return test is not None and type(cls).__hash__ is not None and bool(test(cls))

    def objection(self) -> str | None:
        """What is wrong, if the release is too old for its nodes to be read. Imports the library."""
        allow_imports()
        import_module(self.name)  # waits for another thread's import of it, which importing a submodule does not
        if not () < (found := version_of(self.name)) < self._oldest:
            return None
        wanted = ".".join(map(str, self._oldest))
        return (
            f"needs {self.name} {wanted} or later, but {'.'.join(map(str, found))} is installed; "
            f"run: pip install '{self.name}>={wanted}'"
        )

    def translator(self) -> Any:
        if self._translator is None:
            from freetree._core.foreign.translators import TRANSLATORS

            self._translator = TRANSLATORS[self.name]()
        return self._translator

    def resolve(self, cls: type) -> Registration | LeafUntil | None:
        """A resolver. The libraries announce nothing, so a later registration is found by asking again."""
        if type(cls).__hash__ is None:  # which neither can register
            return None
        export = self.exports.get(id(cls))
        if not self.is_node(cls) or (export and export.is_withdrawn()):
            return leaf_until(cls, self._find_test() or self._home)
        if self._translator is None and (reason := self.objection()):
            message = f"{show_class(cls)} is a node in {self.name}, and taking it apart {reason}, or pass is_leaf"
            return Registration(cls, CUSTOM, partial(_refuse, message), partial(_refuse, message), derived=True)
        found: Registration = self.translator().registration(cls)
        return found


JAX = Library("jax", (0, 8), "jax._src.tree_util", _jax_test)
TORCH = Library("torch", (2, 3), "torch.utils._pytree", _torch_test)

# The bridge's listeners. Each is told of every class that any registry registers, or finds to inherit a registration.
listeners: list[Callable[[type], None]] = []
unlock_after_fork(sys.modules[__name__], "listeners")


def announce(cls: type) -> None:
    for listener in listeners:
        listener(cls)
