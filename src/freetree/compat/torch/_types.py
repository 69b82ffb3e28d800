"""The type aliases and plain records of torch's interface, and its tests for kinds of tuple."""

from collections import namedtuple
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import UnionType
from typing import Any, ClassVar, Generic, NamedTuple, NoReturn, Protocol, Self, TypeAlias, TypeVar

from freetree._dialect import registrations

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class KeyEntry(Protocol):
    """One step of a key path: hashable, printable, and able to fetch the child that it names."""

    def get(self, parent: Any, /) -> Any:
        """The child of `parent` that this key names."""


PyTree: TypeAlias = Any
Context: TypeAlias = Any
DumpableContext: TypeAlias = Any
KeyPath: TypeAlias = tuple[KeyEntry, ...]
FlattenFn: TypeAlias = Callable[[PyTree], tuple[list[Any], Context]]
FlattenWithKeysFn: TypeAlias = Callable[[PyTree], tuple[list[tuple[KeyEntry, Any]], Context]]
UnflattenFn: TypeAlias = Callable[[Iterable[Any], Context], PyTree]
ToDumpableContextFn: TypeAlias = Callable[[Context], DumpableContext]
FromDumpableContextFn: TypeAlias = Callable[[DumpableContext], Context]
FlattenFunc: TypeAlias = FlattenFn
FlattenWithKeysFunc: TypeAlias = FlattenWithKeysFn
UnflattenFunc: TypeAlias = UnflattenFn
ToStrFunc: TypeAlias = Callable[[Any, list[str]], str]
MaybeFromStrFunc: TypeAlias = Callable[[str], tuple[Any, Context, str] | None]

IsLeaf: TypeAlias = Callable[[PyTree], object] | None
Classes: TypeAlias = type[Any] | tuple[type[Any], ...] | UnionType


class NodeDef(NamedTuple):
    """The functions that a type was registered with."""

    type: Any
    flatten_fn: FlattenFn
    unflatten_fn: UnflattenFn
    flatten_with_keys_fn: FlattenWithKeysFn | None


@dataclass(frozen=True, slots=True)
class ConstantNode(Generic[T]):
    """The context of an instance of a class passed to `register_constant`."""

    value: T


class structseq(tuple[T_co, ...]):
    """Stands for the named tuples of C, such as `time.struct_time`, in annotations. It has no instances."""

    __slots__ = ()
    n_fields: ClassVar[int]
    n_sequence_fields: ClassVar[int]
    n_unnamed_fields: ClassVar[int]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise NotImplementedError("structseq is only for annotations")

    def __init_subclass__(cls) -> NoReturn:
        raise TypeError("structseq is only for annotations, and not an acceptable base type")


def is_namedtuple_class(cls: object) -> bool:
    """Whether `cls` is a namedtuple class, or a subclass of one.

    >>> is_namedtuple_class(NodeDef), is_namedtuple_class(tuple)
    (True, False)
    """
    return isinstance(cls, type) and registrations.is_namedtuple_class(cls)


def is_namedtuple_instance(obj: object) -> bool:
    """Whether the class of `obj` is a namedtuple class.

    >>> is_namedtuple_instance(namedtuple("Pair", "a b")(1, 2)), is_namedtuple_instance(NodeDef)
    (True, False)
    """
    return registrations.is_namedtuple_class(type(obj))


def is_namedtuple(obj: object) -> bool:
    """Whether `obj` is a namedtuple class or an instance of one.

    >>> is_namedtuple(NodeDef), is_namedtuple((1, 2))
    (True, False)
    """
    return is_namedtuple_class(obj) or is_namedtuple_instance(obj)


def is_structseq_class(cls: object) -> bool:
    """Whether `cls` is a named tuple defined in C.

    >>> import time
    >>> is_structseq_class(time.struct_time), is_structseq_class(NodeDef)
    (True, False)
    """
    return isinstance(cls, type) and registrations.is_structseq_class(cls)


def is_structseq_instance(obj: object) -> bool:
    """Whether the class of `obj` is a named tuple defined in C.

    >>> import time
    >>> is_structseq_instance(time.gmtime()), is_structseq_instance(time.struct_time)
    (True, False)
    """
    return registrations.is_structseq_class(type(obj))


def is_structseq(obj: object) -> bool:
    """Whether `obj` is a named tuple defined in C, or an instance of one.

    >>> import sys
    >>> is_structseq(sys.float_info), is_structseq(())
    (True, False)
    """
    return is_structseq_class(obj) or is_structseq_instance(obj)


def _get_node_type(tree: PyTree) -> Any:
    """What `SUPPORTED_NODES` files `tree` under: its class, or the function `namedtuple`."""
    return namedtuple if is_namedtuple_instance(tree) else type(tree)
