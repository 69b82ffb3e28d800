"""Names for annotations, and the tests for namedtuples and struct sequences."""

import builtins
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, ItemsView, Iterable, Iterator, KeysView, Sequence, ValuesView
from typing import (
    Any,
    ClassVar,
    ForwardRef,
    Generic,
    NamedTuple,
    Never,
    ParamSpec,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
    runtime_checkable,
)

from freetree._dialect import show
from freetree.compat.optree._kinds import (
    PyTreeKind,
    is_namedtuple,
    is_namedtuple_class,
    is_namedtuple_instance,
    is_structseq,
    is_structseq_class,
    is_structseq_instance,
    namedtuple_fields,
    structseq_fields,
)
from freetree.compat.optree._treespec import PyTreeSpec
from freetree.compat.optree.accessors import (
    AutoEntry,
    DataclassEntry,
    FlattenedEntry,
    GetAttrEntry,
    GetItemEntry,
    MappingEntry,
    NamedTupleEntry,
    PyTreeAccessor,
    PyTreeEntry,
    SequenceEntry,
    StructSequenceEntry,
)

__all__ = [
    "KT", "VT", "AutoEntry", "Children", "CustomTreeNode", "DataclassEntry", "DefaultDict", "Deque", "Dict", "F",
    "FlattenFunc", "FlattenedEntry", "GetAttrEntry", "GetItemEntry", "Iterable", "List", "MappingEntry", "MetaData",
    "NamedTuple", "NamedTupleEntry", "OrderedDict", "P", "PyTree", "PyTreeAccessor", "PyTreeDef", "PyTreeEntry",
    "PyTreeKind", "PyTreeSpec", "PyTreeTypeVar", "S", "Sequence", "SequenceEntry", "StructSequence",
    "StructSequenceEntry", "T", "Tuple", "U", "UnflattenFunc", "is_namedtuple", "is_namedtuple_class",
    "is_namedtuple_instance", "is_structseq", "is_structseq_class", "is_structseq_instance", "namedtuple_fields",
    "structseq_fields",
]  # fmt: skip

T = TypeVar("T")
S = TypeVar("S")
U = TypeVar("U")
KT = TypeVar("KT")
VT = TypeVar("VT")
P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])
_Out = TypeVar("_Out", covariant=True)
_In = TypeVar("_In", contravariant=True)

PyTreeDef = PyTreeSpec
Tuple, List, Dict, DefaultDict, Deque = tuple, list, dict, defaultdict, deque
Children: TypeAlias = Iterable[T]
MetaData: TypeAlias = Hashable | None
_Flattened: TypeAlias = tuple[Iterable[T], MetaData] | tuple[Iterable[T], MetaData, Iterable[Any] | None]


@runtime_checkable
class CustomTreeNode(Protocol[T]):
    """The methods that `register_pytree_node_class` looks for."""

    def __tree_flatten__(self, /) -> _Flattened[T]: ...

    @classmethod
    def __tree_unflatten__(cls, metadata: MetaData, children: Children[T], /) -> Self: ...


class FlattenFunc(Protocol[_Out]):
    """The first function that `register_pytree_node` takes."""

    def __call__(self, container: Any, /) -> _Flattened[_Out]: ...


class UnflattenFunc(Protocol[_In]):
    """The second function that `register_pytree_node` takes."""

    def __call__(self, metadata: MetaData, children: Children[_In], /) -> Any: ...


def _is_tree_union(hint: object) -> bool:
    return any(get_origin(member) is CustomTreeNode for member in get_args(hint)[-1:])


def _name_of(hint: object) -> str:
    if isinstance(hint, TypeVar):
        return hint.__name__
    if not isinstance(hint, type):
        return repr(hint)
    return hint.__qualname__ if hint.__module__ == "builtins" else f"{hint.__module__}.{hint.__qualname__}"


