"""What freetree asks of an array library. Asking about a value never imports one."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from freetree._base.shutdown import allow_imports
from freetree._native import any_instance


def imported(module: str, name: str) -> Any:
    """A module's class, for `isinstance`. While there is none it is `()`, of which nothing is an instance.

    That covers a module that nobody has imported, one that is lazy, and one that another thread is still importing.
    """
    found = sys.modules.get(module)
    return getattr(found, name) if found is not None and name in object.__getattribute__(found, "__dict__") else ()


class Memory(NamedTuple):
    """Where an array's elements are. It means something only while the array is alive."""

    device: str  # "cpu", or such as "cuda:0"
    address: int  # of the element whose indices are all 0
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    itemsize: int
    writable: bool


class Traits(NamedTuple):
    """What an array is besides its dtype, shape and elements."""

    library: str = "numpy"
    parameter: bool = False  # torch's
    requires_grad: bool = False
    weak: bool = False  # JAX's weak type
    key: str | None = None  # the algorithm, if the elements are those of JAX's typed random keys
    place: Any = None  # a device or a sharding


PLAIN = Traits()


class Joining:
    """How a library joins arrays. This is the array API standard's way, which is all that is known of most."""

    def __init__(self, namespace: Any = None) -> None:
        self._namespace = namespace

    def namespace(self, arrays: Sequence[Any]) -> Any:
        """The module whose functions take these arrays."""
        return self._namespace

    def asarray(self, value: Any, dtype: Any = None) -> Any:
        """A number, or anyone's array, as an array of this library. Gradients and subclasses are kept."""
        return self.namespace(()).asarray(value, dtype=dtype)

    def stack(self, arrays: Sequence[Any], axis: int) -> Any:
        """The arrays along a new axis, in the dtype that the library promotes them to."""
        return self.namespace(arrays).stack(arrays, axis=axis)

    def ravel(self, arrays: Sequence[Any]) -> Any:
        """The arrays' elements end to end, promoted in the same way."""
        namespace = self.namespace(arrays)
        return namespace.concat([namespace.reshape(array, (-1,)) for array in arrays])


class Unseen:
    """Stands for an array that must be given to its library whole. Each reason has a class of its own."""

    reason: str


class Adapter(Joining, ABC):
    """One library. Apart from `owns`, a method that takes an array takes only one that the adapter owns."""

    name: str  # of its module, which is also how users and files name it
    title: str
    _module: Any = None

    @property
    def module(self) -> Any:
        """The library, imported now if need be. This waits for another thread that is importing it."""
        if self._module is None:
            allow_imports()
            try:
                self._module = import_module(self.name)
            except ImportError as missing:
                advice = f"pip install 'freetree[{self.name}]'"
                raise ImportError(f"making arrays of numbers needs {self.title}: {advice}") from missing
        return self._module

    @abstractmethod
    def owns(self, value: object) -> bool:
        """Whether it is an array of this library, of any subclass or layout."""

    @property
    def array_class(self) -> Any:
        """For `issubclass`. It is `()` while there is none, or none whose memory can be seen."""
        return ()

    def is_among(self, columns: list[list[Any]]) -> bool:
        """Whether any of a plan's arguments is an instance of `array_class`."""
        if cls := self.array_class:
            for column in columns:
                if any_instance(column, cls):
                    return True
        return False

    @abstractmethod
    def is_plain(self, array: Any) -> bool:
        """Whether it is dense and means no more than its elements' bytes, as a masked or a quantised array does."""

    @abstractmethod
    def dtype_name(self, dtype: Any) -> str:
        """The name that all the libraries share, such as "bfloat16"."""

    @abstractmethod
    def dtype(self, name: str) -> Any:
        """The inverse of `dtype_name`. Raises ValueError if this release lacks it."""

    @abstractmethod
    def memory(self, array: Any) -> Memory | None:
        """None if it has none to show: it is empty, sparse, traced or only a description, or its library hides it."""

    @abstractmethod
    def bits(self, array: Any) -> Any:
        """A NumPy array of the same shape, with an unsigned integer for each element's bytes in this machine's order.

        It is a view where it can be. Raises ValueError if the array has no such bytes at hand.
        """

    @abstractmethod
    def from_bits(self, bits: Any, dtype: str) -> Any:
        """The inverse of `bits`, on the CPU or JAX's default device. It shares their memory where it can."""

    def take_apart(self, array: Any) -> tuple[Any, Traits]:
        """An array that has `bits`, and what else makes it this one. Raises ValueError if more would be needed."""
        return array, PLAIN

    def traits_like(self, template: Any, saved: Traits) -> Traits:
        """The traits with which a stored array takes the place of `template`, or of the array that it describes."""
        return PLAIN

    def restore(self, bits: Any, dtype: str, traits: Traits) -> Any:
        """`from_bits`, with these traits. Raises ValueError if the library would change a value."""
        return self.from_bits(bits, dtype)
