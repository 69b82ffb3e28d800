"""Quantise a checkpoint's matrices to int8, from file to file, in blocks of rows, on every core.

    pip install ".[safetensors,tqdm]" huggingface_hub
    python docs/examples/quantize_checkpoint.py distilbert/distilbert-base-uncased distilbert-int8.safetensors

Each floating-point matrix NAME becomes an int8 matrix NAME and a float32 column NAME_scale, whose product
approximates it. Other tensors are copied. Neither the source nor the result has to fit in memory.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

import freetree as ft


def locate(source: str) -> Path:
    """Return the file or folder that `source` names, downloading it if that is a Hugging Face model."""
    path = Path(source)
    if path.exists() or path.suffix in (".safetensors", ".json"):
        return path
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(source, allow_patterns="model*.safetensors*"))


def files_of(path: Path) -> list[Path]:
    folder = path.parent if path.suffix == ".json" else path
    return sorted(folder.glob("*.safetensors")) if folder.is_dir() else [path]


def is_matrix(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.ndim == 2 and leaf.size > 0 and "float" in leaf.dtype.name


def scale_of(rows: np.ndarray) -> np.ndarray:
    """What each row must be divided by to fill -127..127."""
    peak = abs(rows.astype(np.float32)).max(axis=1, keepdims=True)
    if not np.isfinite(peak).all():
        raise ValueError("int8 cannot hold an infinity or a NaN")
    return np.maximum(peak / 127, np.finfo(np.float32).tiny)


def quantize(rows: np.ndarray, wants_scale: bool = False) -> np.ndarray:
    scale = scale_of(rows)
    return scale if wants_scale else np.rint(rows.astype(np.float32) / scale).astype(np.int8)


def largest_error(rows: np.ndarray, codes: np.ndarray, scale: np.ndarray) -> float:
    return abs(codes * scale - rows.astype(np.float32)).max()


def convert(source: Path, output: Path, shard_size: int | None, workers: int | None) -> str:
    """Write the quantised checkpoint, and return a report."""
    if output.exists() and output.samefile(source):
        raise ValueError("the output would replace the source; give it another name")
    tensors = ft.tree_to_flat(ft.tree_load(source, lazy=True))
    matrices = {name: tensor for name, tensor in tensors.items() if is_matrix(tensor)}
    scales = {name + "_scale": matrix for name, matrix in matrices.items()}
    if scales.keys() & tensors.keys():
        raise ValueError("it has tensors named both NAME and NAME_scale, so one would be overwritten")
    metadata = safe_open(files_of(source)[0], "numpy").metadata() or {}
    metadata.pop("freetree", None)  # tree_save_map writes its own

    # Each matrix is under both of its names, and a second tree says which result goes there.
    wants_scale = {name: name in scales for name in tensors | scales}
    options = {"split": "rows", "workers": workers, "progress": True}
    ft.tree_save_map(
        output,
        quantize,
        tensors | scales,
        wants_scale,
        where=is_matrix,
        metadata=metadata,
        max_shard_size=shard_size,
        **options,
    )

    written = ft.tree_load(output, lazy=True)
    parts = [{name: written[name + suffix] for name in matrices} for suffix in ("", "_scale")]
    errors = ft.parallel_tree_map(largest_error, matrices, *parts, combine=max, **options)
    before, after = (sum(file.stat().st_size for file in files_of(path)) for path in (source, output))
    lines = [f"quantised {len(errors)} of {len(tensors)} tensors", f"size: {before:,} -> {after:,} bytes"]
    if errors:
        worst = max(errors, key=errors.get)
        lines.append(f"largest error: {errors[worst]:.4g}, in {json.dumps(worst)}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a safetensors file, a shard index, a model's folder, or a model's name")
    parser.add_argument("output", type=Path, help="the safetensors file, or the folder, to write")
    parser.add_argument("--max-shard-size", type=int, help="write a folder of shards, of at most this many bytes")
    parser.add_argument("--workers", type=int, help="threads (default: one for each CPU)")
    arguments = parser.parse_args()
    try:
        print(convert(locate(arguments.source), arguments.output, arguments.max_shard_size, arguments.workers))
    except (OSError, SafetensorError, ValueError) as error:
        cause = ", ".join([str(error), *getattr(error, "__notes__", [])])  # a note names the leaf
        parser.exit(1, f"cannot quantise {arguments.source}: {cause}\n")


if __name__ == "__main__":
    main()
