"""The second half of the proof: all that a traced function is handed is harmless.

The function itself is never called. Its code runs in a twin whose globals, closure and defaults hold only immutable
values and `Captured` objects. Those read the user's objects without running their code, and call only what is proved
in the same way or is known to be pure.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np

from freetree._arrays.torch_tensors import TORCH
from freetree._base.errors import clip
from freetree._fusion import reads
from freetree._fusion.instructions import UNCERTAIN_IDENTITY, inspect
from freetree._fusion.obstacles import TracedGlobals, errors_context, has_warned, muffled
from freetree._fusion.reads import CONSTANTS, HIDDEN, KNOWN, LONGEST_TUPLE, MISSING, Reader, Reads, is_immutable
from freetree._fusion.standins import Opaque, Token, is_asked_by_numpy, record_call
from freetree._fusion.trace import Trace

_STRICT = errors_context("raise")
_NAMED = frozenset(map(id, [FunctionType, BuiltinFunctionType, type, type(np.sum), np.ufunc]))
_LIBRARIES = "numpy", "ml_dtypes", "torch"


class Sandbox:
    def __init__(self, trace: Trace, log: Reads) -> None:
        self.trace, self.log = trace, log
        # Free-threaded Python 3.14 collects a function that nothing but its own running frame refers to.
        self._twins: list[FunctionType] = []

    def run(self, arguments: list[Any]) -> Any:
        """Call the function. A warning or a floating-point error among its numbers is for the real calls to report."""
        function = self.log.values[1]
        name = clip(function.__name__, 80) if _has_a_name(function) else "the function"
        try:
            result = _STRICT.copy().run(self.call, 1, name, tuple(arguments), {})
            if any(has_warned(twin.__globals__) for twin in self._twins):
                self.trace.spoil("the function", "gives a warning", "")
            return result
        finally:
            self._twins.clear()  # which refer to this

    def admit(self, number: int, name: str) -> Any:
        """What the function gets for the value of a read."""
        value = self.log.values[number]
        self.trace.spend(1)
        if value is MISSING:
            self.trace.spoil(name, "is not defined")
        if value is HIDDEN:
            self.trace.spoil(name, "is not plain data, and may have an effect")
        if is_immutable(value):
            return value
        if type(value) is tuple and len(value) <= LONGEST_TUPLE:
            return tuple([self.get(reads.read_item, number, i, f"{name}[{i}]") for i in range(len(value))])
        captured = Captured()
        captured.__state__ = self, number, clip(name, 80)
        return self.trace.stand_ins.setdefault(id(value), captured) if reads.has_identity(value) else captured

    def get(self, reader: Reader, source: int, key: Any, name: str) -> Any:
        return self.admit(self.log.read(reader, source, key), name)

    def keywords(self, number: int, name: str) -> dict[str, Any]:
        if self.log.mark(number) is not dict:
            self.trace.spoil(name, "has keywords that cannot be read")
        keys = self.get(reads.read_keys, number, None, name).split()
        return {key: self.get(reads.read_item, number, key, key) for key in keys}

    def call(self, number: int, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        value, read, trace = self.log.values[number], self.log.read, self.trace
        trace.spend(1)
        if id(value) in trace.spelling.transparent:
            return trace.spelling.transparent[id(value)](trace, *arguments, **keywords)
        if id(value) in trace.spelling.functions:
            return record_call(trace, name, trace.spelling.functions[id(value)], *arguments, **keywords)
        if id(value) in KNOWN or _is_of_a_library(value):
            trace.spoil(name, "cannot be traced")
        if type(value) is FunctionType:
            return self._twin(number, name)(*arguments, **keywords)
        if type(value) is partial:
            function = self.get(getattr, number, "func", name)
            bound = self.get(getattr, number, "args", f"{name}.args")
            named = self.keywords(read(getattr, number, "keywords"), name)
            return trace.call(partial(function, *bound, **named), arguments, keywords)
        if type(value) is MethodType:
            owner = self.get(getattr, number, "__self__", "self")
            return self.get(getattr, number, "__func__", name)(owner, *arguments, **keywords)
        if self.log.values[method := read(reads.read_call, number, None)] is HIDDEN:
            trace.spoil(name, "may have an effect")
        return self.call(method, name, arguments, keywords)

    def _twin(self, number: int, name: str) -> Callable[..., Any]:
        _, code, no_defaults, no_keywords = self.log.mark(number)
        objection, compared = inspect(code)
        if objection:
            self.trace.spoil(*objection)
        names = _Globals(self, number)
        for (first, *attributes), at in compared:
            if not self._is_unique(reduce(getattr, attributes, names[first])):
                self.trace.spoil(*UNCERTAIN_IDENTITY, at)
        cells = [CellType(self.get(reads.read_cell, number, i, free)) for i, free in enumerate(code.co_freevars)]
        defaults = None if no_defaults else self.get(getattr, number, "__defaults__", "a default")
        self._twins.append(twin := FunctionType(code, names, None, defaults, tuple(cells)))
        if not no_keywords:
            twin.__kwdefaults__ = self.keywords(self.log.read(getattr, number, "__kwdefaults__"), name)
        return twin

    def _is_unique(self, held: Any) -> bool:
        """Whether `is` gives the same for this as for what it stands for, at each map for which the reads hold."""
        if type(held) is Captured:
            return reads.has_identity(self.log.values[held.__state__[1]])
        return held is None or id(held) in CONSTANTS or type(held) is type


def _has_a_name(function: Any) -> bool:
    """Whether its name and its module can be read without running anybody's code."""
    return id(type(function)) in _NAMED


