"""The aux data of a model's node. Pickles refer to this module, and JSON to the fields of its class."""

from typing import Any, NamedTuple, TypeAlias

Pairs: TypeAlias = tuple[tuple[Any, Any], ...]


class ModelState(NamedTuple):
    """A model without its children. Only their names count in equality, so that two models of a class pair."""

    fields: tuple[Any, ...]  # in leaf order
    extras: tuple[str, ...]  # pydantic's, whose leaves follow the fields'
    order: tuple[Any, ...]  # a namespace's fields, or else the extras, in the object's own order
    declared: tuple[str, ...]  # the class's fields, of which an object may lack some
    hidden: Pairs  # other attributes
    given: tuple[str, ...] | None  # pydantic's set of the fields that were given
    private: Pairs | None  # pydantic's private attributes
    takes_extras: bool

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelState) and (self.fields, self.extras) == (other.fields, other.extras)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.fields, self.extras))

    def __repr__(self) -> str:
        return f"attributes {[*self.fields, *self.extras]}"
