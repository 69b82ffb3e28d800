"""Results that wait in the scratch folder, because no header can be written until every result's shape is known."""

import os
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from io import FileIO
from typing import Any

from freetree import _native
from freetree._arrays.facts import owner_key, view_key
from freetree._checkpoints.disk import about
from freetree._checkpoints.sources import CHUNK, Source, is_stored_as_tensor, source_of
from freetree._checkpoints.values import RecordCodec
from freetree.parallel._sharing import leaves_within

_SMALL = 1024  # bytes that take no more memory than the name of a file would
_PLAIN = bool, int, float, str


class Spool:
    """Some bytes, in a file of their own. Each attempt at a task makes a new one, so a second does no harm."""

    def __init__(self, scratch: str, chunks: Iterable[Any], size: int) -> None:
        self.size, self.path, self._data = size, None, b""
        if size <= _SMALL:
            self._data = b"".join(map(bytes, chunks))
            return
        self.path = os.path.join(scratch, os.urandom(12).hex())
        with about(self.path), open(self.path, "xb") as file:
            file.writelines(chunks)

    def chunks(self) -> Iterator[Any]:
        """They end early if the file has been released, as by another run of the same task."""
        if self.path is None:
            yield self._data
            return
        buffer, left = memoryview(bytearray(min(self.size, CHUNK))), self.size
        with FileIO(self.path) as file:
            while left and (count := file.readinto(buffer[:left])):
                left -= count
                yield buffer[:count]
            if left and os.fstat(file.fileno()).st_size:
                raise RuntimeError(f"another program has cut short {self.path}")

    def release(self) -> None:
        """Give the space back. The empty file stays, to show that its bytes are in place."""
        if self.path is not None:
            os.truncate(self.path, 0)


class Spooled(Source):
    """A result that has left memory."""

    def __init__(self, array: Any, scratch: str) -> None:
        source = source_of(array)
        super().__init__(source.code, source.shape, source.traits)
        self.spool = Spool(scratch, source.chunks(), source.size)
        self._array: weakref.ref[Any] | None = weakref.ref(array)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": None}

    def tie(self) -> Hashable:
        """An array that has outlived its call, such as a constant, may be the result of others too."""
        array = self._array and self._array()
        return id(self) if array is None else view_key(array)


def spool_result(result: Any, scratch: str, arguments: Sequence[Any]) -> Any:
    """The result with a `Source` in place of each array. Raises TypeError if it cannot be stored.

    A view of one of `arguments` stays as it is: it takes no memory, and a later call may yet write to it.
    """
    leaves, treedef = _native.flatten(None, result, None)
    owners = {owner_key(leaf) for argument in arguments for leaf in leaves_within(None, argument)}
    made: dict[Hashable, Spooled] = {}
    try:
        for leaf in leaves:
            if not is_stored_as_tensor(leaf):
                if type(leaf) not in _PLAIN and not isinstance(leaf, Source):
                    RecordCodec().write_leaf(leaf)  # now, and not after every other leaf has been computed
            elif owner_key(leaf) not in owners and view_key(leaf) not in made:
                made[view_key(leaf)] = Spooled(leaf, scratch)
    except ValueError as error:
        raise unstorable(error) from None
    return treedef.unflatten([made.get(view_key(leaf), leaf) for leaf in leaves])


def unstorable(error: ValueError) -> TypeError:
    return TypeError(f"what f returned cannot be saved: {error}")
