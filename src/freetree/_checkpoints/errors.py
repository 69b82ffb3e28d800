"""Errors that name the checkpoint."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TypeAlias

from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import clip
from freetree._base.shutdown import allow_imports

FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def checked_path(function: str, path: FilePath) -> str:
    """The path as text, once it is known that the libraries for checkpoints are there."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{function} takes the file's path first, got {type(path).__name__}")
    allow_imports()
    try:
        import_module("safetensors")
        import_module(NUMPY.name)
    except ImportError as error:
        raise ImportError(
            f"checkpoint files need NumPy and safetensors>=0.8 ({error}); install freetree's extra `safetensors`"
        ) from error
    return os.fsdecode(path)


@contextmanager
def naming(verb: str, path: str) -> Iterator[None]:
    """Puts the path into what is raised about the file or the tree."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error) in (TypeError, ValueError):
            error.args = (f"cannot {verb} {clip(path, 300)!r}: {error}",)
        raise
