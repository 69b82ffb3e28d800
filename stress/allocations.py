"""Makes each allocation of a call fail in turn. The call must raise MemoryError or end as usual, leak nothing,
and work again afterwards.

`make sanitize` runs this as `python -m stress.allocations HOOK [CASE...]`, where HOOK is starve.c as a library.
"""

import ctypes
import faulthandler
import gc
import os
import sys
from array import array
from collections.abc import Callable
from typing import Any

import psutil

from freetree import _ffi, _native
from stress.allocation_cases import CASES, WITNESSES, Case
from stress.child import arm, clear_caches


def install(library: str) -> ctypes.PyDLL:
    hook = ctypes.PyDLL(os.path.abspath(library))
    extensions = {os.path.realpath(module.__file__) for module in (_native, _ffi)}
    for mapping in psutil.Process().memory_maps(grouped=False):
        if mapping.path in extensions and "x" in mapping.perms:
            hook.add_extension(*(ctypes.c_void_p(int(address, 16)) for address in mapping.addr.split("-")))
    hook.install()
    return hook


def outcome_of(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except MemoryError:  # NumPy raises a subclass
        return MemoryError
    except Exception as error:
        return type(error)


def attempt(hook: ctypes.PyDLL, case: Case, spared: int, expected: Any) -> bool:
    """Fail the allocation that follows `spared` others, and return whether the call made that many."""
    call = case()
    gc.collect()  # empties the free lists, which would hide allocations
    hook.fail_after(spared)
    outcome = outcome_of(call)
    reached = hook.failure_came()
    assert outcome is MemoryError or outcome == expected, f"failing allocation {spared} gave {outcome!r}"
    assert outcome_of(call) == expected, f"failing allocation {spared} spoilt the next call"
    return bool(reached)


def sweep(hook: ctypes.PyDLL, case: Case) -> int:
    """Return how many allocations the case makes."""
    expected = outcome_of(case())
    gc.collect()
    gc.freeze()  # so that the thousands of collections are quick
    spared, repeats, held = 0, 0, array("q", [0])
    while attempt(hook, case, spared, expected):
        arm(120)
        clear_caches()
        held.append(hook.blocks() + sum(map(sys.getrefcount, WITNESSES)))
        # A cache may grow once or twice, but a leak grows every time.
        repeats = repeats + 1 if held[-1] > held[-2] else 0
        assert repeats < 8, f"failing allocation {spared} leaks"
        spared += not repeats
    assert spared, "the hook saw no allocation"
    return spared


def refuse_stray(stray: Any) -> None:
    """A finalizer may run out of memory like anything else, but must not fail in another way."""
    if stray.exc_type is not MemoryError:
        sys.__unraisablehook__(stray)
        os._exit(1)


def main(library: str, *names: str) -> None:
    faulthandler.enable()
    sys.unraisablehook = refuse_stray
    hook = install(library)
    for name in names or CASES:
        print(f"{name}: ", end="", flush=True)
        print(sweep(hook, CASES[name]), "allocations")


if __name__ == "__main__":
    main(*sys.argv[1:])
