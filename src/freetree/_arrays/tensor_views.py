"""NumPy arrays over the memory of torch's CPU tensors, through which the engine and `split` see them.

`Tensor.numpy()` would not do: it forbids resizing the tensor from then on, and has no bfloat16.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from freetree import _native
from freetree._arrays.adapter import Unseen
from freetree._arrays.result_memory import NUMPY_API, ask_for_huge_pages
from freetree._arrays.torch_tensors import TORCH

torch = TORCH.module


def _unseen(reason: str) -> Unseen:
    return type("Unseen", (Unseen,), {"reason": reason})()  # type: ignore[no-any-return]


RECORDING = _unseen("a tensor records gradients")
NOT_PLAIN = _unseen("a tensor is not a plain, dense one on the CPU")
IN_A_MODE = _unseen("autocast, a mode or a context may change what torch does")
SMALL = _unseen("a tensor is small")

# A view's class tells the tensor's, and whether its uint16 stands for bfloat16.
VIEW_CLASSES = {
    (cls, is_bfloat16): type("TensorView", (np.ndarray,), {"__slots__": ("place",)})
    for cls in (torch.Tensor, torch.nn.Parameter)
    for is_bfloat16 in (False, True)
}


@cache
def _form(cls: Any, dtype: Any) -> tuple[type, Any] | None:
    name = TORCH.dtype_name(dtype)
    if (view_class := VIEW_CLASSES.get((cls, name == "bfloat16"))) is None or name.startswith("q"):
        return None
    known = name in np.sctypeDict and np.dtype(name).isbuiltin == 1
    return view_class, np.dtype("uint16" if name == "bfloat16" else name if known else f"V{dtype.itemsize}")


def computes_plainly() -> bool:
    """Whether torch's operations, on this thread, do no more than their arithmetic."""
    core = torch._C
    return not (
        core._is_any_autocast_enabled()
        or core._len_torch_function_stack()
        or core._len_torch_dispatch_stack()
        or core._are_functorch_transforms_active()
        or core._is_tracing()
        or core._autograd._profiler_enabled()
        or torch.autograd.forward_ad._current_level >= 0
        or torch.get_default_dtype() is not torch.float32
    )


def place_of(tensor: Any) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    """Its address, shape and strides. A view keeps them as its `place`, and holds only while they stay."""
    return tensor.data_ptr(), tensor.shape, tensor.stride()


def view_of(tensor: Any) -> Any:
    """An array that keeps the tensor's storage alive, or else `Unseen`. It is writable if torch would allow that."""
    if type(tensor) is not torch.Tensor and type(tensor) is not torch.nn.Parameter:
        return NOT_PLAIN
    if tensor.requires_grad and torch.is_grad_enabled():
        return RECORDING
    form = _form(tensor.__class__, tensor.dtype)
    if form is None or not tensor.is_cpu or tensor.layout is not torch.strided or tensor.is_nested:
        return NOT_PLAIN
    try:
        (address, shape, strides), storage = place_of(tensor), tensor.untyped_storage()
    except RuntimeError:  # It has outlived a transform that wrapped it.
        return NOT_PLAIN
    if not address or tensor.is_neg() or tensor.is_conj():
        return NOT_PLAIN
    view = _native.view_of_memory(NUMPY_API, *form, storage, address, shape, strides)
    view.place = address, shape, strides
    if view.flags.forc and tensor.storage_offset() * view.itemsize + view.nbytes > storage.nbytes():
        return NOT_PLAIN  # Its storage has been shrunk.
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        view.flags.writeable = False
    return view


def with_huge_pages(tensor: Any) -> Any:
    """For a new, dense tensor that will be written in full. torch's own small pages would cost more than the work."""
    if tensor.is_cpu and type(tensor) is torch.Tensor:
        ask_for_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


@cache
def _openmp() -> Any:
    library = ctypes.CDLL(torch._C.__file__)
    return library if hasattr(library, "omp_set_num_threads") else None


@contextmanager
def one_thread() -> Iterator[None]:
    """Keeps torch from starting threads within this thread's operations, where the other cores have blocks too.

    `torch.set_num_threads` would also set the count for every thread that starts meanwhile.
    """
    before, library = torch.get_num_threads(), _openmp()
    if before == 1 or library is None:
        yield
        return
    try:
        library.omp_set_num_threads(1)
        yield
    finally:
        library.omp_set_num_threads(before)