def _tree_union(leaf: Any, name: str | None) -> Any:
    if _is_tree_union(leaf):
        return leaf
    itself = ForwardRef(f"PyTree[{_name_of(leaf)}]" if name is None else name)
    mappings = [dict, *filter(None, [getattr(builtins, "frozendict", None)])]
    shapes: list[tuple[Any, Any]] = [
        (tuple, (itself, ...)),
        (list, itself),
        *((mapping, (Any, itself)) for mapping in mappings),
        (deque, itself),
        (CustomTreeNode, itself),
    ]
    return Union[(leaf, *(container[arguments] for container, arguments in shapes))]


class _OnlyForAnnotations:
    __slots__ = ()

    def __init_subclass__(cls, /, *args: Any, **kwargs: Any) -> None:
        if cls.__module__ != __name__:
            raise TypeError(f"{cls.__name__} cannot inherit from a class that is only for annotations")
        super().__init_subclass__(*args, **kwargs)


class PyTree(_OnlyForAnnotations, Generic[T]):
    """`PyTree[leaf]`, or `PyTree[leaf, name]`, is the union of `leaf` and of the containers of such trees.

    Its methods tell a type checker that a tree may be used as any container.

    >>> get_args(PyTree[int])[:3]
    (<class 'int'>, tuple[ForwardRef('PyTree[int]'), ...], list[ForwardRef('PyTree[int]')])
    """

    __slots__ = ()

    def __class_getitem__(cls, item: Any) -> Any:
        parts = item if isinstance(item, tuple) else (item, None)
        if len(parts) != 2 or not isinstance(parts[1], str | None):
            raise TypeError(f"PyTree[...] takes the type of the leaves and perhaps a name, got {show(item)}")
        return _tree_union(*parts)

    def __new__(cls, /) -> Never:
        raise TypeError("PyTree is only for annotations; any nest of containers is a tree")

    def __getitem__(self, key: Any, /) -> Any: ...
    def __getattr__(self, name: str, /) -> Any: ...
    def __contains__(self, key: Any, /) -> bool: ...  # type: ignore[empty-body]
    def __len__(self, /) -> int: ...  # type: ignore[empty-body]
    def __iter__(self, /) -> Iterator[Any]: ...  # type: ignore[empty-body]
    def index(self, key: Any, /) -> int: ...  # type: ignore[empty-body]
    def count(self, key: Any, /) -> int: ...  # type: ignore[empty-body]
    def get(self, key: Any, default: Any = None, /) -> Any: ...
    def keys(self, /) -> KeysView[Any]: ...  # type: ignore[empty-body]
    def values(self, /) -> ValuesView[Any]: ...  # type: ignore[empty-body]
    def items(self, /) -> ItemsView[Any, Any]: ...  # type: ignore[empty-body]


class PyTreeTypeVar(_OnlyForAnnotations):
    """`PyTree[param]` under a name of its own.

    >>> get_args(PyTreeTypeVar("Ints", int))[2]
    list[ForwardRef('Ints')]
    """

    def __new__(cls, /, name: str, param: Any) -> Any:
        if not isinstance(name, str):
            raise TypeError(f"PyTreeTypeVar takes a name and then the type of the leaves, but got {show(name)} first")
        return _tree_union(param, name)


class _StructSequenceClass(type):
    def __subclasscheck__(cls, subclass: type, /) -> bool:
        return is_structseq_class(subclass)

    def __instancecheck__(cls, instance: object, /) -> bool:
        return is_structseq_instance(instance)


class StructSequence(_OnlyForAnnotations, tuple[_Out, ...], metaclass=_StructSequenceClass):
    """Stands for every struct sequence, in annotations and for `isinstance`.

    >>> import time
    >>> isinstance(time.gmtime(), StructSequence)
    True
    """

    __slots__ = ()
    n_fields: ClassVar[int]
    n_sequence_fields: ClassVar[int]
    n_unnamed_fields: ClassVar[int]

    def __new__(cls, /, sequence: Iterable[_Out], dict: Any = ...) -> Self:
        raise NotImplementedError("StructSequence is only for annotations; call a class such as time.struct_time")


structseq = StructSequence
