"""One map of check_parallel's, as a list of calls that any threads may make."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest
from typing import Any

from freetree import Difference, Registry, tree_diff, tree_flatten_with_path, tree_map, tree_structure
from freetree.testing._blocks import Index, can_be_cut, find_blocks, own_copy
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

    def diff(self, a: Any, b: Any) -> list[Difference]:
        return tree_diff(a, b, rtol=self.rtol, atol=self.atol, registry=self.registry)

    def path_of(self, leaf: int) -> Any:
        return tree_flatten_with_path(self.trees[0], self.is_leaf, registry=self.registry)[0][leaf][0]


def _cut(arguments: tuple[Any, ...], index: Index) -> tuple[Any, ...]:
    return tuple(argument[index] if can_be_cut(argument) else argument for argument in arguments)


class Run:
    """With `split`, a run has its own copies of the arrays, so that `f` may work in place.

    Attributes:
        leaves: The arguments of `f` at each leaf.
        blocks: Where each leaf's blocks lie; nowhere if it goes whole.
        calls: For each call of `f`, the leaf's number and the block's.
        results: For each leaf, those of its blocks. It has one if it went whole, or once they are combined.
    """

    def __init__(self, job: Job, cut: bool = True) -> None:
        self._job = job
        self._copies = [job.map(own_copy, tree) for tree in job.trees] if job.split else []
        self.leaves: list[tuple[Any, ...]] = []
        job.map(self._take, *(self._copies or job.trees))
        self._treedef = tree_structure(job.trees[0], job.is_leaf, registry=job.registry)
        self.blocks = [
            find_blocks(leaf, job.split, job.combine is not None, job.registry) if job.split and cut else []
            for leaf in self.leaves
        ]
        self.results: list[list[Any]] = [[None] * (len(blocks) or 1) for blocks in self.blocks]
        self.calls = [(leaf, block) for leaf, results in enumerate(self.results) for block in range(len(results))]
        self._tickets = [list(range(len(results))) for results in self.results]  # the last block to end takes the 0

    def _take(self, *arguments: Any) -> Any:
        self.leaves.append(arguments)
        return arguments[0]

    def batches(self, chains: list[list[int]]) -> list[list[tuple[int, int]]]:
        """The calls, in lists that one thread must make in order. Each of the chains of leaves becomes one."""
        heads = {leaf: chain[0] for chain in chains for leaf in chain}
        found: dict[object, list[tuple[int, int]]] = {}
        for call in self.calls:
            found.setdefault(heads.get(call[0], call), []).append(call)
        return list(found.values())

    def call(self, f: Callable[..., Any], leaf: int, block: int) -> None:
        arguments, blocks, results = self.leaves[leaf], self.blocks[leaf], self.results
        results[leaf][block] = f(*(_cut(arguments, blocks[block]) if blocks else arguments))
        if self._job.combine is not None and not self._tickets[leaf].pop():
            results[leaf] = [reduce(self._job.combine, results[leaf])]

    def serially(self, f: Callable[..., Any]) -> "Run":
        for call in self.calls:
            self.call(f, *call)
        return self

    def first_to_differ(self, other: "Run") -> int | None:
        """The first leaf whose results differ."""
        found = self._job.diff(self.results, other.results)
        return found[0].path[0].idx if found else None

    def differences(self, other: "Run") -> list[Difference]:
        """Compare the results, and then what the runs left in their copies.

        The leaves' first blocks are compared as one tree, then their second blocks, and so on. That gives the paths.
        """
        first, second = (map(self._treedef.unflatten, zip_longest(*run.results)) for run in (self, other))
        for a, b in [*zip(first, second, strict=True), *zip(self._copies, other._copies, strict=True)]:
            if found := self._job.diff(a, b):
                return found
        return []
