"""tree_save and tree_load of a real checkpoint beside the safetensors library, and register_name as it grows."""

import math
import os
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

import freetree
from benchmarks.timing import duration, print_table, verdict

MODEL = "distilbert/distilgpt2"


def best(calls: Mapping[Any, Callable[[], object]], rounds: int, reset: Callable[[], object] = int) -> dict[Any, float]:
    """Each call's best time, interleaved. Freeing its result, and `reset`, are not timed."""
    times = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            result = call()
            times[name] = min(times[name], time.perf_counter() - start)
            del result
            reset()
    return times


def peak(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def beside_the_library(case: str, times: dict[str, float]) -> list[object]:
    ours = times.pop("freetree")
    ratio = ours / min(times.values())
    return [case, duration(ours), duration(min(times.values())), f"{ratio:.2f}", f"1.10, {verdict(ratio <= 1.1)}"]


def save_and_sync(flat: dict[str, Any], path: Path) -> None:
    """`tree_save` starts the disk as it goes, so it cannot be timed without its sync."""
    save_file(flat, path)
    with path.open("r+b") as file:
        os.fsync(file)


def name_classes(classes: list[type]) -> None:
    registry = freetree.Registry()
    for cls in classes:
        registry.register_name(cls, cls.__name__)


def main() -> None:
    source = hf_hub_download(MODEL, "model.safetensors")
    flat = load_file(source)
    tree = freetree.tree_from_flat(flat)
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "model.safetensors"), Path(folder, "small.safetensors")
        savers = {"freetree": partial(freetree.tree_save, path, tree), "library": partial(save_and_sync, flat, path)}
        rows = [beside_the_library("`tree_save`", best(savers, 5, path.unlink))]
        freetree.tree_save(path, tree)
        for case, file in ("`tree_load` of that file", path), ("`tree_load` of the original", source):
            loaders = {backend: partial(load_file, file, backend=backend) for backend in ("mmap", "pread")}
            rows.append(beside_the_library(case, best({"freetree": partial(freetree.tree_load, file), **loaders}, 9)))
        print_table(
            f"Files of {MODEL}, with each save synced to disk",
            ["Case", "freetree", "safetensors", "Ratio", "Target"],
            rows,
        )

        freetree.tree_save(small, freetree.tree_map(lambda x: np.zeros((1,) * x.ndim, x.dtype), tree))
        loads = {file: partial(freetree.tree_load, file, lazy=True) for file in (small, path)}
        times = best(loads, 50)
        rows = [[f"{file.stat().st_size:,}", duration(times[file]), f"{peak(load):,}"] for file, load in loads.items()]
        print_table("`lazy=True`, for the same names", ["File, bytes", "Time", "Peak bytes"], rows)

    classes = [type(f"Class{index}", (), {}) for index in range(5000)]
    times = best({count: partial(name_classes, classes[:count]) for count in (500, 5000)}, 5)
    row = [*map(duration, times.values()), f"{times[5000] / times[500]:.1f}"]
    print_table("`register_name`", ["500 classes", "5,000 classes", "Ratio"], [row])
