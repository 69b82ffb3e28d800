"""The torch dialect against torch."""

import torch.utils._pytree

import freetree.compat.torch
from benchmarks.dialects import compare
from benchmarks.trees import Layer


def main() -> None:
    libraries = freetree.compat.torch, torch.utils._pytree
    for library in libraries:
        library.register_dataclass(Layer)
    compare(f"torch {torch.__version__}", *libraries, flatten_target=20, map_target=20)
