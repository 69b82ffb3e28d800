"""Classes that public signatures name, imported only when `typing.get_type_hints` asks for them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    from freetree.parallel._explain import Explanation
    from freetree.parallel._imap import ItemStream
    from freetree.parallel._stream import ResultStream

__all__ = ["Executor", "Explanation", "Future", "ItemStream", "ResultStream"]

_HOMES = {
    "Executor": "concurrent.futures",
    "Explanation": "freetree.parallel._explain",
    "Future": "concurrent.futures",
    "ItemStream": "freetree.parallel._imap",
    "ResultStream": "freetree.parallel._stream",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
