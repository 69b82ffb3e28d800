"""Matching a checkpoint's leaves with those of a template, before any tensor is read."""

import json
from collections.abc import Hashable, Sequence
from typing import Any

from freetree import _native
from freetree._arrays.facts import dtype_name, has_elements, is_array, view_key
from freetree._arrays.libraries import adapter_for
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import show, show_path
from freetree._checkpoints import statics
from freetree._checkpoints.checkpoint import Checkpoint, Stored, in_library
from freetree._checkpoints.dtypes import FLOAT4_PAIRS
from freetree._checkpoints.reader import Tensor
from freetree._checkpoints.record import Value, distinct, write_nodes
from freetree._checkpoints.values import RecordCodec, is_from_like
from freetree._core.flat_names import flatten_with_names
from freetree._core.paths import key_value
from freetree._toolkit.flat import describe_mismatch
from freetree._toolkit.rename import Rename, renamed


class Template:
    """`found` has, by index, the checkpoint's leaf for each of `like`'s leaves that it has one for."""

    def __init__(self, like: Any, checkpoint: Checkpoint, rename: Rename | None) -> None:
        if isinstance(like, _native.TreeDefCore):
            raise TypeError(
                "like must be a tree, not a TreeDef; make one with treedef.unflatten([0] * treedef.num_leaves)"
            )
        names, self.leaves, self.treedef = flatten_with_names(like)
        self._like, self._checkpoint, self._names = like, checkpoint, distinct(names.texts)
        self._sources = renamed(checkpoint.leaves, rename)
        aliases = renamed(checkpoint.aliases, rename)
        self.found: dict[int, Stored] = {}
        for index, name in enumerate(self._names):
            if name in self._sources:
                self.found[index] = checkpoint.leaves[self._sources[name]]
            elif name in aliases:
                alias = checkpoint.aliases[aliases[name]]
                if isinstance(alias, Value) or not isinstance(self.leaves[index], str):  # or it was mere metadata
                    self.found[index] = alias
        if len(self.found) < len(self.leaves):
            self._follow_ties()

    def _follow_ties(self) -> None:
        """transformers leaves out all but one name of a tied tensor, and notes nothing."""
        ties: dict[Hashable, list[int]] = {}
        for index, leaf in enumerate(self.leaves):
            if is_array(leaf) and leaf.shape and has_elements(leaf):  # scalars and descriptions are shared by chance
                ties.setdefault(view_key(leaf), []).append(index)
        for indices in ties.values():
            tensors = {stored.name: stored for index in indices if isinstance(stored := self.found.get(index), Tensor)}
            if len(tensors) == 1:
                self.found |= dict.fromkeys(set(indices) - self.found.keys(), *tensors.values())

    def check_names(self, strict: bool) -> None:
        missing = [index for index in range(len(self.leaves)) if index not in self.found]
        wanted = set(self._names)
        extra = [name for name in self._sources if name not in wanted]
        if not (missing or extra):
            return
        lines = describe_mismatch([self._names[index] for index in missing], extra, ".")
        unused = [name for name in extra if isinstance(self._checkpoint.leaves[self._sources[name]], Tensor)]
        no_tensor = not any(isinstance(stored, Tensor) for stored in self.found.values())
        if unused and (strict or no_tensor) and (hollow := self._empty_container_above(unused)):
            raise ValueError(
                f"like is empty at {hollow}, where the file has tensors, as a fresh optimiser's state is; leave out "
                f'like and pass library="saved", which restores the whole tree as it was{lines}'
            )
        if strict:
            raise ValueError(
                "the names do not match the template's; pass strict=False to keep its leaves for the missing ones and "
                f"to ignore the extra ones{lines}"
            )
        if unused and no_tensor:
            arrays = [self._names[index] for index in missing if is_array(self.leaves[index])]
            lines = describe_mismatch(arrays or [self._names[index] for index in missing], unused, ".")
            if arrays or not self.found or "pass rename=" in lines:
                raise ValueError(f"no tensor matches the template's, so none would be loaded{lines}")
        if missing and extra and not self.found:
            raise ValueError(f"no name matches the template's, so nothing would be loaded{lines}")

    def _empty_container_above(self, names: Sequence[str]) -> str | None:
        records = self.treedef._records()
        empty = tuple(at for at, (kind, arity, *_) in enumerate(records) if kind != _native.LEAF and not arity)
        paths = self.treedef._paths(empty, tree=self._like, of_nodes=True)
        by_name = {".".join(str(key_value(key)) for key in path): path for path in paths if path}
        for name in names if by_name else ():
            for length in {*map(len, by_name)}:
                if name[length : length + 1] == "." and name[:length] in by_name:
                    return show_path(by_name[name[:length]])
        return None

    def check_static_data(self) -> None:
        record = self._checkpoint.record
        if record is None or not statics.has_static_data(record.nodes):
            return
        places = {name: index for index, name in enumerate(record.leaves)}
        pairs = [(at, places[self._sources[name]]) for at, name in enumerate(self._names) if name in self._sources]
        nodes = json.loads(json.dumps(write_nodes(self.treedef, RecordCodec())))
        for position, field, ours, theirs in statics.disagreements(nodes, record.nodes, pairs, [*self._names, *places]):
            (path,) = self.treedef._paths((position,), tree=self._like, of_nodes=True)
            path += () if field is None else (_native.GetAttrKey(field),)
            raise ValueError(
                f"at {show_path(path)}, like has the static data {ours}, but the file has {theirs}; give like the "
                "file's, or pass strict=False to keep like's"
            )

    def wanted(self, library: str, lazy: bool) -> dict[int, Stored]:
        """What to load, each tensor with the traits of its leaf here. Raises ValueError if one does not fit."""
        wanted = {}
        for index, stored in self.found.items():
            if isinstance(stored, Value) and is_from_like(stored.written):
                continue
            try:
                wanted[index] = _fit(stored, self.leaves[index], library, lazy)
            except ValueError as error:
                (path,) = self.treedef._leaf_paths([index], self._like)
                raise ValueError(f"at {show_path(path)}, {error}") from None
        return wanted


def _fit(stored: Stored, like: Any, library: str, lazy: bool) -> Stored:
    if not is_array(like):
        return in_library(stored, library)
    if isinstance(stored, Value):
        if like.shape:
            raise ValueError(f"like has an array of shape {tuple(like.shape)}, but {show(stored.name)} is no array")
        return stored
    adapter = adapter_for(like) or (NUMPY if NUMPY.is_scalar(like) else None)
    traits = None if adapter is None else adapter.traits_like(like, stored.traits)
    shape = stored.shape
    if (traits or stored.traits).key is not None:
        shape = shape[:-1]  # the last axis is a key's own bits
    elif stored.code == "F4" and dtype_name(like) == FLOAT4_PAIRS:
        shape = (*shape[:-1], shape[-1] // 2)
    if tuple(like.shape) != shape:
        raise ValueError(
            f"like has the shape {tuple(like.shape)}, but the file's {show(stored.name)} has {show(shape)}"
        )
    return in_library(stored, library) if traits is None or lazy else stored.with_traits(traits)
