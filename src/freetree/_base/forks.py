"""Keeps the containers that freetree's threads share usable in the child of a fork.

Free-threaded CPython hands a contended object's lock straight to a waiting thread, even one that is paused for a
fork. The child has the lock but not the thread, and would wait for ever. The object itself is intact, since that
thread had not touched it yet, so the child only has to open the lock.
"""

import os
import sys
import weakref

from freetree._native import reset_lock

_owners: dict[int, tuple[weakref.ref[object], tuple[str, ...]]] = {}


def unlock_after_fork(owner: object, *attributes: str) -> None:
    """Cover `owner` and these attributes of it, for as long as it lives."""
    address, forget, exiting = id(owner), _owners.pop, sys.is_finalizing
    # At exit a lock can be lost in the same way, to a daemon thread that will never run again.
    _owners[address] = weakref.ref(owner, lambda _: exiting() or forget(address, None)), attributes


def _unlock_all() -> None:
    reset_lock(_owners)
    for reference, attributes in _owners.copy().values():
        if (owner := reference()) is not None:
            reset_lock(owner)
            for name in attributes:
                reset_lock(getattr(owner, name))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_unlock_all)
