"""A dialect against the library that it stands in for, on the six trees."""

from statistics import geometric_mean
from typing import Any

from benchmarks.peers import contenders
from benchmarks.timing import print_table, race, repeated, speedup, verdict
from benchmarks.trees import six_trees


def compare(name: str, dialect: Any, original: Any, *, flatten_target: float, map_target: float) -> None:
    trees, libraries, rows = six_trees(), {"freetree": dialect, name: original}, []
    operations = [("flatten", "tree_flatten(tree)", flatten_target), ("map", "tree_map(same, tree)", map_target)]
    for operation, statement, target in operations:
        ratios = [speedup(race(contenders(statement, tree, libraries), repeated(tree))) for tree in trees.values()]
        mean = geometric_mean(ratios)
        rows.append(
            [operation, *(f"{r:.1f}" for r in ratios), f"**{mean:.1f}**", f"{target}, {verdict(mean >= target)}"]
        )
    print_table(f"The dialect's speed over {name}", ["Operation", *trees, "Mean", "Target"], rows)
