"""Putting a new checkpoint in the place of the old, so that a reader finds one of them whole at every moment.

All is drafted and synced in a scratch folder. One file is then renamed into place. Shards may have the names of those
that they replace, so they take these steps, under a lock that keeps other writers out:

1. The scratch folder is renamed to a stage, inside the checkpoint's folder.
2. The index is replaced by one that names the shards on the stage. A `model.safetensors`, which would outrank it, goes.
3. Each shard moves to its final name. `tree_load` looks there for a shard that has left the stage; other readers
   find one missing, and so never mix old with new.
4. The index is replaced by the final one, and what is stale is removed.
"""

import math
import operator
import os
import re
import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any

from freetree._base.errors import show
from freetree._checkpoints import disk
from freetree._checkpoints.contents import Contents
from freetree._checkpoints.locks import try_lock, with_lock
from freetree._checkpoints.record import KEY
from freetree._checkpoints.shards import INDEX, SINGLE, STAGE, read_index
from freetree._checkpoints.writer import Draft

DEFAULT_SHARD_SIZE = 5 * 10**9

_OUR_SHARD = re.compile(r"model-\d{5,}-of-\d{5,}\.safetensors")
_SCRATCH = re.compile(r"\.model\.[0-9a-f]{16}\.partial")
_OWNER, _LOCK, _INTERIM = "owner", ".model.lock", "interim.json"


class Destination:
    """Checks where a checkpoint is to go, and then has it written. Raises TypeError or ValueError for bad arguments."""

    def __init__(self, path: str, metadata: Mapping[str, str] | None, max_shard_size: int | None) -> None:
        self._metadata = _checked_metadata({} if metadata is None else metadata)
        self.path, self._path = path, os.fspath(Path(path).absolute())  # a backend's workers may be elsewhere
        old = disk.stat_of(self._path) if path else os.stat(path)
        was_folder = old is not None and stat.S_ISDIR(old.st_mode)
        self.is_folder = was_folder or max_shard_size is not None or path.endswith(("/", os.sep))
        self._limit = _checked_size(max_shard_size) if self.is_folder else math.inf
        if old is not None and not was_folder:
            if not stat.S_ISREG(old.st_mode):
                raise ValueError("it is not a regular file or a folder")
            if self.is_folder:
                raise ValueError("it is a file, but shards need a folder; remove it, or choose another path")
        if not was_folder and path.lower().endswith(".json"):
            raise ValueError('tree_load would take it for a shard index; end its name in ".safetensors"')
        parent, name = (self._path, "model") if was_folder else os.path.split(self._path)
        self._makes_folder = False
        token = os.urandom(8).hex()
        # Not mkdtemp's: on Windows, what is made in that stays private wherever it is moved.
        self.scratch = os.path.join(parent, f".{name[:40]}.{token}.partial")
        self._stage = os.path.join(self._path, f".model.{token}.ready")

    def draft(self, contents: Contents) -> Draft:
        return Draft(self.scratch, contents.tensors, contents.record, self._metadata, self._limit)

    def write(self, fill: Callable[[], Draft]) -> None:
        """Make `scratch`, call `fill` to write a whole draft there, and put that in place."""
        try:
            disk.thoroughly(partial(self._write, fill), self._tidy)
        except OSError as error:
            if isinstance(error.filename, str) and error.filename.startswith((self.scratch, self._stage)):
                error.filename = self.path
                del error.filename2
            raise

    def _tidy(self) -> None:
        disk.remove_folder(self.scratch)
        if self._makes_folder:
            with disk.if_possible():
                os.rmdir(self._path)  # if it is empty

    def _write(self, fill: Callable[[], Draft]) -> None:
        try:
            os.mkdir(self.scratch)
        except FileNotFoundError as error:
            error.strerror = "The folder that should hold it does not exist"
            raise
        with ExitStack() as stack:
            if self.is_folder and os.name != "nt":  # shows other writers that this is no killed writer's scratch
                owner = stack.enter_context(FileIO(os.path.join(self.scratch, _OWNER), "x"))
                with disk.about(owner.name):
                    owner.write(b"1" if try_lock(owner) else b"")
            draft = fill()
            self._seal(draft)
            if self.is_folder:
                self._makes_folder = not disk.is_folder(self._path)
                with suppress(FileExistsError):
                    os.mkdir(self._path)
                    disk.sync_folder(os.path.dirname(self._path))
                with_lock(os.path.join(self._path, _LOCK), partial(self._commit_folder, draft))
            else:
                disk.replace(os.path.join(self.scratch, SINGLE), self._path)
                disk.sync_folder(os.path.dirname(self._path))

    def _seal(self, draft: Draft) -> None:
        """Add the indices, give each file the mode of the old checkpoint, and sync them all."""
        names = list(draft.shards)
        if len(names) > 1:
            for name, text in (INDEX, draft.index()), (_INTERIM, draft.index(os.path.basename(self._stage) + "/")):
                with disk.about(path := os.path.join(self.scratch, name)):
                    Path(path).write_bytes(text)
                names.append(name)
        olds = [os.path.join(self._path, name) for name in (SINGLE, INDEX)] if self.is_folder else [self._path]
        old = next(filter(None, map(disk.stat_of, olds)), None)
        for name in names:
            disk.sync_file(path := os.path.join(self.scratch, name))
            if old is not None:
                with suppress(PermissionError):  # a file system without modes
                    os.chmod(path, stat.S_IMODE(old.st_mode))

    def _commit_folder(self, draft: Draft) -> None:
        here, staged = partial(os.path.join, self._path), partial(os.path.join, self._stage)
        single = len(draft.shards) == 1
        stale = self._old_shards() - draft.shards.keys()
        first, target = (SINGLE, SINGLE) if single else (_INTERIM, INDEX)

        def commit() -> None:
            disk.sync_folder(self.scratch)
            os.rename(self.scratch, self._stage)
            disk.sync_folder(self._path)
            disk.replace(staged(first), here(target))

        def finish() -> None:
            """Goes on if the commit was made, and otherwise back. It can be run again, from any point."""
            if disk.stat_of(self._stage) is None:
                return
            if disk.stat_of(staged(first)) is None:
                disk.sync_folder(self._path)
                disk.unlink(here(INDEX if single else SINGLE))
                for name in () if single else (*draft.shards, INDEX):
                    if name == INDEX:
                        disk.sync_folder(self._path)
                    with suppress(FileNotFoundError):
                        disk.replace(staged(name), here(name))
                disk.sync_folder(self._path)
                self._remove_stale(stale)
            disk.remove_folder(self._stage)

        disk.thoroughly(commit, finish)

    def _old_shards(self) -> set[str]:
        """The files of the folder that its index names, or that are named as shards of it."""
        names = set(os.listdir(self._path))
        listed: set[str] = set()
        with suppress(FileNotFoundError, ValueError), disk.Reader(os.path.join(self._path, INDEX)) as file:
            listed = {shard for shard in read_index(file).shards.values() if shard.endswith(".safetensors")}
        return (names & listed - {SINGLE}) | set(filter(_OUR_SHARD.fullmatch, names))

    def _remove_stale(self, shards: set[str]) -> None:
        """Those shards, and what killed writers have left."""
        for name in os.listdir(self._path):
            path = os.path.join(self._path, name)
            if name in shards:
                disk.unlink(path)
            elif path != self._stage and not os.path.islink(path) and (STAGE.fullmatch(name) or _is_abandoned(path)):
                disk.remove_folder(path)


