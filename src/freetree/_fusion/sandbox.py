"""The second half of the proof: all that a traced function is handed is harmless.

The function itself is never called. Its code runs in a twin whose globals, closure and defaults hold only immutable
values and `Captured` objects. Those read the user's objects without running their code, and call only what is proved
in the same way or is known to be pure.
"""

from collections.abc import Callable, Iterator
from contextvars import Context
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np

from freetree._base.errors import clip
from freetree._fusion import reads
from freetree._fusion.instructions import first_objection
from freetree._fusion.obstacles import TracedGlobals
from freetree._fusion.reads import HIDDEN, KNOWN, LONGEST_TUPLE, MISSING, Reader, Reads, is_immutable
from freetree._fusion.standins import Opaque, record
from freetree._fusion.trace import Trace


class Sandbox:
    def __init__(self, trace: Trace, log: Reads) -> None:
        self.trace, self.log = trace, log

    def run(self, arguments: list[Any]) -> Any:
        """Call the function. A floating-point error among captured numbers is for the real calls to report."""
        function = self.log.values[1]
        name = function.__name__ if type(function) is BuiltinFunctionType else "the function"
        strict = Context()
        strict.run(np.seterr, all="raise")
        return strict.run(self.call, 1, name, tuple(arguments), {})

    def admit(self, number: int, name: str) -> Any:
        """What the function gets for the value of a read."""
        value = self.log.values[number]
        if value is HIDDEN or value is MISSING:
            self.trace.spoil(name, "is not defined" if value is MISSING else "is not a plain attribute or item")
        if is_immutable(value):
            return value
        if type(value) is tuple and len(value) <= LONGEST_TUPLE:
            return tuple([self.get(reads.read_item, number, i, f"{name}[{i}]") for i in range(len(value))])
        captured = Captured()
        captured.__state__ = self, number, clip(name, 80)
        return captured

    def get(self, reader: Reader, source: int, key: Any, name: str) -> Any:
        return self.admit(self.log.read(reader, source, key), name)

    def keywords(self, number: int, name: str) -> dict[str, Any]:
        if self.log.mark(number) is not dict:
            self.trace.spoil(name, "has keywords that cannot be read")
        keys = self.get(reads.read_keys, number, None, name).split()
        return {key: self.get(reads.read_item, number, key, key) for key in keys}

    def call(self, number: int, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        value, read, trace = self.log.values[number], self.log.read, self.trace
        if id(value) in trace.spelling.transparent:
            return value(*arguments, **keywords)
        if id(value) in trace.spelling.functions:
            return record(trace, trace.spelling.functions[id(value)], *arguments, **keywords)
        if type(value) is FunctionType and id(value) not in KNOWN:
            return self._twin(number, name)(*arguments, **keywords)
        if type(value) is partial:
            keywords = self.keywords(read(getattr, number, "keywords"), name) | keywords
            arguments = (*self.get(getattr, number, "args", f"{name}.args"), *arguments)
            return self.get(getattr, number, "func", name)(*arguments, **keywords)
        if type(value) is MethodType:
            owner = self.get(getattr, number, "__self__", "self")
            return self.get(getattr, number, "__func__", name)(owner, *arguments, **keywords)
        if self.log.values[method := read(reads.read_call, number, None)] is HIDDEN:
            trace.spoil(name, "may have an effect")
        return self.call(method, name, arguments, keywords)

    def _twin(self, number: int, name: str) -> Callable[..., Any]:
        _, code, no_defaults, no_keywords = self.log.mark(number)
        if objection := first_objection(code):
            self.trace.spoil(*objection)
        cells = [CellType(self.get(reads.read_cell, number, i, free)) for i, free in enumerate(code.co_freevars)]
        defaults = None if no_defaults else self.get(getattr, number, "__defaults__", "a default")
        twin = FunctionType(code, _Globals(self, number), None, defaults, tuple(cells))
        if not no_keywords:
            twin.__kwdefaults__ = self.keywords(self.log.read(getattr, number, "__kwdefaults__"), name)
        return twin


class _Globals(TracedGlobals):
    def __init__(self, sandbox: Sandbox, function: int) -> None:
        super().__init__(__builtins__={})
        self._sandbox, self._function = sandbox, function

    def __missing__(self, name: str) -> Any:
        return self._sandbox.get(reads.read_global, self._function, name, name)


class Captured(Opaque):
    """Stands for a module, a function, a container or any other object that is not an immutable value."""

    __slots__ = ()
    __state__: tuple[Sandbox, int, str]

    def __refuse__(self, why: str) -> NoReturn:
        sandbox, _, name = self.__state__
        sandbox.trace.spoil(name, f"{why}, and is not a number")

    def __meaning__(self) -> Any:
        sandbox, number, name = self.__state__
        if id(value := sandbox.log.values[number]) not in KNOWN:
            sandbox.trace.spoil(name, "is not a number, and may change")
        return value

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        sandbox, number, name = self.__state__
        return sandbox.call(number, name, arguments, keywords)

    def __getattr__(self, attribute: str) -> Any:
        sandbox, number, name = self.__state__
        if attribute.startswith("__"):  # asked by a library that was handed this
            self.__refuse__("is looked into")
        if attribute == "get" and sandbox.log.mark(number) is dict:
            return lambda key, default=None, /: self[key] if key in self else default  # noqa: SIM401
        return sandbox.get(reads.read_attribute, number, attribute, f"{name}.{attribute}")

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

    def __iter__(self) -> Iterator[Any]:
        sandbox, number, name = self.__state__
        if sandbox.log.mark(number) is not list or len(sandbox.log.values[number]) > LONGEST_TUPLE:
            self.__refuse__("is looked into")
        return iter([self[index] for index in range(sandbox.get(reads.read_length, number, None, name))])
