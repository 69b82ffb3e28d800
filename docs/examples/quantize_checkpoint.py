"""Quantise a checkpoint's matrices to int8, in parallel and under a byte budget.

    pip install . huggingface_hub ml_dtypes numpy safetensors tqdm
    python docs/examples/quantize_checkpoint.py distilbert/distilbert-base-uncased distilbert-int8.safetensors

Each floating-point matrix NAME becomes an int8 matrix NAME and a float32 column NAME_scale, whose product
approximates it. Other tensors are copied.
"""

from __future__ import annotations

import argparse
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (importing it gives NumPy a bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

import freetree

FLOAT_SIZES = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}
BLOCK = 1 << 17  # numbers handled at a time, so that the temporaries stay in the cache


@dataclass
class Stored:
    """A tensor that is still on disk."""

    file: Any
    name: str
    shape: list[int]
    dtype: str

    @property
    def nbytes(self) -> int:
        """What the budget counts. Tensors of other types are assumed to be as wide as any."""
        return math.prod(self.shape) * FLOAT_SIZES.get(self.dtype, 8)


@dataclass
class Converted:
    """What a tensor becomes, and how far that is from it at worst."""

    name: str
    tensors: dict[str, np.ndarray]
    error: float = 0.0


def locate(source: str) -> Path:
    """Return the file that `source` names, downloading it if that is a Hugging Face model."""
    path = Path(source)
    if path.is_dir():
        return path / "model.safetensors"
    if path.exists() or path.suffix == ".safetensors":
        return path
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, "model.safetensors"))


def open_checkpoint(path: Path) -> dict[str, Any]:
    """Return the file's tensors, unread, nested by their dotted names."""
    file = safe_open(path, framework="numpy")
    tree: dict[str, Any] = {}
    for name in file.offset_keys():
        *parents, last = name.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent + ".", {})  # The dot keeps a tensor "w" apart from "w.mask".
        header = file.get_slice(name)
        branch[last] = Stored(file, name, header.get_shape(), header.get_dtype())
    return tree


def quantize(stored: Stored) -> Converted:
    """Load one tensor and, if it is a matrix of floats, scale each row to fill -127..127."""
    tensor = stored.file.get_tensor(stored.name)
    if tensor.ndim != 2 or tensor.size == 0 or stored.dtype not in FLOAT_SIZES:
        return Converted(stored.name, {stored.name: tensor})
    codes = np.empty(tensor.shape, np.int8)
    scales = np.empty((len(tensor), 1), np.float32)
    error = 0.0
    step = max(BLOCK // tensor.shape[1], 1)
    scratch = np.empty(tensor[:step].shape, np.float32)
    for start in range(0, len(tensor), step):
        rows = slice(start, start + step)
        block = tensor[rows].astype(np.float32, copy=False)
        work = scratch[: len(block)]
        peak = np.abs(block, out=work).max(axis=1, keepdims=True)
        if not np.isfinite(peak).all():
            raise ValueError(f"{stored.name} holds an infinity or a NaN, which int8 cannot")
        scales[rows] = scale = np.maximum(peak / 127, np.finfo(np.float32).tiny)
        codes[rows] = np.rint(np.divide(block, scale, out=work), out=work)
        work *= scale
        work -= block
        error = max(error, float(np.abs(work, out=work).max()))
    return Converted(stored.name, {stored.name: codes, stored.name + "_scale": scales}, error)


def convert(source: Path, output: Path, max_bytes: float, workers: int | None) -> str:
    """Write the quantised checkpoint, and return a report."""
    if output.exists() and output.samefile(source):
        raise ValueError("the output would replace the source; give it another name")
    tree = open_checkpoint(source)
    converted = freetree.parallel_tree_map(quantize, tree, workers=workers, max_bytes=max_bytes, progress=True)
    results = freetree.tree_leaves(converted)
    tensors = {name: tensor for result in results for name, tensor in result.tensors.items()}
    if len(tensors) < sum(len(result.tensors) for result in results):
        raise ValueError("it has tensors named both NAME and NAME_scale, so one would be overwritten")
    save_file(tensors, output, metadata=safe_open(source, framework="numpy").metadata())

    matrices = [result for result in results if len(result.tensors) == 2]
    lines = [
        f"quantised {len(matrices)} of {len(results)} tensors",
        f"size: {source.stat().st_size:,} -> {output.stat().st_size:,} bytes",
    ]
    if matrices:
        worst = max(matrices, key=lambda result: result.error)
        lines.append(f"largest error: {worst.error:.4g}, in {json.dumps(worst.name)}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a safetensors file, a folder with model.safetensors, or a model's name")
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    parser.add_argument("--max-mb", type=float, default=256, help="megabytes loaded at once (default: 256)")
    parser.add_argument("--workers", type=int, help="threads (default: one for each CPU)")
    arguments = parser.parse_args()
    try:
        print(convert(locate(arguments.source), arguments.output, arguments.max_mb * 1e6, arguments.workers))
    except (OSError, SafetensorError, ValueError) as error:
        parser.exit(1, f"cannot quantise {arguments.source}: {error}\n")


if __name__ == "__main__":
    main()
