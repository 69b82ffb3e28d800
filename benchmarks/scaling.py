"""Time and memory per node as trees grow."""

import sys
import tracemalloc
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import freetree
import freetree.compat.torch
from benchmarks.timing import print_table, race, repeated, verdict
from benchmarks.trees import leaf, records, six_trees


def nested(depth: int) -> Any:
    tree: Any = leaf()
    for _ in range(depth):
        tree = [tree]
    return tree


LEAF_COUNTS = [10**4, 10**5, 10**6, 10**7]
SHAPES: dict[str, tuple[Callable[[int], Any], list[int]]] = {
    "One list, 10⁴ to 10⁷ leaves": (lambda size: [leaf() for _ in range(size)], LEAF_COUNTS),
    "Records, 10⁴ to 10⁷ leaves": (lambda size: records(size // 5), LEAF_COUNTS),
    "One dict, 10⁴ to 10⁶ keys": (lambda size: {f"key{index}": leaf() for index in range(size)}, LEAF_COUNTS[:3]),
    "Nested lists, depth 10² to 10⁵": (nested, [10**2, 10**3, 10**4, 10**5]),
}


def peak_bytes(tree: Any) -> int:
    registry = freetree.Registry()  # with nothing remembered
    tracemalloc.start()
    freetree.tree_flatten(tree, registry=registry)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def every_child() -> list[str]:
    contenders = {"child": ("[*map(tree.child, range(tree.num_children))]", {})}
    small, large = (
        race(contenders, repeated(freetree.compat.torch.tree_structure(records(size))), rounds=5)["child"] * 1e9 / size
        for size in (10**3, 10**4)
    )
    step = large / small
    title = "A torch spec of 10³ to 10⁴ records"
    return [title, "`child(i)` for every i, ns", f"{small:.3g}, {large:.3g}", f"{step:.1f}", f"2, {verdict(step <= 2)}"]


def main() -> None:
    names = {"flatten": freetree.tree_flatten, "map": freetree.tree_map, "same": lambda x: x}
    contenders = {"flatten, ns": ("flatten(tree)", names), "map, ns": ("map(same, tree)", names)}
    rows = []
    for title, (make, sizes) in SHAPES.items():
        series: dict[str, list[float]] = {}
        for size in sizes:
            tree = make(size)
            nodes = freetree.tree_structure(tree).num_nodes
            for name, seconds in race(contenders, repeated(tree), rounds=5).items():
                series.setdefault(name, []).append(seconds * 1e9 / nodes)
            series.setdefault("flatten, peak bytes", []).append(peak_bytes(tree) / nodes)
        for name, values in series.items():
            step = max(after / before for before, after in pairwise(values))
            rows.append([title, name, ", ".join(f"{v:.3g}" for v in values), f"{step:.1f}", f"2, {verdict(step <= 2)}"])
    rows.append(every_child())
    print_table("Cost per node at each tenfold step", ["Tree", "Measure", "Per node", "Largest step", "Target"], rows)

    treedefs = [freetree.tree_structure(tree) for tree in [*list(six_trees().values())[1:], nested(1000)]]
    largest = max(sys.getsizeof(treedef) / treedef.num_nodes for treedef in treedefs)
    print(f"\nA treedef takes at most {largest:.1f} bytes a node, keys aside (target 24, {verdict(largest <= 24)}).")
