"""The core operations on the six trees, against the faster of JAX and optree in each cell."""

import sys
from statistics import geometric_mean

from benchmarks.peers import contenders
from benchmarks.timing import duration, print_table, race_all, repeated, speedup, verdict
from benchmarks.trees import six_trees

FREE_THREADED = "t" in sys.abiflags

# The statement, and the target for the geometric mean on a free-threaded build. No cell may be below 1.
OPERATIONS = {
    "flatten": ("tree_flatten(tree, ...)", 8),
    "leaves": ("tree_leaves(tree, ...)", 8),
    "unflatten": ("tree_unflatten(treedef, leaves)", 3),
    "map": ("tree_map(same, tree, ...)", 5),
    "map, two trees": ("tree_map(second, tree, other, ...)", 4),
    "flatten with path": ("tree_flatten_with_path(tree, ...)", 5),
    "flatten, look up": ("cache[tree_flatten(tree, ...)[1]]", 8),
}


def mean_of(operation: str, row: dict[str, float]) -> float:
    """Flatten's leaves out `state_dict`, whose one sort makes its ratio several times any other's."""
    return geometric_mean(ratio for name, ratio in row.items() if (operation, name) != ("flatten", "state_dict"))


def main() -> dict[str, dict[str, float]]:
    trees, others = six_trees(), six_trees()
    cells = race_all(
        {
            (operation, name): (contenders(statement, tree, other=others[name]), repeated(tree))
            for operation, (statement, _) in OPERATIONS.items()
            for name, tree in trees.items()
        }
    )
    times = {operation: {name: cells[operation, name] for name in trees} for operation in OPERATIONS}
    ratios = {operation: {name: speedup(cell) for name, cell in row.items()} for operation, row in times.items()}

    rows = []
    for operation, row in ratios.items():
        mean, target = mean_of(operation, row), OPERATIONS[operation][1] if FREE_THREADED else 1
        met = verdict(mean >= target and min(row.values()) >= 1)
        rows.append([operation, *(f"{ratio:.1f}" for ratio in row.values()), f"**{mean:.1f}**", f"{target}, {met}"])
    print_table("Speed over the faster peer", ["Operation", *trees, "Mean", "Target"], rows)
    print("\nThe mean for flatten leaves out state_dict.")
    print_table(
        "Time per call: freetree / JAX / optree",
        ["Operation", *trees],
        [[op, *(" / ".join(map(duration, cell.values())) for cell in row.values())] for op, row in times.items()],
    )
    return ratios
