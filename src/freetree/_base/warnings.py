"""Warnings that point at the user's line."""

import sys

from freetree._base.shutdown import allow_imports


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line outside freetree."""
    allow_imports()
    import warnings

    level, frame = 1, sys._getframe()
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).partition(".")[0] == "freetree":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
