"""Decides which fields of a class are static."""

from collections.abc import Collection
from types import NoneType

from freetree._core.registry import default_registry
from freetree._core.rules.dataclasses import Field, marked_static
from freetree._core.rules.fields import class_attribute
from freetree._core.unbridged import is_foreign_node
from freetree.classes._hints import Hint, Option, declaring_class


def _is_static_option(option: Option, cls: type) -> bool:
    origin = option.origin
    if option.values is not None:
        return True
    if origin is cls or default_registry.is_node(origin) or is_foreign_node(origin):  # a bridge may come later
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
