"""What a checkpoint holds besides its tensors: the treedef, and each leaf's name with its tensor or its value.

docs/formats.md specifies it.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from freetree._arrays.adapter import PLAIN, Traits
from freetree._arrays.jax_arrays import JAX
from freetree._arrays.libraries import ADAPTERS
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import clip, show
from freetree._checkpoints.values import RecordCodec
from freetree._core.treedef import TreeDef
from freetree._formats import treedef_json

KEY = "freetree"  # in a file's metadata, or in an index
FORMAT, VERSION = "freetree.checkpoint", 2

_INDEX = re.compile(r"(?:^|\.)\d+(?:\.|$)")  # in a flat name
_TRAITS = {"library": str, "parameter": bool, "requires_grad": bool, "weak": bool, "key": str}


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


def write_tensor(name: str, traits: Traits) -> dict[str, Any]:
    return {"tensor": name, **_write_traits(traits)}


@lru_cache(16)
def _write_traits(traits: Traits) -> dict[str, Any]:
    return {field: value for field in _TRAITS if (value := getattr(traits, field))}


def write_nodes(treedef: TreeDef, codec: RecordCodec) -> list[Any]:
    """Whatever has no stored form is noted as coming from `like`, so that the rest can still be checked."""
    codec.names.lenient = True
    try:
        return treedef_json.dump_nodes(treedef, codec)
    except ValueError as error:
        raise TypeError(f"the structure cannot be stored: {error}") from None
    finally:
        codec.names.lenient = False


def dump(codec: RecordCodec, nodes: list[Any], names: Sequence[str], leaves: Sequence[Any]) -> str:
    """Each of `leaves` is what `write_tensor` or `codec` wrote."""
    pairs = list(zip(names, leaves, strict=True))
    try:
        return treedef_json.dump_document(codec, format=FORMAT, version=VERSION, nodes=nodes, leaves=pairs)
    except ValueError as error:
        raise TypeError(f"{error}{_heaviest(pairs)}") from None


def _heaviest(pairs: Sequence[tuple[str, Any]]) -> str:
    """Where much of a record is, if anywhere. The items of a list count as the list."""
    sizes: Counter[str] = Counter()
    for name, written in pairs:
        sizes[_INDEX.split(name, 1)[0]] += len(name) + len(json.dumps(written))
    return "".join(f". {show(name)} takes {size:,} characters" for name, size in sizes.most_common(1) if name)


@dataclass(frozen=True, eq=False)
class Value:
    """A leaf that is not an array, still as it was written."""

    name: str
    written: Any


class Record:
    """A record that has been parsed. Classes are looked for only when they are needed."""

    def __init__(self, text: str) -> None:
        self._codec = RecordCodec()
        try:
            self.nodes, pairs = treedef_json.load_document(text, self._codec, FORMAT, "nodes", "leaves", newest=VERSION)
        except ValueError as error:
            raise ValueError(f"its metadata {KEY!r} cannot be read: {error}") from None
        self.leaves: dict[str, tuple[str, Traits] | Value] = {}  # a tensor's name and traits, or else a value
        for pair in pairs:
            match pair:
                case [str(name), {"tensor": str(tensor), "library": NUMPY.name} as written] if (
                    len(written) == 2 and name not in self.leaves
                ):
                    self.leaves[name] = tensor, PLAIN
                case [str(name), {"tensor": str(tensor), **rest}] if name not in self.leaves and (
                    traits := _read_traits(rest)
                ):
                    self.leaves[name] = tensor, traits
                case [str(name), written] if name not in self.leaves:
                    self.leaves[name] = Value(name, written)
                case _:
                    raise ValueError(f"its metadata has the damaged or repeated leaf {show(pair)}")

    def value(self, leaf: Value) -> Any:
        return _guarded(f"the leaf {show(leaf.name)}", self._codec.read, leaf.written)

    def builder(self) -> Callable[[list[Any]], Any]:
        """What makes the saved tree from its leaves."""
        nodes = [node.copy() if type(node) is dict else node for node in self.nodes]  # loading empties them
        treedef = _guarded("its structure", treedef_json.load_nodes, nodes, self._codec)
        if treedef.num_leaves != len(self.leaves):
            raise ValueError(f"its structure has {treedef.num_leaves} leaves, but its metadata has {len(self.leaves)}")
        return lambda leaves: _guarded("its structure", treedef.unflatten, leaves)


def _read_traits(written: dict[Any, Any]) -> Traits | None:
    """None for damage. Version 1 has none, and its arrays count as NumPy's."""
    if any(type(value) is not _TRAITS.get(field) for field, value in written.items()):
        return None
    traits = Traits(**written)
    return traits if traits.library in ADAPTERS and (traits.key is None or traits.library == JAX.name) else None


def _guarded(what: str, function: Callable[..., Any], *args: Any) -> Any:
    """Classes' own code runs on what the file holds, and may raise anything."""
    try:
        return function(*args)
    except (MemoryError, TimeoutError):
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"{what} cannot be rebuilt: {clip(reason, 600)}") from error
