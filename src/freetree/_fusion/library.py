"""What running a program needs of the library whose arrays it takes. The engine itself sees only NumPy arrays."""

from abc import ABC, abstractmethod
from typing import Any

from freetree._fusion.trace import Spelling


class Library(ABC):
    spelling: Spelling
    possible_errors: int  # the floating-point errors that it can be asked to report

    @abstractmethod
    def watched_errors(self) -> int:
        """Those that this thread has asked for."""

    @abstractmethod
    def only_warns(self) -> bool:
        """Whether none of them raises, or calls somebody, on this thread."""

    @abstractmethod
    def allocate(self, output: Any, likes: list[Any], is_large: bool) -> tuple[list[Any], list[Any]]:
        """A new array for each of the calls whose first arrays these are, and the engine's view of each."""

    @abstractmethod
    def still_shows(self, views: list[Any], arrays: list[Any]) -> bool:
        """Whether each view is still of its array's memory."""

    @abstractmethod
    def will_write(self, arrays: list[Any]) -> None:
        """The engine is about to write to these."""

    @abstractmethod
    def flat(self, array: Any) -> Any:
        """A view of a dense array with one axis, in the order of its memory."""
