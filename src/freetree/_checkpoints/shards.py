"""Reading a checkpoint in several files, by the index that maps each tensor's name to its shard."""

import os
import re
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from freetree._base.errors import show
from freetree._checkpoints.disk import Reader, is_at, is_folder, stat_of
from freetree._checkpoints.reader import MOST_OPENINGS, RESTLESS, File, Tensor, open_file
from freetree._checkpoints.record import KEY
from freetree._formats.json_text import parse, unique_keys
from freetree._formats.values import MAX_NESTING

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
SHARD = re.compile(r".*-\d{5,}-of-\d{5,}\.safetensors")
STAGE = re.compile(r"\.model\.[0-9a-f]{16}\.ready")  # where new shards wait to take the places of the old
MAX_INDEX = 10**8  # bytes, as for a header


class Index(NamedTuple):
    shards: dict[str, str]  # for each tensor
    notes: dict[str, str]  # what is text in its metadata
    record: str | None


class Opened(NamedTuple):
    """A file, or an index and its shards."""

    tensors: dict[str, Tensor]
    metadata: dict[str, str]  # the file's, or the first shard's, without the record
    notes: dict[str, str]  # where other writers note tied names
    record: str | None


def read_index(file: Reader) -> Index:
    if os.fstat(file.fileno()).st_size > MAX_INDEX:
        raise ValueError(f"it is longer than the limit of {MAX_INDEX:,} bytes for an index")
    try:
        index = parse(file.read(), MAX_NESTING, object_pairs_hook=unique_keys)
    except UnicodeDecodeError as error:
        raise ValueError(f"{error}; save the index as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    match index:
        case {"weight_map": dict(shards)} if all(type(shard) is str for shard in shards.values()):
            notes = index["metadata"] if isinstance(index.get("metadata"), dict) else {}
            if not isinstance(record := index.get(KEY), str | None):
                raise ValueError(f"its {KEY!r} is not text, as tree_save writes it")
            return Index(shards, {key: note for key, note in notes.items() if type(note) is str}, record)
    raise ValueError("it is not a shard index, whose \"weight_map\" gives a file's name for each tensor's")


def _real(path: str) -> Path:
    return Path(os.path.realpath(path, strict=True))  # or it would pass over any OSError, even a signal handler's


def _homes(index: str) -> list[Path]:
    """The folders into which a shard's links may lead: the index's, and each that the index's own links pass through.

    Hugging Face's cache links a snapshot's files into its model's `blobs`, and some of those on into its own
    `blobs/<two hex digits>`. Any of them may be the index.
    """
    _real(index)  # which refuses a circle of links
    homes, link = [], Path(index)
    while True:
        homes.append(folder := _real(str(link.parent)))
        if folder.name == "blobs":
            homes.append(folder.parent.parent / "blobs")
        elif folder.parent.name == "blobs":
            homes.append(folder.parent)
        if not link.is_symlink():
            return homes
        link = folder / link.readlink()


def _locate(shard: str, folder: str, homes: list[Path]) -> str:
    written = PureWindowsPath(shard)  # which takes either slash
    if written.anchor or ".." in written.parts or not written.parts:
        raise ValueError("it is not a file in the index's folder; name it relative to that, without '..'")
    real = _real(os.path.join(folder, *written.parts))
    if not any(map(real.is_relative_to, homes)):
        raise ValueError("it is a link that leads out of the index's folder; copy the file there")
    return str(real)


def _open_shards(path: str, index: Index, stack: ExitStack) -> Opened:
    """Every tensor in the shards. The index decides which shard has a name that is in several."""
    folder, homes = os.path.dirname(path), _homes(path)
    files: dict[str, File] = {}  # by where each really is, since one file can be named in many ways

    def open_shard(shard: str) -> File:
        try:
            if (real := _locate(shard, folder, homes)) not in files:
                files[real] = open_file(real, stack)
            return files[real]
        except ValueError as error:
            raise ValueError(f"for the shard {show(shard)}, {error}") from None

    by_shard = {}
    for shard in dict.fromkeys(index.shards.values()):
        try:
            by_shard[shard] = open_shard(shard)
        except FileNotFoundError:
            stage, _, name = shard.partition("/")
            if not STAGE.fullmatch(stage):
                raise
            by_shard[shard] = open_shard(name)  # its writer has moved it on
    tensors = {name: tensor for file in files.values() for name, tensor in file.tensors.items()}
    for name, shard in index.shards.items():
        if name not in by_shard[shard].tensors:
            raise ValueError(f"the shard {show(shard)} lacks {show(name)}; is the index that of another checkpoint?")
        tensors[name] = by_shard[shard].tensors[name]
    first = next((file.metadata for file in files.values()), {})
    return Opened(tensors, {key: text for key, text in first.items() if key != KEY}, index.notes, index.record)


def _open_index(path: str, stack: ExitStack) -> Opened | None:
    """None if a writer has replaced the index meanwhile, which it does before it touches any shard."""
    with Reader(path) as file, ExitStack() as shards:
        try:
            opened = _open_shards(path, read_index(file), shards)
        except (ValueError, FileNotFoundError):
            if is_at(file, path):
                raise
            return None
        if not is_at(file, path):
            return None
        stack.push(shards.pop_all())
        return opened


def _choose(folder: str) -> str:
    """The file that stands for a folder's checkpoint. As in transformers, a single file outranks an index."""
    for name in SINGLE, INDEX, SINGLE:  # a writer puts either in place before it takes the other away
        if stat_of(os.path.join(folder, name)):
            return name
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    indices = [name for name in names if name.endswith(".safetensors.index.json")]
    found = indices or [name for name in names if name.endswith(".safetensors") and not SHARD.fullmatch(name)]
    if len(found) != 1:
        has = f"several checkpoints, {show(found)}; name one" if found else f"neither {SINGLE} nor {INDEX}"
        raise ValueError(f"it is a folder with {has}")
    return found[0]


def open_any(path: str, stack: ExitStack) -> Opened:
    """Open a file, an index or a folder, until `stack` closes."""
    in_folder = is_folder(path)
    for _ in range(MOST_OPENINGS):
        chosen = os.path.join(path, _choose(path)) if in_folder else path
        try:
            if not chosen.lower().endswith(".json"):
                metadata, tensors = open_file(chosen, stack)
                return Opened(tensors, metadata, metadata, metadata.pop(KEY, None))
            if opened := _open_index(chosen, stack):
                return opened
        except FileNotFoundError as error:
            # A writer may just have gone from one file to shards, or back.
            if not in_folder or error.filename not in (chosen, None) or os.path.islink(chosen):
                raise
        except ValueError as error:
            if in_folder:
                raise ValueError(f"for {show(os.path.basename(chosen))} in it, {error}") from None
            raise
    raise ValueError(RESTLESS)
