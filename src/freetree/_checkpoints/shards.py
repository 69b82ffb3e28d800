"""A checkpoint in several files, by the index that maps each tensor's name to its shard."""

import os
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath

from freetree._base.errors import show
from freetree._checkpoints.disk import Reader
from freetree._checkpoints.safetensors_file import File, Tensor
from freetree._formats.json_text import parse, unique_keys
from freetree._formats.values import MAX_LENGTH, MAX_NESTING


def _read_index(path: str, stack: ExitStack) -> tuple[dict[str, str], dict[str, str]]:
    """Each tensor's shard, and what is text in the metadata."""
    file = stack.enter_context(Reader(path))
    if os.fstat(file.fileno()).st_size > MAX_LENGTH:
        raise ValueError(f"it is longer than the limit of {MAX_LENGTH:,} bytes for an index")
    try:
        index = parse(file.read(), MAX_NESTING, object_pairs_hook=unique_keys)
    except UnicodeDecodeError as error:
        raise ValueError(f"{error}; save the index as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    match index:
        case {"weight_map": dict(shards)} if all(type(shard) is str for shard in shards.values()):
            notes = index["metadata"] if isinstance(index.get("metadata"), dict) else {}
            return shards, {key: note for key, note in notes.items() if type(note) is str}
    raise ValueError("it is not a shard index, whose \"weight_map\" gives a file's name for each tensor's")


def _real(path: str) -> Path:
    return Path(os.path.realpath(path, strict=True))  # or it would pass over any OSError, even a signal handler's


def _homes(index: str) -> list[Path]:
    """The folders into which a shard's links may lead: the index's, and that of the file which the index links to.

    Hugging Face's cache links a snapshot's files into its model's `blobs`, and some of those on into its own.
    """
    real = _real(index).parent
    homes = [_real(os.path.dirname(index)), real]
    return [*homes, real.parent.parent / "blobs"] if real.name == "blobs" else homes


def _locate(shard: str, index: str) -> str:
    written = PureWindowsPath(shard)  # which takes either slash
    if written.anchor or ".." in written.parts or not written.parts:
        raise ValueError("it is not a file in the index's folder; name it relative to that, without '..'")
    real = _real(os.path.join(os.path.dirname(index), *written.parts))
    if not any(map(real.is_relative_to, _homes(index))):
        raise ValueError("it is a link that leads out of the index's folder; copy the file there")
    return str(real)


def open_shards(index: str, stack: ExitStack) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Every tensor in the shards, and the index's metadata. It decides which shard has a name that is in several."""
    shards, metadata = _read_index(index, stack)
    files: dict[str, File] = {}  # by where each really is, since one file can be named in many ways
    by_shard: dict[str, File] = {}
    for shard in dict.fromkeys(shards.values()):
        try:
            if (path := _locate(shard, index)) not in files:
                files[path] = File(path, stack)
            by_shard[shard] = files[path]
        except ValueError as error:
            raise ValueError(f"for the shard {show(shard)}, {error}") from None
    tensors = {name: tensor for file in files.values() for name, tensor in file.tensors.items()}
    for name, shard in shards.items():
        if name not in by_shard[shard].tensors:
            raise ValueError(f"the shard {show(shard)} lacks {show(name)}; is the index that of another checkpoint?")
        tensors[name] = by_shard[shard].tensors[name]
    return tensors, metadata
