"""Writing safetensors files: each header first, and then the tensors' bytes at their offsets, in any order."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from freetree._checkpoints.disk import about, if_possible
from freetree._checkpoints.dtypes import bits_of
from freetree._checkpoints.record import KEY
from freetree._checkpoints.shards import MAX_INDEX, SINGLE
from freetree._checkpoints.sources import Source

_MAX_HEADER = 10**8  # bytes; the library opens no longer one
_WRITE_BACK = 2**23


class Place(NamedTuple):
    path: str
    offset: int


class Output:
    """A draft that is open for writing at any offset. Each thread or process opens its own."""

    def __init__(self, path: str) -> None:
        self._path, self._file = path, open(path, "r+b")  # noqa: SIM115
        self._start = self._end = 0  # of what has been written since the last seek or write-back

    def write(self, offset: int, chunks: Iterable[Any]) -> None:
        try:
            for chunk in chunks:
                if offset != self._end:
                    self._write_back()
                    self._start = self._file.seek(offset)
                self._end = offset = offset + self._file.write(chunk)
                if self._end - self._start >= _WRITE_BACK:
                    self._write_back()
        except OSError:
            with about(self._path):
                raise

    def _write_back(self) -> None:
        """Let the disk work beside us, so that the final sync has little left to wait for."""
        if self._end - self._start >= _WRITE_BACK // 8 and hasattr(os, "posix_fadvise"):
            self._file.flush()
            with if_possible():
                os.posix_fadvise(self._file.fileno(), self._start, self._end - self._start, os.POSIX_FADV_DONTNEED)
        self._start = self._end

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with self._file:  # first, since Windows could not remove a draft that Ctrl-C had left open
                self._write_back()
        except OSError:
            with about(self._path):
                raise


class Draft:
    """A checkpoint's files in a scratch folder, at their full sizes and with their headers written.

    Attributes:
        shards: The names of the tensors in each file, by its final name, in order of offset.
        places: Where each tensor's bytes go.
    """

    def __init__(
        self, scratch: str, tensors: Mapping[str, Source], record: str, metadata: Mapping[str, str], limit: float
    ) -> None:
        groups = _group(tensors, limit)
        names = [f"model-{number:05}-of-{len(groups):05}.safetensors" for number in range(1, len(groups) + 1)]
        # Widest first, which aligns every tensor although the format allows no gaps.
        groups = [sorted(group, key=lambda name: -bits_of(tensors[name].code)) for group in groups]
        self.shards = dict(zip(names if len(groups) > 1 else [SINGLE], groups, strict=True))
        self.places: dict[str, Place] = {}
        self._record, self._total = record, sum(source.size for source in tensors.values())
        metadata = {"format": "pt", **metadata, **({KEY: record} if len(groups) == 1 else {})}
        for shard, group in self.shards.items():
            self._create(os.path.join(scratch, shard), {name: tensors[name] for name in group}, metadata)

    def _create(self, path: str, tensors: Mapping[str, Source], metadata: Mapping[str, str]) -> None:
        entries: dict[str, Any] = {}
        end = 0
        for name, source in tensors.items():
            entries[name] = {"dtype": source.code, "shape": source.shape, "data_offsets": (end, end + source.size)}
            end += source.size
        header = json.dumps({"__metadata__": metadata, **entries}, separators=(",", ":"), ensure_ascii=False).encode()
        header += b" " * (-len(header) % 8)
        if len(header) > _MAX_HEADER:
            raise ValueError(f"its header would be too large: {len(header):,} bytes, of at most {_MAX_HEADER:,}")
        with about(path), open(path, "xb") as file:
            start = file.write(len(header).to_bytes(8, "little") + header)
            file.truncate(start + end)
        self.places |= {name: Place(path, start + entry["data_offsets"][0]) for name, entry in entries.items()}

    def index(self, prefix: str = "") -> bytes:
        weights = {name: prefix + shard for shard, names in self.shards.items() for name in names}
        index = {
            "metadata": {"total_size": self._total},
            "weight_map": dict(sorted(weights.items())),
            KEY: self._record,
        }
        text = json.dumps(index, indent=2).encode() + b"\n"
        if len(text) > MAX_INDEX:
            raise ValueError(f"its index would be too large: {len(text):,} bytes, of at most {MAX_INDEX:,}")
        return text


def _group(tensors: Mapping[str, Source], limit: float) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    size = 0
    for name, source in tensors.items():
        if size and size + source.size > limit:
            groups.append([])
            size = 0
        groups[-1].append(name)
        size += source.size
    return groups
