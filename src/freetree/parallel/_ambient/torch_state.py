"""torch's state for one thread. It follows the members of `at::ThreadLocalState`, which is torch's own list."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from operator import call
from typing import Any

from freetree.parallel._ambient.settings import Setting, Switches
from freetree.parallel._pool import WORKER_NAME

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

# Getters and setters. A thread keeps what an earlier leaf has set, so these are compared even when they are as usual.
_SWITCHES = {
    "is_grad_enabled": "_set_grad_enabled",
    "_is_fwd_grad_enabled": "_set_fwd_grad_enabled",
    "_is_multithreading_enabled": "_set_multithreading_enabled",
    "_is_view_replay_enabled": "_set_view_replay_enabled",
    "_is_grad_layout_enforcement_enabled": "_set_grad_layout_enforcement_enabled",
    "_get_graph_exec_group": "_set_graph_exec_group",
    "_get_graph_executor_optimize": "_set_graph_executor_optimize",
    "is_autocast_cache_enabled": "set_autocast_cache_enabled",
}


class _Release:
    """Those of the functions above that this torch has."""

    def __init__(self, torch: Any) -> None:
        core, autograd = torch._C, torch._C._autograd
        staying = {getattr(core, name, None): usual for name, usual in _STAYING.items()}
        staying |= {getattr(autograd, name, None): usual for name, usual in _STAYING_IN_AUTOGRAD.items()}
        staying.pop(None, None)
        self.staying: list[Any] = list(staying)
        self.usual = list(staying.values())
        switches = {getattr(core, get): getattr(core, put) for get, put in _SWITCHES.items() if hasattr(core, get)}
        for device in _devices(torch):
            switches[partial(torch.get_autocast_dtype, device)] = partial(torch.set_autocast_dtype, device)
        self.getters: list[Callable[[], Any]] = list(switches)
        self.setters: list[Callable[[Any], object]] = list(switches.values())
        self.devices_by_keys: dict[tuple[object, ...], list[str] | None] = {}


def read() -> list[Setting] | None:
    torch: Any = sys.modules.get("torch")
    # Not getattr, which may wait for another thread's import. No setting can be in force before `autocast` exists.
    if torch is None or "autocast" not in vars(torch):
        return []
    core = torch._C
    release, inference = _release(core), core.is_inference_mode_enabled()
    autocasting = _autocast_devices(torch, release, inference)
    if autocasting is None or [*map(call, release.staying)] != release.usual:
        return None
    if _has_saved_tensor_hooks(core._autograd) or _has_chosen_stream(torch):
        return None

    settings: list[Setting] = [torch.inference_mode] if inference else []  # first, since it sets switches too
    settings.append(partial(_State, release, [*map(call, release.getters)], core.get_num_threads()))
    for device in autocasting:
        dtype, cached = torch.get_autocast_dtype(device), torch.is_autocast_cache_enabled()
        settings.append(partial(torch.autocast, device, dtype, cache_enabled=cached))
    for index in range(core._len_torch_function_stack()):
        mode = core._get_function_stack_at(index)
        if type(mode).__module__ != "torch.utils._device":  # the default device is the one mode that keeps no record
            return None
        settings.append(partial(_default_device, core, mode))
    return settings


class _State(Switches):
    """The switches, and the number of threads within an operation."""

    __slots__ = ()

    def __init__(self, release: _Release, wanted: list[Any], threads: int) -> None:
        Switches.__init__(self, release.getters, release.setters, wanted)
        core = sys.modules["torch._C"]
        if (before := core.get_num_threads()) != threads:
            core.set_num_threads(threads)
            # This sets the count for all threads that start later too. So a worker, which has no use for its old count,
            # leaves the caller's in place.
            if threading.current_thread().name != WORKER_NAME:
                self._changed.append((core.set_num_threads, before))


@lru_cache(maxsize=1)
def _release(core: Any) -> _Release:
    return _Release(sys.modules["torch"])


def _devices(torch: Any) -> set[str]:
    """The devices that autocast has a dtype for, and that this build may compute on. Asking about each has a cost."""
    if not hasattr(torch, "get_autocast_dtype"):  # before 2.4
        return set()
    built_for = torch._C._get_accelerator().type if hasattr(torch._C, "_get_accelerator") else "cpu"
    return {device for device in ("cpu", "cuda", built_for) if torch.amp.is_autocast_available(device)}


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


def _autocast_devices(torch: Any, release: _Release, inference: bool) -> list[str] | None:
    """The devices that autocast is on for, which the dispatch keys decide; None if the keys show anything else."""
    included, excluded = torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()
    name = getattr(type(included), "raw_repr", repr)  # which is quicker, where there is one
    keys = name(included), name(excluded), inference
    if keys not in release.devices_by_keys:
        release.devices_by_keys[keys] = _read_keys(torch, f"{included!r} {excluded!r}", inference)
    return release.devices_by_keys[keys]


def _read_keys(torch: Any, keys: str, inference: bool) -> list[str] | None:
    usual = "DispatchKeySet|BackendSelect|ADInplaceOrView|Autocast.*" + ("|Autograd.*" if inference else "")
    if not all(re.fullmatch(usual, key) for key in re.findall(r"\w+", keys)):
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
