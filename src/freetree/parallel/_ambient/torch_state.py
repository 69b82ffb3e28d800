"""torch's state for one thread. It follows the members of `at::ThreadLocalState`, which is torch's own list."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from freetree.parallel._ambient.settings import Setting, switch

# Functions of torch._C and of its `_autograd`, with what each returns on a new thread. A release that lacks one lacks
# that state too, or it shows in the dispatch keys. These record or rewrite operations in their order, so they stay.
_STAYING = {
    "_are_functorch_transforms_active": False,
    "_is_tracing": False,
    "_len_torch_dispatch_stack": 0,
    "_is_torch_function_enabled": True,
    "_functionalization_reapply_views_tls": False,
    "_get_dtensor_allow_implicit_replication": False,
}
_STAYING_IN_AUTOGRAD = {"_profiler_enabled": False, "_saved_tensors_hooks_is_enabled": True}

# Getter, setter and a new thread's value.
_SWITCHES = [
    ("is_grad_enabled", "_set_grad_enabled", True),
    ("_is_fwd_grad_enabled", "_set_fwd_grad_enabled", True),
    ("_is_multithreading_enabled", "_set_multithreading_enabled", True),
    ("_is_view_replay_enabled", "_set_view_replay_enabled", False),
]


def read() -> list[Setting] | None:
    torch: Any = sys.modules.get("torch")
    # Not getattr, which may wait for another thread's import. No setting can be in force before `autocast` exists.
    if torch is None or "autocast" not in vars(torch):
        return []
    core = torch._C
    inference = core.is_inference_mode_enabled()
    keys = repr(core._dispatch_tls_local_include_set()), repr(core._dispatch_tls_local_exclude_set())
    autocasting = _autocast_devices(*keys, inference)
    if autocasting is None or _must_stay(core) or _has_chosen_stream(torch):
        return None

    settings: list[Setting] = [torch.inference_mode] if inference else []
    for getter, setter, usual in _SWITCHES:
        get = getattr(core, getter, None)
        if get is not None and (get() != usual or inference):  # inference mode sets these too
            settings.append(partial(switch, get, getattr(core, setter), get()))
    for device in autocasting:
        dtype, cached = torch.get_autocast_dtype(device), torch.is_autocast_cache_enabled()
        settings.append(partial(torch.autocast, device, dtype, cache_enabled=cached))
    for index in range(core._len_torch_function_stack()):
        mode = core._get_function_stack_at(index)
        if type(mode).__module__ != "torch.utils._device":  # the default device is the one mode that keeps no record
            return None
        settings.append(partial(_default_device, core, mode))
    return settings


def _must_stay(core: Any) -> bool:
    for module, usual in (core, _STAYING), (core._autograd, _STAYING_IN_AUTOGRAD):
        for name, value in usual.items():
            if (get := getattr(module, name, None)) is not None and get() != value:
                return True
    return _has_saved_tensor_hooks(core._autograd)


def _has_saved_tensor_hooks(autograd: Any) -> bool:
    if hasattr(autograd, "_top_saved_tensors_default_hooks"):
        return autograd._top_saved_tensors_default_hooks(True) is not None
    try:  # Older releases do not show the hooks, but refuse to disable them while there are any.
        autograd._saved_tensors_hooks_disable("")
    except RuntimeError:
        return True
    finally:
        autograd._saved_tensors_hooks_enable()  # as they were, or the job would have stayed already
    return False


def _has_chosen_stream(torch: Any) -> bool:
    """Whether this thread has a CUDA device or stream other than a new thread's."""
    cuda = torch.cuda
    return bool(cuda.is_initialized() and cuda.current_stream() != cuda.default_stream(0))


@lru_cache(maxsize=64)
def _autocast_devices(included: str, excluded: str, inference: bool) -> list[str] | None:
    """The devices that autocast is on for, which the dispatch keys decide; None if the keys show anything else."""
    torch: Any = sys.modules["torch"]
    usual = "DispatchKeySet|BackendSelect|ADInplaceOrView|Autocast.*" + ("|Autograd.*" if inference else "")
    if not all(re.fullmatch(usual, key) for key in re.findall(r"\w+", f"{included} {excluded}")):
        return None
    if not hasattr(torch, "get_autocast_dtype"):  # before 2.4
        return None if torch._C._is_any_autocast_enabled() else []
    devices = getattr(torch._C, "_autocast_supported_devices", lambda: ["cpu", "cuda", "xpu"])()
    return [device for device in devices if torch.is_autocast_enabled(device)]


@contextmanager
def _default_device(core: Any, mode: Any) -> Iterator[None]:
    # `with torch.device(...)` also sets a global, which threads would restore in the wrong order.
    core._push_on_torch_function_stack(mode)
    try:
        yield
    finally:
        core._pop_torch_function_stack()
