"""Flat names, differences, partitions, selectors and updates, on a model of 9,001 leaves, most of them small arrays."""

from collections import OrderedDict
from typing import Any

import equinox
import jax
import numpy as np

import freetree
from benchmarks.growth import LINEAR
from benchmarks.timing import duration, print_table, race, repeated, speedup, verdict
from benchmarks.trees import block

ROUNDS = 15


def _model(layers: int) -> dict[str, Any]:
    structure = {"embedding": 0.0, "layers": [{**block(), "dropout": 1, "activation": "gelu"} for _ in range(layers)]}
    return freetree.tree_map(lambda x: np.full((4, 4), x, "float32"), structure, where=float)


def _jax_to_flat(tree: Any) -> dict[str, Any]:
    keystr = jax.tree_util.keystr
    return {keystr(path, simple=True, separator="."): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _jax_from_flat(flat: dict[str, Any], like: Any) -> Any:
    keystr = jax.tree_util.keystr
    pairs, treedef = jax.tree.flatten_with_path(like)
    return treedef.unflatten([flat[keystr(path, simple=True, separator=".")] for path, _ in pairs])


def _against_peers(model: Any) -> None:
    arrays = freetree.tree_leaves(model, where=np.ndarray)
    names = {
        "ft": freetree,
        "eqx": equinox,
        "to_flat": _jax_to_flat,
        "from_flat": _jax_from_flat,
        "flat": {name.encode().decode(): leaf for name, leaf in _jax_to_flat(model).items()},  # as read from a file
        "other": freetree.tree_map(np.copy, model, where=np.ndarray),
        "on_device": [jax.device_put([array.copy() for array in arrays[:300]]) for _ in range(2)],
        "is_array": lambda leaf: isinstance(leaf, np.ndarray),
    }
    cases = [
        ("`tree_to_flat`", "ft.tree_to_flat(tree)", "JAX's paths", "to_flat(tree)", 10),
        ("`tree_from_flat(like=)`", "ft.tree_from_flat(flat, like=tree)", "JAX's paths", "from_flat(flat, tree)", 10),
        ("`tree_diff`", "not ft.tree_diff(tree, other)", "Equinox", "bool(eqx.tree_equal(tree, other))", 3),
        (
            "The same on JAX arrays",
            "not ft.tree_diff(*on_device)",
            "Equinox",
            "bool(eqx.tree_equal(*on_device))",
            3,
        ),
        (
            "`tree_partition`, then `tree_merge`",
            "ft.tree_merge(*ft.tree_partition(is_array, tree))",
            "Equinox",
            "eqx.combine(*eqx.partition(tree, is_array))",
            5,
        ),
    ]
    rows = []
    for title, ours, peer, theirs, target in cases:
        assert not freetree.tree_diff(*(eval(statement, {**names, "tree": model}) for statement in (ours, theirs)))
        times = race({"freetree": (ours, names), "peer": (theirs, names)}, repeated(model), ROUNDS)
        ratio = speedup(times)
        rows.append([title, peer, duration(times["freetree"]), f"{ratio:.1f}", f"{target}, {verdict(ratio >= target)}"])
    print_table("The toolkit", ["Case", "Peer", "Time", "Ratio", "Target"], rows)


def _selectors(model: Any) -> None:
    names = {"ft": freetree, "f": lambda x: x}
    rows = []
    for title, tree in [("Nested", model), ("Flat", freetree.tree_to_flat(model))]:
        for pattern in ["**.kernel", "**"]:
            statements = {"plain": "ft.tree_map(f, tree)", "where": f"ft.tree_map(f, tree, where={pattern!r})"}
            times = race({name: (statement, names) for name, statement in statements.items()}, repeated(tree), ROUNDS)
            cost = times["where"] / times["plain"]
            rows.append(
                [title, f"`{pattern}`", duration(times["where"]), f"{cost:.2f}", f"1.5, {verdict(cost <= 1.5)}"]
            )
    print_table("`tree_map(where=)`, over a plain map", ["Tree", "Pattern", "Time", "Cost", "Target"], rows)


def _update() -> None:
    """The result is a new mapping, so a copy is the least that it can cost.

    Ten times the keys take up to thirty times as long to copy once they outgrow the processor's caches, so a bound on
    the growth alone would judge the machine.
    """
    rows = []
    for cls in dict, OrderedDict:
        for size in 10_000, 100_000:
            base = cls((f"w{index}", 0.0) for index in range(size))
            statements = {"update": "ft.tree_update(tree, {'w0': 1})", "copy": "tree.copy()"}
            times = race({name: (code, {"ft": freetree}) for name, code in statements.items()}, repeated(base), ROUNDS)
            cost = times["update"] / times["copy"]
            target = f"1.5, {verdict(cost <= 1.5)}"
            rows.append([f"`{cls.__name__}`", f"{size:,}", duration(times["update"]), f"{cost:.2f}", target])
    print_table("`tree_update` of one leaf, over a copy", ["Base", "Keys", "Time", "Cost", "Target"], rows)


def _long_names() -> None:
    # `rename` matches afresh at each call, where a selector would remember. Only the last part fails.
    code = "ft.tree_from_flat({name: 0}, like=[], strict=False, rename={'**.a.' * 8 + '**.b': None})"
    contenders = {str(size): (code, {"ft": freetree, "name": "a." * size + "c"}) for size in (10_000, 100_000)}
    small, large = race(contenders, repeated(None), ROUNDS).values()
    row = [duration(small), duration(large), f"{large / small:.1f}", f"{LINEAR}, {verdict(large <= LINEAR * small)}"]
    print_table("A pattern with nine `**`", ["A name of 10,000 parts", "100,000", "Growth", "Target"], [row])


def main() -> None:
    model = _model(500)
    _against_peers(model)
    _selectors(model)
    _update()
    _long_names()
