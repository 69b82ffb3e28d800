"""Telling an exception that a signal handler raised from one that the code it interrupted raised."""


def reraise_from_handler(error: BaseException) -> None:
    """Raise `error` again if it came out of a signal handler. For an `except` that must take whatever users' code
    raises, and so would also take the timeout of an alarm.

    A handler is known by its argument: the frame that it interrupted, which comes just before it in the traceback.
    """
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        interrupted, entry = entry.tb_frame, entry.tb_next
        for value in list(entry.tb_frame.f_locals.values()):
            if value is interrupted or (type(value) is tuple and value and value[-1] is interrupted):  # *args
                raise error
