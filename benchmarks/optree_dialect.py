"""The optree dialect against optree, and against freetree's own functions.

The targets are for the six trees. Beside them stand two cases that are harder for the dialect: nodes whose functions
are Python code in every library, and a tiny tree in a call that names a namespace.
"""

import sysconfig
from dataclasses import make_dataclass
from statistics import geometric_mean
from typing import Any

import optree

import freetree
from benchmarks.peers import NAMESPACE
from benchmarks.timing import Contender, print_table, race_all, repeated, verdict
from benchmarks.trees import LAYER_FIELDS, Layer, six_trees
from freetree.compat import optree as dialect

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
STATEMENTS = {
    "flatten": "tree_flatten(tree{})",
    "unflatten": "tree_unflatten(treedef, leaves)",
    "map": "tree_map(same, tree{})",
}

# The same objects as the dataclasses, but every library takes them apart by the same two functions.
Custom = make_dataclass("Custom", [name for names in LAYER_FIELDS for name in names])
FUNCTIONS = lambda x: ((x.weight, x.bias, x.scale), x.name), lambda name, children: Custom(*children, name)


def _register() -> None:
    freetree.register_pytree_node(Custom, *FUNCTIONS)
    for library in dialect, optree:
        library.register_pytree_node(Custom, *FUNCTIONS, namespace=NAMESPACE)
    dialect.dataclasses.register_node(Layer, namespace=NAMESPACE)


def _contender(library: Any, statement: str, tree: Any, options: str) -> Contender:
    scope = {name: getattr(library, name) for name in ["tree_flatten", "tree_unflatten", "tree_map"]}
    scope |= {"same": lambda x: x, "registry": freetree.default_registry}
    scope["leaves"], scope["treedef"] = eval(f"tree_flatten(tree{options})", {**scope, "tree": tree})
    if scope["leaves"] != freetree.tree_leaves(tree) or scope["treedef"].unflatten(scope["leaves"]) != tree:
        raise AssertionError(f"{library.__name__} disagrees with freetree")
    return statement.format(options), scope


def main() -> None:
    _register()
    trees = six_trees()
    six = list(trees)
    trees["custom"] = [Custom(*vars(layer).values()) for layer in trees["dataclasses"]]
    cases = {name: (tree, name in ("dataclasses", "custom")) for name, tree in trees.items()}
    cases["args, with an option"] = trees["args"], True
    libraries = {
        "dialect": (dialect, f", namespace={NAMESPACE!r}"),
        "optree": (optree, f", namespace={NAMESPACE!r}"),
        "freetree": (freetree, ", registry=registry"),
    }
    times = race_all(
        {
            (operation, case): (
                {
                    name: _contender(library, statement, tree, option if with_option else "")
                    for name, (library, option) in libraries.items()
                },
                repeated(tree),
            )
            for operation, statement in STATEMENTS.items()
            for case, (tree, with_option) in cases.items()
        },
        rounds=15,
    )

    def rows(peer: str, least: float | None, flatten_mean: float | None = None) -> Any:
        for operation in STATEMENTS:
            ratios = {case: times[operation, case][peer] / times[operation, case]["dialect"] for case in cases}
            mean, targets = geometric_mean(ratios[name] for name in six), []
            if least:
                targets.append(f"each of six {least:.2f}, {verdict(min(ratios[name] for name in six) >= least)}")
            if flatten_mean and operation == "flatten":
                targets.append(f"mean {flatten_mean}, {verdict(mean >= flatten_mean)}")
            yield [operation, *(f"{ratio:.2f}" for ratio in ratios.values()), f"**{mean:.2f}**", "; ".join(targets)]

    header = ["Operation", *cases, "Mean of six", "Target"]
    if FREE_THREADED:
        print_table("The optree dialect's speed over freetree's own functions", header, rows("freetree", 1 / 1.2))
        title = "Its speed over optree, which spins on each dict under 3.14.7t: judge by the GIL build"
        print_table(title, header, rows("optree", None))
    else:
        print_table("The optree dialect's speed over optree", header, rows("optree", 1, 2))
