"""The kinds of node, and the two families of tuple that are nodes without being registered."""

from enum import IntEnum, nonmember
from types import MemberDescriptorType
from typing import Any

from freetree._dialect import registrations, show

UNNAMED_FIELD = "unnamed field"


class PyTreeKind(IntEnum):
    """What the root of a treespec is.

    >>> PyTreeKind.LIST
    <PyTreeKind.LIST: 4>
    """

    CUSTOM = 0
    LEAF = 1
    NONE = 2
    TUPLE = 3
    LIST = 4
    DICT = 5
    NAMEDTUPLE = 6
    ORDEREDDICT = 7
    DEFAULTDICT = 8
    DEQUE = 9
    STRUCTSEQUENCE = 10
    FROZENDICT = 11
    NUM_KINDS = nonmember(12)


def _class_of(obj: object) -> Any:
    return obj if isinstance(obj, type) else type(obj)


def is_namedtuple_class(cls: object, /) -> bool:
    """Whether `cls` is a namedtuple class.

    >>> from decimal import DecimalTuple
    >>> is_namedtuple_class(DecimalTuple), is_namedtuple_class(tuple)
    (True, False)
    """
    return isinstance(cls, type) and registrations.is_namedtuple_class(cls)


def is_namedtuple_instance(obj: object, /) -> bool:
    """Whether `obj` is an instance of a namedtuple class.

    >>> from decimal import Decimal
    >>> is_namedtuple_instance(Decimal(1).as_tuple())
    True
    """
    return is_namedtuple_class(type(obj))


def is_namedtuple(obj: object, /) -> bool:
    """Whether `obj` is a namedtuple class or an instance of one.

    >>> is_namedtuple((1, 2))
    False
    """
    return is_namedtuple_class(_class_of(obj))


def namedtuple_fields(obj: tuple[Any, ...] | type[tuple[Any, ...]], /) -> tuple[str, ...]:
    """The field names of a namedtuple or its class.

    >>> from decimal import DecimalTuple
    >>> namedtuple_fields(DecimalTuple)
    ('sign', 'digits', 'exponent')
    """
    if not is_namedtuple(obj):
        raise TypeError(f"expected a namedtuple or its class, got {show(obj)}")
    return tuple(_class_of(obj)._fields)


def is_structseq_class(cls: object, /) -> bool:
    """Whether `cls` is a struct sequence, which is the namedtuple of C code.

    >>> import time
    >>> is_structseq_class(time.struct_time)
    True
    """
    return isinstance(cls, type) and registrations.is_structseq_class(cls)


def is_structseq_instance(obj: object, /) -> bool:
    """Whether `obj` is an instance of a struct sequence class.

    >>> import time
    >>> is_structseq_instance(time.gmtime())
    True
    """
    return is_structseq_class(type(obj))


def is_structseq(obj: object, /) -> bool:
    """Whether `obj` is a struct sequence class or an instance of one.

    >>> is_structseq((1, 2))
    False
    """
    return is_structseq_class(_class_of(obj))


def structseq_fields(obj: tuple[Any, ...] | type[tuple[Any, ...]], /) -> tuple[str, ...]:
    """A name for each item of a struct sequence. Items without one, which come last, are "unnamed field".

    >>> import os
    >>> structseq_fields(os.terminal_size)
    ('columns', 'lines')
    """
    if not is_structseq(obj):
        raise TypeError(f"expected a struct sequence, such as time.struct_time, or its class; got {show(obj)}")
    cls = _class_of(obj)
    names = [name for name, member in vars(cls).items() if isinstance(member, MemberDescriptorType)]
    return (*names[: cls.n_sequence_fields - cls.n_unnamed_fields], *[UNNAMED_FIELD] * cls.n_unnamed_fields)
