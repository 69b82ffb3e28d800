"""`freetree show`: the summary table, from the headers alone."""

import argparse
import json
from contextlib import ExitStack, suppress
from typing import Any

from freetree import Registry, default_registry, tree_from_flat, tree_summary
from freetree._checkpoints.checkpoint import Checkpoint
from freetree._checkpoints.dtypes import name_of
from freetree._checkpoints.load import check_nestable
from freetree._checkpoints.reader import Tensor
from freetree._checkpoints.record import Value
from freetree._cli.shared import matching, naturally, open_checkpoint


class Described:
    """Stands for a tensor. The summary takes it for an array, and so marks one that comes twice as tied."""

    __getitem__ = None

    def __init__(self, tensor: Tensor) -> None:
        self.shape, self.dtype, self.nbytes = tensor.shape, name_of(tensor.code), tensor.size


class Unloaded:
    """Stands for a value whose class is not imported, or that comes from a template."""

    def __init__(self, written: Any) -> None:
        self._text = json.dumps(written)

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unloaded) and self._text == other._text


def value_of(checkpoint: Checkpoint, leaf: Value) -> Any:
    try:
        return checkpoint.value(leaf)
    except ValueError:
        return Unloaded(leaf.written)


def run(arguments: argparse.Namespace) -> int:
    with ExitStack() as stack:
        checkpoint = open_checkpoint(arguments.path, stack)
    described: dict[str, Described] = {}
    leaves = {
        name: value_of(checkpoint, leaf)
        if isinstance(leaf, Value)
        else described.setdefault(leaf.name, Described(leaf))
        for name, leaf in checkpoint.leaves.items()
    }
    if checkpoint.record is not None and not arguments.where:
        with suppress(ValueError):  # its classes are the user's, so the names must do
            print(tree_summary(checkpoint.record.builder()(list(leaves.values())), max_rows=None))
            return 0
    check_nestable(leaves)
    names = sorted(matching(leaves, arguments.where) if arguments.where else leaves, key=naturally)
    tree = tree_from_flat({name: leaves[name] for name in names})
    print(tree_summary(tree, max_rows=None, registry=Registry(default_registry, dict_order="insertion")))
    return 0
