"""Many small arrays: stacking samples, and ravelling a model."""

import jax
import numpy as np

import freetree
from benchmarks.timing import duration, print_table, race, repeated, speedup, verdict


def _sample(random: np.random.Generator) -> dict[str, object]:
    """One step of a reinforcement-learning episode."""
    observation = {"position": random.random(8, np.float32), "image": random.integers(256, size=(8, 8, 3), dtype="u1")}
    return {
        "observation": observation,
        "action": random.random(4, np.float32),
        "reward": random.random(),
        "done": False,
    }


def main() -> None:
    random = np.random.default_rng(0)
    samples = [_sample(random) for _ in range(256)]
    model = [{"w": random.random((4, 4)), "b": random.random(4)} for _ in range(500)]
    names = {"freetree": freetree, "jax": jax, "np": np}
    cases = [
        (
            "`tree_stack` of 256 samples of 5 leaves",
            samples,
            "freetree.tree_stack(tree)",
            "jax.tree.map(lambda *leaves: np.array(leaves), *tree)",
            4,
        ),
        (
            "`tree_ravel` of 1,000 arrays",
            model,
            "freetree.tree_ravel(tree)[0]",
            "np.concatenate(jax.tree.leaves(tree), axis=None)",
            2,
        ),
    ]
    rows = []
    for title, tree, ours, peer, target in cases:
        assert not freetree.tree_diff(*(eval(statement, {**names, "tree": tree}) for statement in (ours, peer)))
        times = race({"freetree": (ours, names), "peer": (peer, names)}, repeated(tree))
        ratio = speedup(times)
        rows.append(
            [title, f"`{peer}`", duration(times["freetree"]), f"{ratio:.1f}", f"{target}, {verdict(ratio >= target)}"]
        )
    print_table("Many small arrays", ["Case", "Peer", "Time", "Ratio", "Target"], rows)
