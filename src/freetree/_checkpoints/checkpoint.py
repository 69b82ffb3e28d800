"""A tree's named leaves into a checkpoint file, and out of one."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from freetree._arrays.facts import is_array, view_key
from freetree._base.errors import show, show_path
from freetree._checkpoints import record as checkpoint_record
from freetree._checkpoints import safetensors_file
from freetree._checkpoints.record import KEY, CheckpointRecord, RecordCodec, Value
from freetree._checkpoints.safetensors_file import File, Tensor
from freetree._checkpoints.shards import open_shards
from freetree._checkpoints.tensors import Kind, is_scalar, kind_of, to_memory
from freetree._core.treedef import TreeDef

Stored: TypeAlias = Tensor | Value
Runner: TypeAlias = Callable[[Sequence[Callable[[], None]]], object]  # calls them all, on any threads

_PIECE = 2**23
_BATCH = 2**28  # bytes that are read ahead, so that a checkpoint that is bound for a GPU need not fit in the host


def distinct(names: Iterable[str]) -> list[str]:
    """Names that a file can hold: the second of two that are equal gets "#2", and a lone surrogate its escape."""
    wanted = [name if name.isascii() else name.encode("utf-8", "backslashreplace").decode() for name in names]
    taken, counts, result = set(wanted), {"__metadata__": 1}, []
    for name in wanted:
        if counts.setdefault(name, 0):
            while (suffixed := f"{name}#{counts[name] + 1}") in taken:
                counts[name] += 1
            taken.add(suffixed)
        result.append(suffixed if counts[name] else name)
        counts[name] += 1
    return result


def save(
    path: str, tree: Any, treedef: TreeDef, names: Sequence[str], leaves: Sequence[Any], metadata: Mapping[str, str]
) -> None:
    if KEY in metadata:
        raise ValueError(f"the metadata key {KEY!r} is tree_save's own; leave it out")
    for key, text in metadata.items():
        try:
            (key + text).encode()
        except UnicodeEncodeError:
            raise ValueError(
                f"the metadata {show(key)} has a lone surrogate, which UTF-8 lacks; put it in the tree"
            ) from None
    codec, arrays = RecordCodec(), [i for i, leaf in enumerate(leaves) if is_array(leaf) and not is_scalar(leaf)]
    tensor_names = dict(zip(arrays, distinct(names[index] for index in arrays), strict=True))
    tensors: dict[str, tuple[str, Any]] = {}
    tied: dict[Any, str] = {}
    written = []
    for index, leaf in enumerate(leaves):
        try:
            if index in tensor_names:
                if (name := tied.setdefault(view_key(leaf), tensor_names[index])) not in tensors:
                    tensors[name] = to_memory(leaf)
                written.append({"tensor": name})
            else:
                written.append(codec.write(leaf))
        except ValueError as error:
            raise TypeError(f"at {show_path(treedef._leaf_paths([index], tree)[0])}, {error}") from None
    record = checkpoint_record.dump(codec, treedef, distinct(names), written)
    safetensors_file.write(path, tensors, {**metadata, KEY: record})


def _read(tensors: Collection[Tensor], run: Runner) -> Iterator[Any]:
    """Each tensor's bytes, in an array of their own. Most of the cost is page faults, which threads can share."""
    batch, pieces, size = [], [], 0
    for count, tensor in enumerate(tensors, 1):
        batch.append(data := np.empty(tensor.size, np.uint8))
        starts = range(0, tensor.size, _PIECE)
        pieces += [partial(tensor.file.read, tensor, start, data.data[start : start + _PIECE]) for start in starts]
        size += tensor.size
        if size >= _BATCH or count == len(tensors):
            if size > _PIECE:
                run(pieces)
            else:
                for piece in pieces:
                    piece()
            yield from batch
            batch, pieces, size = [], [], 0


class Checkpoint:
    """A file, or an index and its shards, open until `stack` closes. Only the headers have been read."""

    def __init__(self, path: str, stack: ExitStack, lazy: bool) -> None:
        self._lazy = lazy
        file = None if path.lower().endswith(".json") else File(path, stack)
        tensors, metadata = (file.tensors, file.metadata) if file else open_shards(path, stack)
        self._record = CheckpointRecord(metadata[KEY], tensors) if file and KEY in metadata else None
        self.leaves: dict[str, Stored] = dict(sorted(tensors.items()))
        if self._record:
            self.leaves = {name: tensors[at] if isinstance(at, str) else at for name, at in self._record.leaves.items()}
        # The writers of safetensors and huggingface_hub note in this way each tied name that they leave out.
        self.aliases = {name: tensors[at] for name, at in metadata.items() if at in tensors and name not in self.leaves}

    def builder(self) -> Callable[[list[Any]], Any] | None:
        """What makes the saved tree from `leaves`, if the file has a structure."""
        return self._record.builder() if self._record else None

    def check(self, stored: Stored, like: Any) -> None:
        """Raises ValueError if `like` is an array that `stored` does not fit."""
        if not is_array(like):
            return
        if isinstance(stored, Value):
            if like.shape:
                raise ValueError(f"like has an array of shape {tuple(like.shape)}, but {show(stored.name)} is no array")
        elif tuple(like.shape) != stored.shape:
            raise ValueError(
                f"like has the shape {tuple(like.shape)}, but the file's {show(stored.name)} has {show(stored.shape)}"
            )

    def load(self, wanted: Sequence[tuple[Stored, Any]], run: Runner) -> list[Any]:
        """Each leaf, as the kind of array that its partner is. A tensor that is asked for twice is one object."""
        keys = [(id(stored), Kind() if self._lazy else kind_of(like)) for stored, like in wanted]
        made: dict[tuple[int, Kind], Any] = {}
        tensors = {}
        for key, (stored, _) in zip(keys, wanted, strict=True):
            if isinstance(stored, Tensor):
                tensors[key] = stored
            elif self._record:
                made[key] = self._record.value(stored)
        contents = (t.file.view(t) for t in tensors.values()) if self._lazy else _read(tensors.values(), run)
        for (key, tensor), data in zip(tensors.items(), contents, strict=True):
            try:
                made[key] = key[1].make(data, tensor.dtype, tensor.shape)
            except ValueError as error:
                raise ValueError(f"the tensor {show(tensor.name)} cannot be read: {error}") from None
        return [made[key] for key in keys]
