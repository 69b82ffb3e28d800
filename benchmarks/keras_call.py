"""An eager call of a small Keras model with nested inputs, on the optree dialect and on optree.

Keras binds to one of them when it is imported, so each has a process, and the two take turns.
"""

import os
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack

from benchmarks.timing import duration, print_table, verdict

ROUNDS, CALLS, TARGET = 40, 3, 1.2


def serve(library: str) -> None:
    """Print the model's outputs, and then the time of a call whenever a line is read."""
    if library == "freetree":
        from freetree.compat.optree import install

        install()
    import keras

    keras.utils.set_random_seed(0)
    inputs = {"user": {"history": keras.Input((8,)), "age": keras.Input((1,))}, "item": [keras.Input((8,))]}
    parts = [keras.layers.Dense(8, activation="relu")(part) for part in keras.tree.flatten(inputs)]
    hidden = keras.layers.Dense(16, activation="relu")(keras.layers.Concatenate()(parts))
    model = keras.Model(inputs, {"score": keras.layers.Dense(1)(hidden), "kind": keras.layers.Dense(4)(hidden)})
    batch = keras.tree.map_structure(lambda tensor: keras.ops.ones((4, tensor.shape[1])), inputs)
    print({name: array.tolist() for name, array in model(batch).items()}, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(CALLS):
            model(batch)["kind"].block_until_ready()
        print((time.perf_counter() - start) / CALLS, flush=True)


def main() -> None:
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        environment = {**os.environ, "KERAS_BACKEND": "jax"}
        servers = [
            stack.enter_context(subprocess.Popen([sys.executable, "-m", __name__, name], env=environment, **pipes))
            for name in ("freetree", "optree")
        ]
        if len({server.stdout.readline() for server in servers}) != 1:
            raise AssertionError("Keras computes other numbers on the dialect")

        def ask(server: subprocess.Popen) -> float:
            print(file=server.stdin)
            return float(server.stdout.readline())

        ours, theirs = map(min, zip(*([*map(ask, servers)] for _ in range(ROUNDS)), strict=True))
    title, target = "An eager Keras call", ""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        title += "; optree spins on each dict under 3.14.7t, so see the GIL build too"
        target = f"{TARGET}, {verdict(theirs / ours >= TARGET)}"
    row = [duration(ours), duration(theirs), f"**{theirs / ours:.2f}**", target]
    print_table(title, ["The dialect", "optree", "Speed over optree", "Target"], [row])


if __name__ == "__main__":
    serve(sys.argv[1])
