"""Quantise a checkpoint's matrices to int8, in blocks of rows, on every core.

    pip install ".[safetensors,tqdm]" huggingface_hub
    python docs/examples/quantize_checkpoint.py distilbert/distilbert-base-uncased distilbert-int8.safetensors

Each floating-point matrix NAME becomes an int8 matrix NAME and a float32 column NAME_scale, whose product
approximates it. Other tensors are copied. The source is mapped, not loaded, so only the result has to fit in memory.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

import freetree as ft


def locate(source: str) -> Path:
    """Return the file that `source` names, downloading it if that is a Hugging Face model."""
    path = Path(source)
    if path.is_dir():
        return path / "model.safetensors"
    if path.exists() or path.suffix == ".safetensors":
        return path
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, "model.safetensors"))


def is_matrix(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.ndim == 2 and leaf.size > 0 and "float" in leaf.dtype.name


def quantize(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scale each row to fill -127..127. Return the codes, and each row's scale and largest error."""
    rows = np.asarray(rows, np.float32)
    peak = abs(rows).max(axis=1, keepdims=True)
    if not np.isfinite(peak).all():
        raise ValueError("int8 cannot hold an infinity or a NaN")
    scale = np.maximum(peak / 127, np.finfo(np.float32).tiny)
    codes = np.rint(rows / scale)
    return codes.astype(np.int8), scale, abs(codes * scale - rows).max(axis=1)


def convert(source: Path, output: Path, workers: int | None) -> str:
    """Write the quantised checkpoint, and return a report."""
    if output.exists() and output.samefile(source):
        raise ValueError("the output would replace the source; give it another name")
    tensors = ft.tree_to_flat(ft.tree_load(source, lazy=True))
    results = ft.parallel_tree_map(quantize, tensors, where=is_matrix, split="rows", workers=workers, progress=True)
    errors = {}
    for name in (name for name in tensors if is_matrix(tensors[name])):
        if name + "_scale" in tensors:
            raise ValueError("it has tensors named both NAME and NAME_scale, so one would be overwritten")
        results[name], results[name + "_scale"], error = results[name]
        errors[name] = error.max()
    metadata = safe_open(source, "numpy").metadata() or {}
    metadata.pop("freetree", None)  # tree_save writes its own
    ft.tree_save(output, results, metadata=metadata)

    lines = [
        f"quantised {len(errors)} of {len(tensors)} tensors",
        f"size: {source.stat().st_size:,} -> {output.stat().st_size:,} bytes",
    ]
    if errors:
        worst = max(errors, key=errors.get)
        lines.append(f"largest error: {errors[worst]:.4g}, in {json.dumps(worst)}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a safetensors file, a folder with model.safetensors, or a model's name")
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    parser.add_argument("--workers", type=int, help="threads (default: one for each CPU)")
    arguments = parser.parse_args()
    try:
        print(convert(locate(arguments.source), arguments.output, arguments.workers))
    except (OSError, SafetensorError, ValueError) as error:
        cause = ", ".join([str(error), *getattr(error, "__notes__", [])])  # a note names the leaf
        parser.exit(1, f"cannot quantise {arguments.source}: {cause}\n")


if __name__ == "__main__":
    main()
