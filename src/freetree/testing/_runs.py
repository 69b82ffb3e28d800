"""One map of check_parallel's, as a list of calls that any threads may make."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, zip_longest
from typing import Any

from freetree import Difference, Registry, tree_diff, tree_flatten_with_path, tree_map, tree_structure
from freetree._arrays.numpy_arrays import NUMPY
from freetree.testing._blocks import Index, can_be_cut, find_blocks
from freetree.testing._equality import IsLeaf


@dataclass(frozen=True)
class Job:
    """What is to be mapped, and how the results are compared."""

    trees: tuple[Any, ...]
    split: str | None
    combine: Callable[[Any, Any], Any] | None
    rtol: float
    atol: float
    is_leaf: IsLeaf
    registry: Registry | None

    def map(self, f: Callable[..., Any], *trees: Any) -> Any:
        return tree_map(f, *trees, is_leaf=self.is_leaf, registry=self.registry)

    def path_of(self, leaf: int) -> Any:
        return tree_flatten_with_path(self.trees[0], self.is_leaf, registry=self.registry)[0][leaf][0]


def _copy(leaf: Any) -> Any:
    return leaf.copy(order="K") if NUMPY.owns(leaf) else leaf


def _cut(arguments: tuple[Any, ...], index: Index) -> tuple[Any, ...]:
    return tuple(argument[index] if can_be_cut(argument) else argument for argument in arguments)


class Run:
    """With `split`, a run has its own copies of the arrays, so that `f` may work in place.

    Attributes:
        leaves: The arguments of `f` at each leaf.
        blocks: Where each leaf's blocks lie; nowhere if it goes whole.
        calls: The arguments of each call, whether for a leaf or a block.
        results: What each call returned, for whoever makes them to fill in.
    """

    def __init__(self, job: Job, cut: bool = True) -> None:
        self._job = job
        self._copies = [job.map(_copy, tree) for tree in job.trees] if job.split else []
        self.leaves: list[tuple[Any, ...]] = []
        job.map(self._take, *(self._copies or job.trees))
        self._treedef = tree_structure(job.trees[0], job.is_leaf, registry=job.registry)
        self.blocks = [
            find_blocks(leaf, job.split, job.combine is not None, job.registry) if job.split and cut else []
            for leaf in self.leaves
        ]
        self.calls = [
            call
            for leaf, blocks in zip(self.leaves, self.blocks, strict=True)
            for call in (map(partial(_cut, leaf), blocks) if blocks else [leaf])
        ]
        self.results: list[Any] = [None] * len(self.calls)

    def _take(self, *arguments: Any) -> Any:
        self.leaves.append(arguments)
        return arguments[0]

    def serially(self, f: Callable[..., Any]) -> "Run":
        self.results = [f(*call) for call in self.calls]
        return self

    def per_leaf(self) -> list[list[Any]]:
        """The results of each leaf's blocks. It has one if it went whole, or if they are combined."""
        results, combine = iter(self.results), self._job.combine
        grouped = [list(islice(results, len(blocks) or 1)) for blocks in self.blocks]
        return grouped if combine is None else [[reduce(combine, group)] for group in grouped]

    def differences(self, ours: list[list[Any]], other: "Run") -> list[Difference]:
        """Compare `ours`, which stands for `per_leaf`, with the other's; and then what both left in their copies.

        The leaves' first blocks are compared as one tree, then their second blocks, and so on. That gives the paths.
        """
        job = self._job
        diff = partial(tree_diff, rtol=job.rtol, atol=job.atol, registry=job.registry)
        first, second = (map(self._treedef.unflatten, zip_longest(*results)) for results in (ours, other.per_leaf()))
        for a, b in [*zip(first, second, strict=True), *zip(self._copies, other._copies, strict=True)]:
            if found := diff(a, b):
                return found
        return []
