"""What torch, JAX and others keep for each thread, and that a leaf must see wherever it runs."""

from freetree.parallel._ambient.capture import capture

__all__ = ["capture"]
