"""For a dialect that reads its library's own registry, where the bridge may have been at work too."""

from types import NotImplementedType

from freetree._bridge._connect import _is_plain_data
from freetree._bridge._export import Export


def is_withdrawn(flatten: object) -> bool:
    """Whether the bridge gave the library this function, for a class that has since been unregistered here."""
    source = getattr(flatten, "__self__", None)
    return isinstance(source, Export) and source.is_withdrawn()


def leaf_for_now(cls: type) -> NotImplementedType | None:
    """A resolver's answer for a class that the library lacks. It announces nothing, so each call has to ask again."""
    return None if _is_plain_data(cls) else NotImplemented
