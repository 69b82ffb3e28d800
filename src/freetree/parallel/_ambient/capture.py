"""Decides, on the caller's thread, what its leaves need in order to give what `tree_map` would."""

import sys
from functools import partial
from typing import Any

from freetree.parallel._ambient.settings import Setting, enter


def capture(columns: list[list[Any]], context: Setting | None) -> tuple[bool, Setting | None]:
    """Return whether the leaves must stay on this thread, and `context` with this thread's settings around it.

    Each library's `read` gives the settings that differ from a new thread's, or None if one cannot be carried.
    """
    if "torch._C" not in sys.modules and "jax" not in sys.modules:
        return False, context
    from freetree.parallel._ambient import jax_state, torch_state

    of_torch, of_jax = torch_state.read(), jax_state.read(columns)
    if of_torch is None or of_jax is None:
        return True, context
    if not of_torch and not of_jax:
        return False, context
    return False, partial(enter, [*of_torch, *of_jax, *([] if context is None else [context])])
