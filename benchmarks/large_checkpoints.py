"""From file to file: the time and the memory of merging, quantising and comparing two sharded bfloat16 models.

Each run is a process of its own, timed from start to exit. Its anonymous memory is sampled from /proc, so this needs
Linux. mergekit takes part if `mergekit-yaml` is on the PATH, or is named by the variable MERGEKIT.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import freetree
from benchmarks.timing import duration, print_table, verdict

SHARD, ROUNDS, MOST_MEMORY, MOST_IN_CLIENT = 5 * 10**8, 3, 128 * 10**6, 300 * 10**6
CONFIG = {  # TinyLlama's sizes
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 32000,
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 22,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "tie_word_embeddings": False,
}
LAYER = {
    **dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (2048,)),
    **dict.fromkeys(["self_attn.q_proj", "self_attn.o_proj"], (2048, 2048)),
    **dict.fromkeys(["self_attn.k_proj", "self_attn.v_proj"], (256, 2048)),
    **dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], (5632, 2048)),
    "mlp.down_proj": (2048, 5632),
}
SHAPES = {
    **dict.fromkeys(["model.embed_tokens.weight", "lm_head.weight"], (32000, 2048)),
    "model.norm.weight": (2048,),
    **{f"model.layers.{n}.{name}.weight": shape for n in range(22) for name, shape in LAYER.items()},
}


def average(a: Any, b: Any) -> Any:
    return (0.75 * a.astype(np.float32) + 0.25 * b.astype(np.float32)).astype(a.dtype)


def quantize(w: Any) -> Any:
    w = w.astype(np.float32)
    scale = np.maximum(abs(w).max(-1, keepdims=True) / 127, 1e-30)
    return (w / scale).round().astype(np.int8), scale


def unfusable(a: Any, b: Any) -> Any:
    time.monotonic()
    return average(a, b)


def child(case: str, a: str, b: str, output: str) -> None:
    trees = [freetree.tree_load(path, lazy=True) for path in (a, b)]
    options: dict[str, Any] = {"max_shard_size": SHARD}
    if case == "quantize":
        freetree.tree_save_map(output, quantize, trees[0], split="rows", where=lambda w: w.ndim == 2, **options)
    elif case == "dask":
        from distributed import Client, LocalCluster

        from benchmarks.large_checkpoints import average as importable

        local: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
        local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
            with freetree.TreeExecutor(backend=client.get_executor()) as executor:
                before = _loopback_bytes()
                freetree.tree_save_map(output, importable, *trees, executor=executor, **options)
            print(_loopback_bytes() - before)
    else:
        options |= {"split": "elements"} if case == "split" else {}
        freetree.tree_save_map(output, average if case == "average" else unfusable, *trees, **options)


def _loopback_bytes() -> int:
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


class Run(NamedTuple):
    seconds: float
    anonymous: int  # the peak, in bytes
    printed: str


def measure(command: list[Any], output: Path, status: int = 0) -> Run:
    shutil.rmtree(output, ignore_errors=True)
    os.sync()
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), stdout=printed, stderr=errors)
        while process.poll() is None:
            with suppress(IndexError, OSError):  # it has just ended
                lines = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, 1024 * int(lines.split("RssAnon:")[1].split()[0]))
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        printed.seek(0)
        errors.seek(0)
        if process.returncode != status:
            raise RuntimeError(f"{command} failed:\n{errors.read()[-3000:]}")
        return Run(seconds, peak, printed.read())


def write_model(path: Path, shapes: dict[str, tuple[int, ...]], seed: int) -> None:
    """The weights are random, from a pool that repeats."""
    pool = (np.random.default_rng(seed).standard_normal(2**22, np.float32) / 50).astype(ml_dtypes.bfloat16)
    start = np.random.default_rng(seed).integers

    def fill(block: Any) -> Any:
        return pool[start(len(pool) - block.size) :][: block.size].reshape(block.shape)

    blanks = {name: np.broadcast_to(pool[0], shape) for name, shape in shapes.items()}
    freetree.tree_save_map(path, fill, blanks, split="elements", dedupe=False, workers=1, max_shard_size=SHARD)
    (path / "config.json").write_text(json.dumps(CONFIG))


def write_tenfold(model: Path, path: Path) -> None:
    """The model's own shards, and nine times as much again in files of zeros that take no space."""
    path.mkdir()
    weights = json.loads((model / "model.safetensors.index.json").read_text())["weight_map"]
    for shard in set(weights.values()):
        os.link(model / shard, path / shard)
    for copy in range(9):
        header, end = {}, 0
        for name, shape in SHAPES.items():
            header[f"{copy}.{name}"] = {
                "dtype": "BF16",
                "shape": shape,
                "data_offsets": [end, end := end + 2 * math.prod(shape)],
            }
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with (path / f"zeros-{copy}.safetensors").open("wb") as file:
            file.truncate(file.write(len(text).to_bytes(8, "little") + text) + end)
        weights |= dict.fromkeys(header, f"zeros-{copy}.safetensors")
    (path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weights}))


