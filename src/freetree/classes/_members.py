"""The methods that a pytree class gets."""

import dataclasses
import json
import reprlib
from collections.abc import Mapping
from typing import Any, Self

from freetree._base.errors import is_ordinary
from freetree._core.rules.fields import copy_further_attributes
from freetree.classes._decode import Decoder
from freetree.classes._encode import Encoder
from freetree.classes._json_text import parse

_LONGEST_VALUE = 200


def _describe(instance: object, name: str) -> str:
    try:
        value = getattr(instance, name)
    except AttributeError:
        return "<unset>"
    try:
        text = str(value)
    except Exception as error:
        if not is_ordinary(error):
            raise
        return "<unrepresentable>"
    return f"{type(value).__name__}(...)" if len(text) > _LONGEST_VALUE else text.replace("\n", "\n  ")


@reprlib.recursive_repr()
def readable_repr(self: Any) -> str:
    names = [field.name for field in dataclasses.fields(self) if field.repr and not field.name.startswith("_")]
    lines = "".join(f"  {name} : {_describe(self, name)}\n" for name in names)
    return f"{type(self).__name__}(\n{lines})"


class Members:
    """`PyTree` and `FrozenPyTree` inherit these, and `auto_pytree` copies them."""

    __slots__ = ()

    def replace(self, /, **changes: Any) -> Self:
        """A new object with some fields changed, as `dataclasses.replace` makes it; with no changes, this one.

        >>> from freetree import PyTree
        >>> class Run(PyTree):
        ...     shape: tuple[int, ...]
        >>> Run((2, 3)).replace(shape=(4,)).shape
        (4,)
        """
        if not changes:
            return self
        copy = dataclasses.replace(self, **changes)  # type: ignore[type-var]
        # Asked first, and in this way, so that `torch.compile` can trace the usual case.
        names = list(getattr(self, "__dict__", ())) + list(getattr(type(self), "__slots__", ()))
        if not all(name in self.__dataclass_fields__ or name == "__weakref__" for name in names):  # type: ignore[attr-defined]
            copy_further_attributes(self, copy)
        return copy

    def to_dict(self) -> dict[str, Any]:
        """The fields as dicts, lists and scalars that JSON can hold. What cannot be encoded raises TypeError.

        >>> from freetree import PyTree
        >>> class Run(PyTree):
        ...     shape: tuple[int, ...]
        >>> Run((2, 3)).to_dict()
        {'shape': [2, 3]}
        """
        return Encoder(type(self)).run(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Undo `to_dict`. A missing, misspelt or ill-typed field raises ValueError; other unknown keys are ignored.

        >>> from freetree import PyTree
        >>> class Run(PyTree):
        ...     shape: tuple[int, ...]
        >>> Run.from_dict({"shape": [2, 3]}).shape
        (2, 3)
        """
        instance: Self = Decoder(cls).run(data)
        return instance

    def to_json(self, **kwargs: Any) -> str:
        """`to_dict` as text. The keywords are those of `json.dumps`.

        >>> from freetree import PyTree
        >>> class Run(PyTree):
        ...     shape: tuple[int, ...]
        >>> Run((2, 3)).to_json()
        '{"shape": [2, 3]}'
        """
        return json.dumps(self.to_dict(), **kwargs)

    @classmethod
    def from_json(cls, json_str: str | bytes | bytearray) -> Self:
        """Undo `to_json`. Bytes may be UTF-8, UTF-16 or UTF-32, with or without a byte order mark.

        >>> from freetree import PyTree
        >>> class Run(PyTree):
        ...     shape: tuple[int, ...]
        >>> Run.from_json(b'{"shape": [2, 3]}').shape
        (2, 3)
        """
        return cls.from_dict(parse(json_str, cls))
