"""What `tree_save` keeps in a file's metadata: the treedef, and each leaf's name with its tensor or its value.

docs/formats.md specifies it.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import clip, show
from freetree._core.registry import default_registry
from freetree._core.treedef import TreeDef
from freetree._formats import treedef_json
from freetree._formats.forms import CLASS_FORMS, COLLECTIONS, DICTS, TREEDEF_FORMS, TreeDefCodec, check_collisions
from freetree._formats.names import Names, Origins, origin
from freetree._formats.text_forms import TEXT_FORMS
from freetree._formats.values import Form

KEY = "freetree"  # in the metadata
FORMAT = "freetree.checkpoint"

_INDEX = re.compile(r"(?:^|\.)\d+(?:\.|$)")  # in a flat name


class _Names(Names):
    """A node class, enum or namedtuple that has no name goes by its module and qualified name."""

    def __init__(self) -> None:
        super().__init__(default_registry)
        self._origins = Origins(default_registry)

    def _claim_by_origin(self, name: str) -> bool:
        if name not in self.claimants and (cls := self._origins.find(name, any_node=True)) is not None:
            self.claimants[name] = [cls]
        return name in self.claimants

    def find(self, name: str) -> Any:
        if not self._claim_by_origin(name):
            raise ValueError(
                f"nothing is named {show(name)}; import the module that defines or registers it, or pass like= a "
                "tree with the same flat names"
            )
        return super().find(name)

    def name_of(self, named: Any, name: str | None = None) -> str:
        if name is None and id(named) not in self._name_by_id and self._claim_by_origin(origin(named)):
            name = origin(named)
        return super().name_of(named, name)


def _container(tag: str, cls: type) -> Form:
    def write(codec: "RecordCodec", value: Any) -> list[Any]:
        items = codec.each(codec.write, list(value.items() if isinstance(value, dict) else value))
        if cls is not list:
            check_collisions(value)
        return [sorted(items, key=repr) if cls in (set, frozenset) else items]  # whose own order varies

    def read(codec: "RecordCodec", written: list[Any]) -> Any:
        items = codec.read(written)
        if cls is not list:
            check_collisions([key for key, _ in items] if issubclass(cls, dict) else items)
        return cls(items)

    return Form({tag: list}, lambda value: type(value) is cls, write, read)


class RecordCodec(TreeDefCodec):
    forms = (
        *TREEDEF_FORMS[:-1],
        *(_container(tag, cls) for tag, cls in (COLLECTIONS | DICTS).items() if cls is not tuple),
        *(form for form in CLASS_FORMS if form.tag not in ("$float", "$bytes")),
        *TEXT_FORMS,
        TREEDEF_FORMS[-1],  # anything else that is callable
    )
    advice = "register its class as a node, or put a number, text or an array in its place"
    keeps_attributes = True

    def __init__(self) -> None:
        super().__init__(_Names())

    def check_length(self, length: int) -> None:
        if length > self.max_length:
            raise ValueError(
                f"what is not in arrays is longer than the limit of {self.max_length:,} characters of JSON; keep long "
                "lists of numbers, and bytes, in arrays"
            )

    def write(self, value: Any) -> Any:
        if NUMPY.owns(value) or NUMPY.is_scalar(value):
            self.count(value.nbytes)
        return super().write(value)


def dump(codec: RecordCodec, treedef: TreeDef, names: Sequence[str], leaves: Sequence[Any]) -> str:
    """Each of `leaves` is `{"tensor": name}`, or what `codec` wrote."""
    try:
        nodes = treedef_json.dump_nodes(treedef, codec)
    except ValueError as error:
        raise TypeError(
            f"the structure cannot be stored: {error}. Or save tree_to_flat(tree), and load that with like="
        ) from None
    pairs = list(zip(names, leaves, strict=True))
    try:
        return treedef_json.dump_document(codec, format=FORMAT, version=treedef_json.VERSION, nodes=nodes, leaves=pairs)
    except ValueError as error:
        raise TypeError(f"{error}{_heaviest(pairs)}") from None


def _heaviest(pairs: Sequence[tuple[str, Any]]) -> str:
    """Where much of a record is, if anywhere. The items of a list count as the list."""
    sizes: Counter[str] = Counter()
    for name, written in pairs:
        sizes[_INDEX.split(name, 1)[0]] += len(name) + len(json.dumps(written))
    return "".join(f". {show(name)} takes {size:,} characters" for name, size in sizes.most_common(1) if name)


class Value(NamedTuple):
    """A leaf that is not an array, still as it was written."""

    name: str
    written: Any


class CheckpointRecord:
    """A record that has been checked against its file's tensors. Classes are looked for only when they are needed."""

    def __init__(self, text: str, tensors: Collection[str]) -> None:
        self._codec = RecordCodec()
        try:
            self._nodes, pairs = treedef_json.load_document(text, self._codec, FORMAT, "nodes", "leaves")
        except ValueError as error:
            raise ValueError(f"its metadata {KEY!r} cannot be read: {error}") from None
        self.leaves: dict[str, str | Value] = {}  # a str is a tensor's name
        for pair in pairs:
            match pair:
                case [str(name), {"tensor": str(tensor), **rest}] if not rest and name not in self.leaves:
                    self.leaves[name] = tensor
                case [str(name), written] if name not in self.leaves:
                    self.leaves[name] = Value(name, written)
                case _:
                    raise ValueError(f"its metadata has the damaged or repeated leaf {show(pair)}")
        if odd := {leaf for leaf in self.leaves.values() if isinstance(leaf, str)}.symmetric_difference(tensors):
            raise ValueError(
                f"its tensors are not those that tree_save wrote: {show(min(odd))} has been "
                f"{'added' if min(odd) in tensors else 'removed'}. If another tool changed it, have that tool drop "
                f"the metadata {KEY!r}"
            )

    def value(self, leaf: Value) -> Any:
        return _guarded(f"the leaf {show(leaf.name)}", self._codec.read, leaf.written)

    def builder(self) -> Callable[[list[Any]], Any]:
        """What makes the saved tree from its leaves."""
        treedef = _guarded("its structure", treedef_json.load_nodes, self._nodes, self._codec)
        if treedef.num_leaves != len(self.leaves):
            raise ValueError(f"its structure has {treedef.num_leaves} leaves, but its metadata has {len(self.leaves)}")
        return lambda leaves: _guarded("its structure", treedef.unflatten, leaves)


def _guarded(what: str, function: Callable[..., Any], *args: Any) -> Any:
    """Classes' own code runs on what the file holds, and may raise anything."""
    try:
        return function(*args)
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"{what} cannot be rebuilt: {clip(reason, 600)}") from error
