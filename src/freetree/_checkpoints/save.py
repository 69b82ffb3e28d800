"""`tree_save`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from freetree._checkpoints.contents import Contents
from freetree._checkpoints.destination import Destination
from freetree._checkpoints.errors import FilePath, checked_path, naming
from freetree._checkpoints.sources import Source
from freetree._checkpoints.writer import Draft, Output


def tree_save(
    path: FilePath, tree: Any, *, metadata: Mapping[str, str] | None = None, max_shard_size: int | None = None
) -> None:
    """Write a tree to a safetensors file, or to a folder of shards. It appears whole or not at all.

    Arrays of NumPy, torch and JAX go under their flat names, and tied ones are stored once. The structure and the
    other leaves are recorded beside `metadata`. What cannot be stored raises TypeError with its path.

    With `max_shard_size`, in bytes, or if `path` is a folder already, the checkpoint gets Hugging Face's layout there.

    >>> import numpy, safetensors.numpy, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree_save(f"{folder}/run.safetensors", {"layers": [numpy.ones(2)], "step": 7})
    ...     safetensors.numpy.load_file(f"{folder}/run.safetensors")
    {'layers.0': array([1., 1.])}
    """
    name = checked_path("tree_save", path)
    with naming("save", name):
        destination = Destination(name, metadata, max_shard_size)
        destination.write(partial(_fill, destination, Contents(tree)))


def _fill(destination: Destination, contents: Contents) -> Draft:
    draft = destination.draft(contents)
    write_tensors(draft, contents, contents.tensors)
    return draft


def write_tensors(draft: Draft, contents: Contents, tensors: Mapping[str, Source]) -> None:
    """Write some of the tensors, on this thread. A file takes one writer at a time, so more would only wait."""
    for group in draft.shards.values():
        if names := [name for name in group if name in tensors]:
            with Output(draft.places[names[0]].path) as output:
                for name in names:
                    try:
                        output.write(draft.places[name].offset, tensors[name].chunks())
                    except ValueError as error:
                        raise contents.refusal(contents.indices[name], error) from None
                    if spool := tensors[name].spool:
                        spool.release()