def _is_abandoned(scratch: str) -> bool:
    if _SCRATCH.fullmatch(os.path.basename(scratch)):
        with disk.if_possible(), FileIO(os.path.join(scratch, _OWNER), "r+") as owner:
            return bool(owner.read(1)) and try_lock(owner)
    return False


def _checked_metadata(metadata: Any) -> dict[str, str]:
    if not isinstance(metadata, Mapping) or not all(isinstance(text, str) for text in [*metadata, *metadata.values()]):
        raise TypeError(f"metadata must map str to str, got {show(metadata)}; put other values in the tree")
    if KEY in metadata:
        raise ValueError(f"the metadata key {KEY!r} is tree_save's own; leave it out")
    for key, text in metadata.items():
        try:
            (key + text).encode()
        except UnicodeEncodeError:
            raise ValueError(
                f"the metadata {show(key)} has a lone surrogate, which UTF-8 lacks; put it in the tree"
            ) from None
    return dict(sorted(metadata.items()))


def _checked_size(size: Any) -> float:
    if size is None:
        return DEFAULT_SHARD_SIZE
    if isinstance(size, bool) or not (isinstance(size, float) or hasattr(type(size), "__index__")):
        raise TypeError(f"max_shard_size is a number of bytes, such as 5 * 10**9, not {show(size)}")
    if not size >= 1:
        raise ValueError(f"max_shard_size must be at least 1 byte, not {size}")
    return size if isinstance(size, float) else operator.index(size)
