"""The aux data of a mapping's node. Pickles refer to this module and its class."""

from typing import Any, TypeAlias

from freetree import _moved

_moved.forward(__name__)

Layer: TypeAlias = tuple[type, "Shape", dict[Any, Any]]  # with the items that earlier layers hide


class Shape:
    """A mapping without its values."""

    __slots__ = ("attributes", "built_keys", "by_constructor", "keys", "layers", "mirrors", "own_dict")

    def __init__(self, keys: tuple[Any, ...], built_keys: tuple[Any, ...]) -> None:
        self.keys = keys  # in leaf order
        self.built_keys = built_keys  # in the mapping's order, which equality ignores
        self.attributes: dict[str, Any] = {}
        self.mirrors: frozenset[str] = frozenset()  # attributes that repeat the item of the same name
        self.own_dict = False  # the mapping is its own __dict__
        self.by_constructor = False
        # What is behind a ChainMap or a proxy, unless that is one dict. Equality ignores it; old pickles lack it.
        self.layers: tuple[Layer, ...] = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and (self.keys, self.attributes) == (other.keys, other.attributes)

    def __hash__(self) -> int:
        return hash(self.keys)

    def __getstate__(self) -> Any:  # slots alone do not pickle under protocols 0 and 1
        return object.__getstate__(self)

    def __repr__(self) -> str:
        return ", ".join([f"keys {list(self.keys)}", *(f"{name}={value!r}" for name, value in self.attributes.items())])
