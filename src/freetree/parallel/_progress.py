"""The bar that `progress=True` shows."""

from __future__ import annotations

from sys import is_finalizing

try:
    from tqdm import tqdm
except ImportError as missing:
    raise ImportError(
        "progress=True needs tqdm: pip install 'freetree[tqdm]', or pass a function of (done, total)"
    ) from missing


class Bar:
    """A progress function that draws a tqdm bar."""

    def __init__(self, total: int | None, unit: str = "leaf") -> None:
        self._bar = tqdm(total=total, unit=unit)
        self._done = 0

    def __call__(self, done: int, total: int | None) -> None:
        self._bar.update(done - self._done)
        self._done = done

    def close(self) -> None:
        if not is_finalizing():  # A worker that will never run again may hold tqdm's lock.
            self._bar.close()
