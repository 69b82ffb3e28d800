"""Telling an exception that a signal handler raised from one that the code it interrupted raised."""

import _signal  # type: ignore[import-not-found]  # `signal` would add a millisecond to the import
from types import FrameType

_HAS_STAR_ARGS = 4  # a bit of co_flags


def _is_installed(frame: FrameType) -> bool:
    handlers = (_signal.getsignal(number) for number in range(1, _signal.NSIG))
    return any(getattr(getattr(handler, "func", handler), "__code__", None) is frame.f_code for handler in handlers)


def _is_handlers(frame: FrameType) -> bool:
    """A handler is known by its argument, the frame that it interrupted; or, if it deletes that, by its code."""
    code, values, interrupted = frame.f_code, frame.f_locals, frame.f_back
    names = code.co_varnames[: code.co_argcount]
    arguments = [values[name] for name in names if name in values]
    deleted = len(arguments) < len(names)
    if code.co_flags & _HAS_STAR_ARGS:
        rest = values.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        arguments += rest[-1:] if type(rest) is tuple else ()
        deleted |= rest is None
    is_given = interrupted is not None and any(value is interrupted for value in arguments)
    return is_given or (deleted and _is_installed(frame))


def reraise_from_handler(error: BaseException) -> None:
    """Raise `error` again if it came out of a signal handler. For an `except` that must take whatever users' code
    raises, and so would also take the timeout of an alarm."""
    entry = error.__traceback__
    while entry is not None:
        if _is_handlers(entry.tb_frame):
            raise error
        entry = entry.tb_next


class ignoring:
    """`contextlib.suppress`, except for what a signal handler raises."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, self._kinds):
            return False
        reraise_from_handler(error)
        return True
