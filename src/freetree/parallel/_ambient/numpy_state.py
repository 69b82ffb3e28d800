"""NumPy 1's handling of floating-point errors, which it keeps for each thread. NumPy 2 uses a context variable."""

import sys
from functools import partial

from freetree.parallel._ambient.settings import Setting

_USUAL = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


def read() -> list[Setting]:
    names = getattr(sys.modules.get("numpy.core._ufunc_config"), "__dict__", {})
    if "errstate" not in names or (modes := names["geterr"]()) == _USUAL:
        return []
    return [partial(names["errstate"], call=names["geterrcall"](), **modes)]
