"""`freetree map`: `tree_save_map` of an expression."""

import argparse
import ast
import os
import shutil
import string
from collections import OrderedDict
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from freetree import tree_from_flat
from freetree._arrays.adapter import PLAIN
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import show
from freetree._checkpoints import disk
from freetree._checkpoints.checkpoint import Checkpoint, Stored
from freetree._checkpoints.destination import DEFAULT_SHARD_SIZE, Destination
from freetree._checkpoints.dtypes import NAMES, bits_of
from freetree._checkpoints.errors import naming
from freetree._checkpoints.load import check_nestable
from freetree._checkpoints.reader import Tensor
from freetree._checkpoints.save_map import SavingMap
from freetree._checkpoints.sources import InMemory
from freetree._cli.shared import matching, open_checkpoint, progress_bar
from freetree._toolkit.flat import describe_mismatch
from freetree.parallel._pool import shared_settings

# A model's configuration, tokenizer, chat template and code, as against its weights in any format.
_COMPANIONS = ".json", ".txt", ".model", ".spm", ".bpe", ".codes", ".vocab", ".tiktoken", ".jinja", ".py"


def _function(expression: str, count: int) -> Callable[..., Any]:
    if count > len(string.ascii_lowercase):
        raise ValueError("there are only the names a to z, so at most 26 checkpoints")
    function: Any = ast.parse(f"lambda {', '.join(string.ascii_lowercase[:count])}: 0", mode="eval")
    try:
        function.body.body = ast.parse(expression.strip(), "EXPR", "eval").body
        code = compile(function, "EXPR", "eval")
    except SyntaxError as error:
        raise ValueError(f"{show(expression)} is not a Python expression: {error.msg}") from None
    names = {"np": NUMPY.module}
    for name in NAMES.values():
        with suppress(ValueError):  # an older ml_dtypes lacks some
            names[name] = NUMPY.dtype(name).type
    return eval(code, names)  # type: ignore[no-any-return]


def _chosen(first: Checkpoint, patterns: list[str] | None) -> set[str]:
    tensors = {name: leaf for name, leaf in first.leaves.items() if isinstance(leaf, Tensor)}
    if patterns:
        return matching(tensors, patterns)
    floats = {name for name, tensor in tensors.items() if "F" in tensor.code and bits_of(tensor.code) >= 8}
    if not floats:
        raise ValueError("there is no floating-point tensor to compute for; choose others with --where")
    return floats


def _aligned(first: Checkpoint, other: Checkpoint, path: str) -> dict[str, Stored]:
    """The other's leaves under the first's names. Either may lack a name that is tied to another."""
    leaves = dict(other.leaves)
    for name, leaf in first.leaves.items():
        if isinstance(leaf, Tensor) and name not in leaves and leaf.name in leaves:
            leaves[name] = leaves[leaf.name]
    used = {leaves[name].name for name in first.leaves if name in leaves}
    leaves = {name: leaf for name, leaf in leaves.items() if name in first.leaves or leaf.name not in used}
    if leaves.keys() != first.leaves.keys():
        lines = describe_mismatch(first.leaves, leaves, ".", advise=False)
        raise ValueError(f"the names in {path!r} are not those of the first checkpoint{lines}")
    for name, leaf in first.leaves.items():
        ours, theirs = (each.shape if isinstance(each, Tensor) else "no array" for each in (leaf, leaves[name]))
        if ours != theirs:
            raise ValueError(f"the shape of {show(name)} is {ours} in the first checkpoint, but {theirs} in {path!r}")
    return leaves


def _arrays(checkpoint: Checkpoint, leaves: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return dict(zip(names, checkpoint.load([leaves[name].with_traits(PLAIN) for name in names], True), strict=True))


def _as_it_is(leaf: Stored) -> Any:
    """What copies a leaf without making anything of it, so that no dtype or class can stand in the way."""
    return (
        InMemory(NUMPY, leaf.view(), leaf.code, leaf.shape, leaf.traits, leaf.name)
        if isinstance(leaf, Tensor)
        else leaf
    )


def _copy_companions(source: Path, target: Path) -> None:
    for file in sorted(source.iterdir()):
        name = file.name
        if name.endswith(_COMPANIONS) and not name.endswith(".index.json") and name[0] != "." and file.is_file():
            draft = target / f".{os.urandom(8).hex()}.partial"  # so that a link there is replaced, not written through

            def copy(file: Path = file, draft: Path = draft) -> None:
                shutil.copyfile(file, draft)
                disk.sync_file(str(draft))
                disk.replace(str(draft), str(target / file.name))

            disk.thoroughly(copy, partial(disk.unlink, str(draft)))


def run(arguments: argparse.Namespace) -> int:
    source, output, size = arguments.first, arguments.output, arguments.max_shard_size
    with ExitStack() as stack:
        first = open_checkpoint(source, stack)
        f = _function(arguments.expression, 1 + len(arguments.rest))
        chosen, names = _chosen(first, arguments.where), first.leaves.keys()
        flats = [{name: _as_it_is(leaf) for name, leaf in first.leaves.items()} | _arrays(first, first.leaves, chosen)]
        for path in arguments.rest:
            other = open_checkpoint(path, stack)
            flats.append(dict.fromkeys(names, 0) | _arrays(other, _aligned(first, other, path), chosen))
    if first.record is None:
        check_nestable(names)
    tree, *rest = map(tree_from_flat if first.record is None else OrderedDict, flats)

    from_folder = disk.is_folder(source)
    if from_folder and size is None and disk.stat_of(output) is None and not output.endswith(".safetensors"):
        size = DEFAULT_SHARD_SIZE
    with naming("save", output):
        destination = Destination(output, first.metadata, size)
    with progress_bar() as progress:
        options = {"where": NUMPY.module.ndarray, "dedupe": True, "progress": progress}
        SavingMap(destination, shared_settings(), f, tree, tuple(rest), options, first.record).run()
    if from_folder and destination.is_folder and not os.path.samefile(source, output):
        _copy_companions(Path(source), Path(output))
    return 0
