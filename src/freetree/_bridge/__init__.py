"""The bridge between a registry and JAX's or torch's."""

from freetree._bridge._connect import bridge

__all__ = ["bridge"]
