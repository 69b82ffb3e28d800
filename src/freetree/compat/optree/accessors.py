"""Accessors: paths that can fetch their leaf from a tree, and write the code that would."""

import builtins
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, SupportsIndex, TypeVar, overload

from freetree._dialect import registrations, show, show_class
from freetree.compat.optree._kinds import (
    UNNAMED_FIELD,
    PyTreeKind,
    is_namedtuple_class,
    is_structseq_class,
    namedtuple_fields,
    structseq_fields,
)

__all__ = [
    "AutoEntry",
    "DataclassEntry",
    "FlattenedEntry",
    "GetAttrEntry",
    "GetItemEntry",
    "MappingEntry",
    "NamedTupleEntry",
    "PyTreeAccessor",
    "PyTreeEntry",
    "SequenceEntry",
    "StructSequenceEntry",
]

K = TypeVar("K")
T = TypeVar("T")


@dataclasses.dataclass(frozen=True, slots=True, eq=False, repr=False)
class PyTreeEntry:
    """One step of an accessor: the key of a child, with the class and kind of its parent.

    Two steps are equal if they hold equal values, and fetch and write code by the same methods.

    >>> PyTreeEntry(1, list, PyTreeKind.LIST)(["a", "b"])
    'b'
    """

    entry: Any
    type: builtins.type
    kind: PyTreeKind

    def __post_init__(self, /) -> None:
        if self.kind in (PyTreeKind.LEAF, PyTreeKind.NONE):
            raise ValueError(f"a path entry leads to a child, and a node of kind {PyTreeKind(self.kind).name} has none")

    def __call__(self, obj: Any, /) -> Any:
        try:
            return obj[self.entry]
        except TypeError as error:
            raise TypeError(
                f"cannot fetch the child {show(self.entry)} of {show_class(type(obj))} by subscript; register the "
                "class with a path_entry_type that can, such as GetAttrEntry"
            ) from error

    def codify(self, /, node: str = "") -> str:
        """The code that takes this step from the expression `node`."""
        return f"{node}[<flat index {self.entry!r}>]"

    def __add__(self, other: object, /) -> "PyTreeAccessor":
        return PyTreeAccessor([self]).__add__(other)

    def _identity(self) -> tuple[Any, ...]:
        return self.entry, self.type, self.kind, type(self).__call__, type(self).codify

    def __eq__(self, other: object, /) -> bool:
        return isinstance(other, PyTreeEntry) and self._identity() == other._identity()

    def __hash__(self, /) -> int:
        return hash(self._identity())

    def _label(self) -> str:
        return f"entry={self.entry!r}"

    def __repr__(self, /) -> str:
        return f"{type(self).__name__}({self._label()}, type={self.type!r})"


class FlattenedEntry(PyTreeEntry):
    """A step into a node of which nothing more is known.

    >>> FlattenedEntry(0, set, PyTreeKind.CUSTOM).codify("x")
    'x[<flat index 0>]'
    """

    __slots__ = ()


class GetItemEntry(PyTreeEntry):
    """A step by subscript.

    >>> GetItemEntry("w", dict, PyTreeKind.CUSTOM).codify("x")
    "x['w']"
    """

    __slots__ = ()

    def __call__(self, obj: Any, /) -> Any:
        return obj[self.entry]

    def codify(self, /, node: str = "") -> str:
        return f"{node}[{self.entry!r}]"


class GetAttrEntry(PyTreeEntry):
    """A step by attribute, or by several that dots join.

    >>> GetAttrEntry("imag", complex, PyTreeKind.CUSTOM)(2j)
    2.0
    """

    __slots__ = ()

    @property
    def name(self) -> str:
        name: str = self.entry
        return name

    def __call__(self, obj: Any, /) -> Any:
        return attrgetter(self.name)(obj)

    def codify(self, /, node: str = "") -> str:
        for part in self.name.split("."):
            node = f"{node}.{part}" if part.isidentifier() else f"getattr({node}, {part!r})"
        return node


class SequenceEntry(GetItemEntry, Generic[T]):
    """A step into a sequence.

    >>> SequenceEntry(0, list, PyTreeKind.LIST)
    SequenceEntry(index=0, type=<class 'list'>)
    """

    __slots__ = ()

    @property
    def index(self) -> int:
        index: int = self.entry
        return index

    def __call__(self, obj: Sequence[T], /) -> T:
        return obj[self.index]

    def _label(self) -> str:
        return f"index={self.index!r}"


class MappingEntry(GetItemEntry, Generic[K, T]):
    """A step into a mapping.

    >>> MappingEntry("w", dict, PyTreeKind.DICT)
    MappingEntry(key='w', type=<class 'dict'>)
    """

    __slots__ = ()

    @property
    def key(self) -> K:
        key: K = self.entry
        return key

    def __call__(self, obj: Mapping[K, T], /) -> T:
        return obj[self.key]

    def _label(self) -> str:
        return f"key={self.key!r}"


class NamedTupleEntry(SequenceEntry[T]):
    """A step into a namedtuple, by index.

    >>> from decimal import DecimalTuple
    >>> NamedTupleEntry(0, DecimalTuple, PyTreeKind.NAMEDTUPLE).codify("x")
    'x.sign'
    """

    __slots__ = ()

    @property
    def fields(self) -> tuple[str, ...]:
        return namedtuple_fields(self.type)

    @property
    def field(self) -> str:
        return self.fields[self.index]

    def codify(self, /, node: str = "") -> str:
        return f"{node}.{self.field}"

    def _label(self) -> str:
        return f"field={self.field!r}"