def _is_of_a_library(function: Any) -> bool:
    """An obstacle within NumPy's or torch's own code would tell a user little."""
    module = getattr(function, "__module__", None) if _has_a_name(function) else None
    return type(module) is str and module.partition(".")[0] in _LIBRARIES and ".random" not in module


class _Globals(TracedGlobals):
    def __init__(self, sandbox: Sandbox, function: int) -> None:
        super().__init__(muffled())
        self._sandbox, self._function = sandbox, function

    def __missing__(self, name: str) -> Any:
        return self._sandbox.get(reads.read_global, self._function, name, name)


class Captured(Opaque):
    """Stands for a module, a function, a container or any other object that is not an immutable value."""

    __slots__ = ()
    __state__: tuple[Sandbox, int, str]

    def __refuse__(self, why: str) -> NoReturn:
        sandbox, number, name = self.__state__
        if issubclass(type(sandbox.log.values[number]), (np.ndarray, TORCH.array_class)):
            sandbox.trace.spoil(name, "is a captured array, and only arguments can be traced")
        sandbox.trace.spoil(name, f"{why}, but is not a plain number")

    def __meaning__(self) -> Any:
        sandbox, number, _ = self.__state__
        return value if id(value := sandbox.log.values[number]) in KNOWN else super().__meaning__()

    def __class_of__(self) -> Any:
        sandbox, number, name = self.__state__
        return sandbox.get(reads.read_class, number, None, name)

    def __compared__(self) -> Any:
        sandbox, number, name = self.__state__
        if not reads.has_identity(sandbox.log.values[number]):
            self.__refuse__("is compared")
        return sandbox.get(reads.read_compared, number, None, name)

    def __eq__(self, other: object) -> bool:
        if type(other) not in (Captured, str, int, type(None)):
            self.__refuse__("is compared")
        mine, theirs = self.__compared__(), other.__compared__() if type(other) is Captured else other
        return self is other if mine is None else bool(mine == theirs)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = Opaque.__hash__

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        sandbox, number, name = self.__state__
        return sandbox.call(number, name, arguments, keywords)

    def __getattr__(self, attribute: str) -> Any:
        sandbox, number, name = self.__state__
        if is_asked_by_numpy(attribute):
            return np.dtype(self.__meaning__())
        if attribute.startswith("__"):  # asked by a library that was handed this
            self.__refuse__("is looked into")
        if attribute == "get" and sandbox.log.mark(number) is dict:
            return Token(sandbox.trace, name, lambda key, default=None, /: self[key] if key in self else default)  # noqa: SIM401
        return sandbox.get(reads.read_attribute, number, attribute, f"{name}.{attribute}")

    def __has__(self, attribute: str) -> bool:
        log, number = self.__state__[0].log, self.__state__[1]
        if (found := log.values[log.read(reads.read_attribute, number, attribute)]) is HIDDEN:
            self.__refuse__("is looked into")
        return found is not MISSING

    def __item__(self, key: Any, *classes: type) -> int:
        sandbox, number, _ = self.__state__
        if sandbox.log.mark(number) not in classes or not (type(key) is str or type(key) is int):
            self.__refuse__("is looked into")
        return sandbox.log.read(reads.read_item, number, key)

    def __getitem__(self, key: Any) -> Any:
        sandbox, _, name = self.__state__
        return sandbox.admit(self.__item__(key, dict, list), f"{name}[{key!r}]")

    def __contains__(self, key: Any) -> bool:
        return self.__state__[0].log.values[self.__item__(key, dict)] is not MISSING

    def __len__(self) -> int:
        sandbox, number, name = self.__state__
        if sandbox.log.mark(number) not in (list, dict):
            self.__refuse__("is looked into")
        return sandbox.get(reads.read_length, number, None, name)  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Any]:
        sandbox, number, _ = self.__state__
        if sandbox.log.mark(number) is not list or len(self) > LONGEST_TUPLE:
            self.__refuse__("is looked into")
        return iter([self[index] for index in range(len(self))])
