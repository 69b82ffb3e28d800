"""For a dialect that reads its library's own registry, where the bridge may have been at work too."""

from typing import Any

from freetree._bridge._export import is_withdrawn
from freetree._core.registry import Registry

__all__ = ["follow", "is_withdrawn"]


def follow(registry: Registry, foreign: dict[Any, Any]) -> None:
    """Have the resolvers asked again after any change to this dict, in place of the one that was followed before.

    A resolver calls it each time before it reads the dict. The dict is never freed.
    """
    registry._follow(foreign)
