"""A dialect against the library that it stands in for, on the six trees."""

from statistics import geometric_mean
from typing import Any

from benchmarks.peers import contenders
from benchmarks.timing import print_table, race_all, repeated, speedup, verdict
from benchmarks.trees import six_trees


def compare(name: str, dialect: Any, original: Any, *, flatten_target: float, map_target: float) -> None:
    trees, libraries, rows = six_trees(), {"freetree": dialect, name: original}, []
    operations = [("flatten", "tree_flatten(tree)", flatten_target), ("map", "tree_map(same, tree)", map_target)]
    cells = race_all(
        {
            (operation, key): (contenders(statement, tree, libraries), repeated(tree))
            for operation, statement, _ in operations
            for key, tree in trees.items()
        }
    )
    for operation, _, target in operations:
        ratios = [speedup(cells[operation, key]) for key in trees]
        mean = geometric_mean(ratios)
        rows.append(
            [operation, *(f"{r:.1f}" for r in ratios), f"**{mean:.1f}**", f"{target}, {verdict(mean >= target)}"]
        )
    print_table(f"The dialect's speed over {name}", ["Operation", *trees, "Mean", "Target"], rows)
