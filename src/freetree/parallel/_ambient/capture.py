"""Decides, on the caller's thread, what its leaves need in order to give what `tree_map` would."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from freetree._base.imported import version_of
from freetree._base.warnings import warn_user
from freetree.parallel._ambient.settings import Setting, enter


def _read(library: str, read: Callable[..., list[Setting] | None], *args: Any) -> list[Setting] | None:
    """The state is in private names, which any release may change."""
    try:
        return read(*args)
    except (AttributeError, LookupError, TypeError) as error:
        warn_user(
            f"freetree cannot read this thread's settings from {library} {'.'.join(map(str, version_of(library)))} "
            f"({error!r}), so parallel maps run on the caller's thread; upgrade whichever of the two is the older",
            RuntimeWarning,
        )
        return None


def capture(columns: list[list[Any]], context: Setting | None) -> tuple[bool, Setting | None]:
    """Return whether the leaves must stay on this thread, and `context` with this thread's settings around it.

    Each library's `read` gives the settings that differ from a new thread's, or None if one cannot be carried.
    """
    if "torch._C" not in sys.modules and "jax" not in sys.modules and "numpy.core._ufunc_config" not in sys.modules:
        return False, context
    from freetree.parallel._ambient import jax_state, numpy_state, torch_state

    of_torch, of_jax = _read("torch", torch_state.read), _read("jax", jax_state.read, columns)
    if of_torch is None or of_jax is None:
        return True, context
    if not (settings := of_torch + of_jax + numpy_state.read()):
        return False, context
    return False, partial(enter, settings if context is None else [*settings, context])
