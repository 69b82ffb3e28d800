"""Copies of the `pytree` module whose functions default to another namespace."""

import sys
from collections.abc import Iterable
from functools import partial, wraps
from types import ModuleType
from typing import Any

from freetree._dialect import show
from freetree.compat.optree._namespaces import GLOBAL_NAMESPACE, find


def _with_default(value: Any, namespace: str) -> Any:
    """`value` with `namespace` as its default, if it is a function that takes one."""
    import inspect

    if isinstance(value, type) or not callable(value):
        return value
    signature = inspect.signature(value)
    if "namespace" not in signature.parameters:
        return value
    place = list(signature.parameters).index("namespace")
    positional = signature.parameters["namespace"].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD

    @wraps(value)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (positional and len(args) > place):
            kwargs.setdefault("namespace", namespace)
        return value(*args, **kwargs)

    vars(call)["__signature__"] = inspect.signature(partial(value, namespace=namespace))
    if hasattr(value, "get"):
        vars(call)["get"] = _with_default(value.get, namespace)
    return call


class ReexportedModule(ModuleType):
    """The public names of `original`, whose functions default to `namespace`.

    >>> from freetree.compat.optree import pytree
    >>> ReexportedModule("mine", namespace="mine", original=pytree, __all__=["leaves"]).leaves([1, None])
    [1]
    """

    def __init__(
        self,
        /,
        name: str,
        *,
        namespace: str,
        original: ModuleType,
        doc: str | None = None,
        __all__: Iterable[str] | None = None,
        __dir__: Iterable[str] | None = None,
        extra_members: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(name, doc or f"{original.__name__}, with {namespace!r} as the default namespace.")
        names = set(original.__all__) - {"reexport"} if __all__ is None else set(__all__)
        listed = sorted(names.intersection(names if __dir__ is None else __dir__).union(extra_members or ()))
        members = {each: _with_default(getattr(original, each), namespace) for each in names}
        vars(self).update(members | (extra_members or {}), __all__=sorted(names), __dir__=listed.copy)


def reexport(*, namespace: str, module: str | None = None) -> ModuleType:
    """Make a module like `pytree`, with its `dataclasses` and `functools`, whose default namespace is `namespace`.

    It can be imported under the name `module`, which is by default that of the caller's module and ".pytree".

    >>> reexport(namespace="my-library", module="my_library.pytree").leaves({"w": [1, 2]})
    [1, 2]
    """
    namespace = find("" if namespace is GLOBAL_NAMESPACE else namespace).name
    if module is None:
        module = f"{sys._getframe(1).f_globals.get('__name__', '__main__')}.pytree"
    if not isinstance(module, str) or not all(part.isidentifier() for part in module.split(".")):
        raise ValueError(f"module must be a dotted name, got {show(module)}")
    pytree = sys.modules[f"{__package__}.pytree"]  # which imports this module
    copy = partial(ReexportedModule, namespace=namespace)
    parts = {part: copy(f"{module}.{part}", original=getattr(pytree, part)) for part in ("dataclasses", "functools")}
    made = copy(module, original=pytree, extra_members={**parts, "__version__": pytree.__version__})
    if any(part.__name__ in sys.modules for part in parts.values()) or sys.modules.setdefault(module, made) is not made:
        raise ValueError(f"a module named {module!r} exists already; pass another name as module=")
    sys.modules.update({part.__name__: part for part in parts.values()})
    return made