def ours(case: str, a: Path, b: Path, output: Path) -> Run:
    if case == "diff":
        return measure([sys.executable, "-m", "freetree", "diff", a, b], output, status=1)
    return measure([sys.executable, "-m", "benchmarks.large_checkpoints", case, a, b, output], output)


def check_average(a: Path, b: Path, output: Path, exact: bool = True) -> None:
    like = dict.fromkeys(["model.norm.weight", "model.layers.7.mlp.up_proj.weight"], 0)
    x, y, result = (freetree.tree_load(path, like=like, strict=False) for path in (a, b, output))
    if difference := freetree.tree_diff(result, freetree.tree_map(average, x, y), atol=0 if exact else 1e-3):
        raise AssertionError(f"the average is wrong: {difference}")


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def times(a: Path, b: Path, output: Path) -> None:
    copy = ["sh", "-c", 'cp -r --reflink=never "$0" "$1" && sync "$1"/*', a, output]
    contestants = {
        "Copying one input and syncing it": lambda: measure(copy, output),
        "`tree_save_map`, a weighted average": lambda: ours("average", a, b, output),
    }
    rounds = [[run() for run in contestants.values()] for _ in range(ROUNDS)]
    check_average(a, b, output)
    runs = {name: min(column) for name, column in zip(contestants, zip(*rounds, strict=True), strict=True)}
    for case, name in ("split", "The same, unfused, with `split`"), ("whole", "The same, unfused, by whole leaves"):
        runs[name] = ours(case, a, b, output)
        check_average(a, b, output)
    if mergekit := os.environ.get("MERGEKIT") or shutil.which("mergekit-yaml"):
        models = [{"model": str(path), "parameters": {"weight": weight}} for path, weight in ((a, 0.75), (b, 0.25))]
        (recipe := a.with_name("merge.yaml")).write_text(
            json.dumps({"models": models, "merge_method": "linear", "dtype": "bfloat16"})
        )
        runs["mergekit, which does not sync"] = measure(
            [mergekit, recipe, output, "--no-copy-tokenizer", "--out-shard-size", "250M"], output
        )
        check_average(a, b, output, exact=False)
    least = next(iter(runs.values())).seconds
    rows = [
        [name, duration(run.seconds), f"{run.seconds / least:.2f}", megabytes(run.anonymous), ""]
        for name, run in runs.items()
    ]
    rows[1][-1] = f"2, {verdict(list(runs.values())[1].seconds <= 2 * least)}"
    rows += [] if mergekit else [["mergekit", "not installed", "", "", ""]]
    size = megabytes(2 * sum(map(math.prod, SHAPES.values())))
    print_table(
        f"Two models of {size}, from file to file",
        ["Case", "Time", "Over the copy", "Anonymous memory", "Target"],
        rows,
    )


def memory(inputs: dict[str, tuple[Path, Path]], output: Path) -> None:
    rows = []
    for case, name in (
        ("average", "A weighted average"),
        ("quantize", "Quantising by rows"),
        ("diff", "`freetree diff`"),
    ):
        peaks = [ours(case, *pair, output).anonymous for pair in inputs.values()]
        rows.append([name, *map(megabytes, peaks), f"{megabytes(MOST_MEMORY)}, {verdict(max(peaks) <= MOST_MEMORY)}"])
    print_table("Peak anonymous memory", ["Case", *inputs, "Target"], rows)


def on_dask(a: Path, b: Path, output: Path) -> None:
    run = ours("dask", a, b, output)
    check_average(a, b, output)
    target = f"{megabytes(MOST_IN_CLIENT)}, {verdict(run.anonymous <= MOST_IN_CLIENT)}"
    row = [duration(run.seconds), f"{int(run.printed) / 1e6:.1f} MB", megabytes(run.anonymous), target]
    header = ["Time, with the cluster's start", "All traffic", "The client's anonymous memory", "Target"]
    print_table("The average on a local Dask cluster", header, [row])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        a, b, output = folder / "a", folder / "b", folder / "out"
        inputs = {"The models": (a, b), "One tensor of 1,311 MB": (folder / "a1", folder / "b1")}
        for seed in 0, 1:
            write_model(inputs["The models"][seed], SHAPES, seed)
        times(a, b, output)
        on_dask(a, b, output)
        for seed in 0, 1:
            write_model(inputs["One tensor of 1,311 MB"][seed], {"w": (320_000, 2048)}, seed)
        if shutil.disk_usage(folder).free > 30 * 10**9:
            inputs["Ten times the models"] = folder / "a10", folder / "b10"
            for model, tenfold in zip((a, b), inputs["Ten times the models"], strict=True):
                write_tenfold(model, tenfold)
        else:
            print("\nTen times the models is left out: it needs 30 GB of free disk.")
        memory(inputs, output)


if __name__ == "__main__":
    child(*sys.argv[1:])
