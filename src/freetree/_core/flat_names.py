"""The flat names of a tree's leaves, such as "layers.0.weight", made once for each structure.

They are remembered by the tree's labels (see csrc/api/labels.h), which are plain text and numbers.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from freetree import _native
from freetree._base.forks import unlock_after_fork
from freetree._core.paths import key_value
from freetree._core.treedef import TreeDef

Labels: TypeAlias = tuple[bytes, tuple[tuple[str | int, ...], ...]]

MAX_STRUCTURES = 64
MAX_BYTES = 64 << 20
MAX_CHOICES = 8  # for each structure
_BYTES_PER_NAME = 160 + 40 * MAX_CHOICES  # beside its text: its str and its label, and its index in each choice


class FlatNames:
    """The names of one structure's leaves, in leaf order. Two may be equal."""

    __slots__ = "__weakref__", "choices", "distinct", "nbytes", "texts"

    def __init__(self, labels: Labels, separator: str) -> None:
        shape, keys = labels
        self.texts = tuple(_spell(labels, separator))
        self.distinct = len(set(self.texts)) == len(self.texts)
        self.choices: dict[Any, tuple[int, ...]] = {}  # the indices of the leaves that some patterns took
        texts = [self.texts, *(map(str, some) for some in keys)]
        self.nbytes = len(shape) + sum(_size("".join(some)) for some in texts)
        self.nbytes += _BYTES_PER_NAME * max(len(self.texts), sum(map(len, keys)))
        unlock_after_fork(self, "choices")

    def remember(self, patterns: Any, indices: tuple[int, ...]) -> None:
        if len(self.choices) >= MAX_CHOICES:
            self.choices.clear()
        self.choices[patterns] = indices


def _size(text: str) -> int:
    return len(text) if text.isascii() else 4 * len(text)


def _spell(labels: Labels, separator: str) -> list[str]:
    shape, keys = labels
    if not shape:
        return [""]
    names: list[str] = []
    open_nodes: list[Iterator[str]] = []  # for each, the labels of the children still to come
    parts: list[str] = []  # for each, the label of the child at hand, with its separator
    numbers = memoryview(shape).cast("I").tolist()
    # The leaves that follow a node are those that come before the next one.
    for arity, until, index in zip(numbers[::3], [*numbers[4::3], -1], numbers[2::3], strict=True):
        own = keys[index]
        open_nodes.append(map(str, own if len(own) == arity else (*own, *range(len(own), arity))[:arity]))
        while open_nodes:
            del parts[len(open_nodes) - 1 :]
            prefix = None
            for label in open_nodes[-1]:
                if len(names) == until:
                    parts.append(label + separator)
                    break
                if prefix is None:
                    prefix = "".join(parts)
                names.append(prefix + label)
            else:
                open_nodes.pop()
                continue
            break
    return names


class _Known(dict[tuple[Labels, str], FlatNames]):
    """Threads share this without a lock: at worst, two make the same names."""


_known = _Known()
unlock_after_fork(_known)


def names_of(labels: Labels, separator: str) -> FlatNames:
    key = labels, separator
    names = _known.get(key)
    if names is None:
        names = FlatNames(labels, separator)
        if names.nbytes <= MAX_BYTES:
            others = _known.copy().values()
            if len(others) >= MAX_STRUCTURES or names.nbytes + sum(other.nbytes for other in others) > MAX_BYTES:
                _known.clear()
            _known[key] = names
    return names


def flatten_with_names(
    tree: Any, separator: str = ".", is_leaf: Any = None, registry: _native.RegistryCore | None = None
) -> tuple[FlatNames, list[Any], TreeDef]:
    """Each leaf's `keystr(path, simple=True, separator=separator)`, the leaves, and the structure."""
    treedef, (leaves,), _, labels = _native.align_labelled(registry, tree, is_leaf, (), _native.KEYS_ONLY, key_value)
    return names_of(labels, separator), leaves, treedef
