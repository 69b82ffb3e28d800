"""Decides, on the caller's thread, what its leaves need in order to give what `tree_map` would."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from freetree._base.imported import version_of
from freetree._base.warnings import warn_user
from freetree.parallel._ambient import decimal_state, jax_state, numpy_state, torch_state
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

    Each library's `read` gives the settings that another thread may lack, or None if one cannot be carried.
    """
    modules = sys.modules
    of_torch = _read("torch", torch_state.read) if "torch._C" in modules else []
    of_jax = _read("jax", jax_state.read, columns) if "jax" in modules else []
    if of_torch is None or of_jax is None:
        return True, context
    settings = of_torch + of_jax
    if "decimal" in modules:
        settings += decimal_state.read()
    if "numpy.core._ufunc_config" in modules:
        settings += numpy_state.read()
    if not settings:
        return False, context
    if context is not None:
        return False, partial(enter, [*settings, context])
    return False, settings[0] if len(settings) == 1 else partial(enter, settings)
