"""What a traced function holds in place of arrays and of the objects that it captures.

Each keeps all that it knows under a name with two underscores, which no proved code can say. Whatever it is asked,
it records or spoils the trace. A special method that is missing here raises TypeError, which also ends the trace.
"""

import sys
from collections.abc import Callable
from dis import opmap
from functools import partial
from typing import Any, NoReturn

import numpy as np

from freetree._fusion.obstacles import TracedGlobals
from freetree._fusion.trace import Trace, Value, is_array

ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
UNARY = "neg", "pos", "abs", "invert"


class Opaque:
    """Spoils the trace where an ordinary object would give an answer of its own."""

    __slots__ = ("__state__",)
    __array_ufunc__ = None  # so that a NumPy scalar's operators defer

    def __refuse__(self, why: str) -> NoReturn:
        raise NotImplementedError

    def __meaning__(self) -> Any:
        """What the spellings get in its place."""
        self.__refuse__("is used as a value")

    def __has__(self, name: str) -> bool:
        """`hasattr`."""
        self.__refuse__("is looked into")


def is_asked_by_numpy(name: str) -> bool:
    """For a `__getattr__`: whether NumPy is trying to make a dtype of the object, as it does for `x.dtype == y`."""
    if name != "dtype":
        return name == "__numpy_dtype__"
    frame = sys._getframe(2)
    return isinstance(frame.f_globals, TracedGlobals) and frame.f_code.co_code[frame.f_lasti] != opmap["LOAD_ATTR"]


def _refusal(why: str) -> Callable[..., NoReturn]:
    return lambda self, *_, **__: self.__refuse__(why)


for _why, _names in {
    "is compared": ("eq", "ne", "hash"),
    "is made into text": ("repr", "str", "format"),
    "decides a branch": ("bool",),
    "is made into a number": ("int", "float", "complex", "index", "round"),
    "is made into a NumPy scalar or array": ("array",),
    "is looked into": ("iter", "reversed", "contains", "len", "getitem", "getattr"),
    "is changed": ("setitem",),
    "is used in a with statement": ("enter", "exit"),
    "is used in arithmetic": (*ARITHMETIC, *(f"r{name}" for name in ARITHMETIC), *UNARY, "lt", "le", "gt", "ge"),
    "is used with @ or divmod": ("matmul", "rmatmul", "divmod", "rdivmod"),
}.items():
    for _name in _names:
        setattr(Opaque, f"__{_name}__", _refusal(_why))


class Token(Opaque):
    """Has nothing but a name. Its state also has what calling it does, if it can be called."""

    __slots__ = ()
    __state__: tuple[Trace, str, Any]

    def __init__(self, trace: Trace, name: str, function: Callable[..., Any] | None = None) -> None:
        self.__state__ = trace, name, function

    def __refuse__(self, why: str) -> NoReturn:
        self.__state__[0].spoil(self.__state__[1], why)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.__state__[2](*arguments, **keywords)


class IdleContext(Token):
    """For a context manager that makes no difference to what is traced."""

    __slots__ = ()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


class StandIn(Opaque):
    """For an array, or for a scalar that differs from leaf to leaf."""

    __slots__ = ()
    __state__: tuple[Trace, Value]

    def __refuse__(self, why: str) -> NoReturn:
        trace, value = self.__state__
        trace.spoil("an array" if is_array(value) else "a number that differs by leaf", why)

    def __meaning__(self) -> Value:
        return self.__state__[1]

    def __getattr__(self, name: str) -> Any:
        trace, value = self.__state__
        methods = trace.spelling.methods if is_array(value) else trace.spelling.scalar_methods
        if name in methods:
            return Token(trace, f".{name}", partial(record_call, trace, f".{name}", methods[name], self))
        if name.startswith("__") or is_asked_by_numpy(name):
            self.__refuse__("is made into a NumPy scalar, array or dtype")
        if not is_array(value) or name not in trace.spelling.attributes:
            trace.spoil(f".{name}", "cannot be traced")
        return record(trace, trace.spelling.attributes[name], self)

    def __has__(self, name: str) -> bool:
        """An array of another class than NumPy's own may have attributes that its sample has not."""
        trace, value = self.__state__
        if is_array(value) and (name in trace.spelling.methods or name in trace.spelling.attributes):
            return True
        if type(value.sample) is not np.ndarray or hasattr(np.ndarray, name):
            trace.spoil(f".{name}", "cannot be traced")
        return False

    def __round__(self, *digits: Any) -> Any:
        return record(self.__state__[0], Trace.scalar, "round", round, self, *digits)

    def __len__(self) -> int:
        trace, value = self.__state__
        return trace.shape_of(value)[0]

    def __getitem__(self, index: Any) -> Any:
        return record(self.__state__[0], self.__state__[0].spelling.get_item, self, index)

    def __setitem__(self, index: Any, item: Any) -> None:
        record(self.__state__[0], self.__state__[0].spelling.set_item, self, index, item)


def _operator(name: str, form: str) -> Callable[..., Any]:
    def method(self: StandIn, *other: Any) -> Any:
        trace = self.__state__[0]
        if len(other) > 1:
            trace.spoil("pow", "has a modulus")
        operands = (*other, self) if form == "r" else (self, *other)
        return record(trace, partial(trace.spelling.operator, name, form == "i"), *operands)

    return method


for _name in *ARITHMETIC, *COMPARISONS, *UNARY:
    for _form in ("", "r", "i") if _name in ARITHMETIC else ("",):
        setattr(StandIn, f"__{_form}{_name}__", _operator(_name, _form))


def stand_in(trace: Trace, value: Any) -> Any:
    """What the function gets for what a spelling gave. One value always gives the same stand-in."""
    if type(value) is tuple:
        return tuple(stand_in(trace, part) for part in value)
    if type(value) is not Value:
        return value
    if id(value) not in trace.stand_ins:
        trace.stand_ins[id(value)] = made = StandIn()
        made.__state__ = trace, value
    return trace.stand_ins[id(value)]


def meaning(held: Any) -> Any:
    if type(held) is tuple:
        return tuple(map(meaning, held))
    return held.__meaning__() if issubclass(type(held), Opaque) else held


def record(trace: Trace, spell: Callable[..., Any], /, *operands: Any, **keywords: Any) -> Any:
    keywords = {name: meaning(value) for name, value in keywords.items()}
    return stand_in(trace, spell(trace, *map(meaning, operands), **keywords))


def record_call(trace: Trace, name: str, spell: Callable[..., Any], /, *operands: Any, **keywords: Any) -> Any:
    """`record`, for what has a name in the user's code."""
    trace.calling = name
    result = record(trace, spell, *operands, **keywords)
    trace.calling = None
    return result
