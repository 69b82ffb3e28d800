"""Base classes whose subclasses are pytrees."""

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, dataclass_transform

from freetree.classes._define import OPTIONS, define, field, prepare_to_repeat
from freetree.classes._members import Members

if TYPE_CHECKING:
    from abc import ABCMeta as _Base
else:
    _Base = type(Protocol)  # which extends ABCMeta, so a pytree class can also extend an ABC or a protocol


class _PyTreeType(_Base):
    """A metaclass, because slots=True replaces the class, which `__init_subclass__` cannot do."""

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **keywords: Any) -> Any:
        options = {option: keywords.pop(option) for option in OPTIONS.intersection(keywords)}
        cls: type = super().__new__(mcs, name, bases, namespace, **keywords)
        is_root = bases == (Members,)
        is_unfinished_copy = "__dataclass_fields__" in namespace and "__pytree_meta__" not in namespace
        if is_root or is_unfinished_copy:
            return cls
        if FrozenPyTree in cls.__mro__:
            if "frozen" in options:
                raise TypeError(f"{name} extends FrozenPyTree, which is always frozen; leave out frozen=")
            options["frozen"] = True
        cls = define(cls, **options)
        if "__classcell__" in namespace:
            namespace["__classcell__"].cell_contents = cls
        return cls

    def __setattr__(cls, name: str, value: object) -> None:
        if name == "__dataclass_params__" and "__pytree_meta__" in vars(cls):  # the first thing that @dataclass sets
            prepare_to_repeat(cls, value)
        super().__setattr__(name, value)


@dataclass_transform(field_specifiers=(field, dataclasses.field))
class PyTree(Members, metaclass=_PyTreeType):
    """Applies `auto_pytree` to each subclass. Its options are class keywords.

    >>> from freetree import tree_leaves
    >>> class State(PyTree, meta_fields=["step"]):
    ...     params: dict
    ...     step: int = 0
    >>> tree_leaves(State({"w": 1.0}))
    [1.0]
    """

    __slots__ = ()
    if TYPE_CHECKING:
        __pytree_meta__: ClassVar[dict[str, Any]]


@dataclass_transform(frozen_default=True, field_specifiers=(field, dataclasses.field))
class FrozenPyTree(Members, metaclass=_PyTreeType):
    """Like `PyTree`, but its subclasses are always frozen, and so hashable.

    >>> class Point(FrozenPyTree):
    ...     x: int
    >>> Point(1).replace(x=2) in {Point(2)}
    True
    """

    __slots__ = ()
    if TYPE_CHECKING:
        __pytree_meta__: ClassVar[dict[str, Any]]
