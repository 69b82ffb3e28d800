"""Decides which fields of a class are static, and refuses an object whose weights a guess would hide."""

from collections.abc import Collection
from contextvars import ContextVar
from types import NoneType

from freetree._base.errors import show_class
from freetree._core.registry import default_registry
from freetree._core.rules.dataclasses import Field, marked_static
from freetree._core.rules.fields import class_attribute
from freetree._core.trees import tree_leaves
from freetree.classes._hints import Hint, Option, declaring_class


def _is_static_option(option: Option, cls: type) -> bool:
    origin = option.origin
    if option.values is not None:
        return True
    if origin is cls or default_registry.is_node(origin):
        return False
    return issubclass(origin, str | bytes | type) or class_attribute(origin, "__call__") is not None


def is_static(cls: type, field: Field, hint: Hint, meta_fields: Collection[str]) -> bool:
    if (marked := marked_static(field.metadata)) is not None:
        return marked
    if field.name in meta_fields:
        return True
    owner = declaring_class(cls, field)
    if owner is not cls and (decided := vars(owner).get("__pytree_meta__")):
        # More names may be defined by now, and must not make a child differ from its parent.
        return field.name in decided["meta_fields"]
    options = [option for option in hint.options if option.origin is not NoneType]
    return bool(options) and all(_is_static_option(option, cls) for option in options)


def is_guessed_callable(field: Field, hint: Hint, meta_fields: Collection[str]) -> bool:
    """For a static field: whether that is only because it is hinted as something to call."""
    if marked_static(field.metadata) is not None or field.name in meta_fields:
        return False
    origins = [option.origin for option in hint.options if option.values is None]
    return any(not issubclass(origin, type) and class_attribute(origin, "__call__") is not None for origin in origins)


_is_looking = ContextVar("is_looking", default=False)  # a callable may hold the object that holds it


def _has_leaves(node: object) -> bool:
    token = _is_looking.set(True)
    try:
        return not all(map(callable, tree_leaves(node)))
    finally:
        _is_looking.reset(token)


class WeightWatch:
    """A registration's `watch`: refuses an object if one of `names` holds a node that has leaves."""

    def __init__(self, cls: type, names: set[str]) -> None:
        self._cls, self.names = cls, names

    def __call__(self, name: str, value: object) -> bool:
        kind = type(value)
        if name not in self.names or not default_registry.is_node(kind):
            return True
        if _is_looking.get() or not _has_leaves(value):
            return False
        raise TypeError(
            f"cannot flatten {show_class(self._cls)}: its field {name!r} is static, because it is hinted as a "
            f"callable, so the leaves of the {show_class(kind)} in it would be passed over. Declare it with "
            "field(pytree_node=True) to make them leaves, or with field(pytree_node=False) to keep them static"
        )