class StructSequenceEntry(SequenceEntry[T]):
    """A step into a struct sequence, by index.

    >>> import time
    >>> StructSequenceEntry(0, time.struct_time, PyTreeKind.STRUCTSEQUENCE).codify("x")
    'x.tm_year'
    """

    __slots__ = ()

    @property
    def fields(self) -> tuple[str, ...]:
        return structseq_fields(self.type)

    @property
    def field(self) -> str:
        return self.fields[self.index]

    @property
    def is_unnamed(self) -> bool:
        return self.field == UNNAMED_FIELD

    def codify(self, /, node: str = "") -> str:
        return f"{node}[{self.index!r}]" if self.is_unnamed else f"{node}.{self.field}"

    def _label(self) -> str:
        return f"entry={self.index!r}" if self.is_unnamed else f"field={self.field!r}"


class FieldEntry(GetAttrEntry):
    """A step to a declared field, by name or by its index among the children."""

    __slots__ = ()
    RECORD: ClassVar[str]  # the class attribute in which `register_node` leaves the child and metadata fields
    _MARK: ClassVar[str]  # the attribute that such a class has
    _MADE_BY: ClassVar[str]

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(field.name for field in registrations.declared_fields(self.type) or ())

    @property
    def init_fields(self) -> tuple[str, ...]:
        return tuple(field.name for field in registrations.declared_fields(self.type) or () if field.keyword)

    @property
    def children_fields(self) -> tuple[str, ...]:
        """The fields that `register_node` made children; all of them, for a class registered in another way."""
        record = vars(self.type).get(self.RECORD)
        return self.fields if record is None else tuple(record[0])

    @property
    def field(self) -> str:
        return self.children_fields[self.entry] if isinstance(self.entry, int) else self.entry

    @property
    def name(self) -> str:
        return self.field

    def _label(self) -> str:
        return f"field={self.field!r}"


class DataclassEntry(FieldEntry):
    """A step into a dataclass.

    >>> DataclassEntry(0, dataclasses.make_dataclass("Layer", ["weight"]), PyTreeKind.CUSTOM).codify("x")
    'x.weight'
    """

    __slots__ = ()
    RECORD = "__optree_dataclass_fields__"
    _MARK, _MADE_BY = "__dataclass_fields__", "a dataclass; decorate it with @dataclass"


def _entry_class(cls: type) -> type[PyTreeEntry]:
    if is_structseq_class(cls):
        return StructSequenceEntry
    if is_namedtuple_class(cls):
        return NamedTupleEntry
    if dataclasses.is_dataclass(cls):
        return DataclassEntry
    if issubclass(cls, Mapping):
        return MappingEntry
    return SequenceEntry if issubclass(cls, Sequence) else FlattenedEntry


class AutoEntry(PyTreeEntry):
    """Calling it makes whichever entry suits the class of a custom node.

    >>> AutoEntry(0, range, PyTreeKind.CUSTOM)
    SequenceEntry(index=0, type=<class 'range'>)
    """

    __slots__ = ()

    def __new__(cls, /, entry: Any, type: builtins.type, kind: PyTreeKind) -> Any:
        if cls is not AutoEntry:
            return super().__new__(cls)
        if kind != PyTreeKind.CUSTOM:
            raise ValueError(f"AutoEntry is for custom nodes only, but got the kind {kind!r}")
        return _entry_class(type)(entry, type, kind)


class PyTreeAccessor(tuple[PyTreeEntry, ...]):
    """The steps from a tree's root to one of its parts. Calling it on a tree takes them.

    >>> accessor = MappingEntry("w", dict, PyTreeKind.DICT) + SequenceEntry(1, list, PyTreeKind.LIST)
    >>> accessor({"w": [5, 7]}), accessor.path, accessor.codify("tree")
    (7, ('w', 1), "tree['w'][1]")
    """

    __slots__ = ()

    def __new__(cls, /, path: Iterable[PyTreeEntry] = ()) -> Self:
        self = super().__new__(cls, path)
        for step in self:
            if not isinstance(step, PyTreeEntry):
                raise TypeError(f"each step of an accessor must be a PyTreeEntry, got {show(step)}")
        return self

    @property
    def path(self) -> tuple[Any, ...]:
        """The bare keys, as `tree_paths` gives them."""
        return tuple(step.entry for step in self)

    def __call__(self, obj: Any, /) -> Any:
        for step in self:
            obj = step(obj)
        return obj

    def codify(self, /, root: str = "*") -> str:
        """The code that takes these steps from the expression `root`."""
        for step in self:
            root = step.codify(root)
        return root

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> PyTreeEntry: ...
    @overload
    def __getitem__(self, index: slice, /) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice, /) -> PyTreeEntry | Self:
        return type(self)(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def __add__(self, other: object, /) -> Self:
        if isinstance(other, PyTreeEntry):
            return type(self)([*self, other])
        return type(self)([*self, *other]) if isinstance(other, PyTreeAccessor) else NotImplemented

    def __mul__(self, value: SupportsIndex, /) -> Self:
        return type(self)(super().__mul__(value))

    def __rmul__(self, value: SupportsIndex, /) -> Self:
        return self * value

    def __eq__(self, other: object, /) -> bool:
        return isinstance(other, PyTreeAccessor) and super().__eq__(other)

    def __ne__(self, other: object, /) -> bool:
        return not self == other

    def __hash__(self, /) -> int:
        return super().__hash__()

    def __repr__(self, /) -> str:
        return f"{type(self).__name__}({self.codify()}, {tuple(self)!r})"
