"""torch's path keys, and their translation to and from the engine's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import freetree
from freetree._dialect import KeyClasses
from freetree.compat.torch._types import KeyEntry

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SequenceKey(Generic[T]):
    """A position in a list, tuple or deque."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Sequence[T]) -> T:
        """The item at this position."""
        return sequence[self.idx]


@dataclass(frozen=True, slots=True)
class MappingKey(Generic[K, T]):
    """A key of a mapping."""

    key: K

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Mapping[K, T]) -> T:
        """The value under this key."""
        return mapping[self.key]


@dataclass(frozen=True, slots=True)
class GetAttrKey:
    """A field of a namedtuple or dataclass."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        """The value of this field."""
        return getattr(obj, self.name)


def to_native_key(key: Any) -> Any:
    """The engine's key for one of these, or for its namesake in torch. Other keys stand for themselves."""
    if type(key).__module__ in ("freetree.compat.torch", "torch.utils._pytree"):
        match type(key).__name__:
            case "SequenceKey" if type(key.idx) is int:
                return freetree.SequenceKey(key.idx)
            case "MappingKey":
                return freetree.DictKey(key.key)
            case "GetAttrKey" if isinstance(key.name, str):
                return freetree.GetAttrKey(key.name)
    return key


KEYS = KeyClasses(index=SequenceKey, key=MappingKey, field=GetAttrKey)


def keystr(kp: Iterable[KeyEntry]) -> str:
    """Write a key path as the Python that follows it.

    >>> keystr((MappingKey("layers"), SequenceKey(0), GetAttrKey("bias")))
    "['layers'][0].bias"
    """
    return "".join(map(str, kp))


def key_get(obj: Any, kp: Iterable[KeyEntry]) -> Any:
    """What lies at the end of a key path.

    >>> key_get({"layers": [3, 4j]}, (MappingKey("layers"), SequenceKey(1), GetAttrKey("imag")))
    4.0
    """
    for key in kp:
        obj = key.get(obj)
    return obj
