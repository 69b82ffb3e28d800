"""Decides whether the calls made on one class could have taken effect one at a time.

Each call has to appear to act at some instant between its start and its end. The checker sweeps through time and
keeps every way in which that could have gone so far. Classes are independent, so each is checked alone.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

State: TypeAlias = int | None  # which registration the class has
World: TypeAlias = tuple[State, frozenset[int]]  # and which of the open calls have already acted


class Call(NamedTuple):
    start: int
    end: int
    action: str  # "register", "replace", "unregister", "lookup" or "is_node"
    version: State  # the registration that it offered, or for a lookup the one that it saw
    succeeded: bool = True

    def fits(self, state: State) -> bool:
        """Whether the call would have given its result in `state`."""
        match self.action:
            case "register":
                return self.succeeded == (state in (None, self.version))
            case "replace":
                return self.succeeded
            case "lookup":
                return state == self.version
            case _:
                return self.succeeded == (state is not None)

    @property
    def writes(self) -> bool:
        return self.succeeded and self.action in ("register", "replace", "unregister")


def _observe(state: State, acted: frozenset[int], open_calls: dict[int, Call]) -> World:
    """A call that changes nothing may as well act as soon as it can."""
    return state, acted.union(key for key, call in open_calls.items() if not call.writes and call.fits(state))


def _finish(worlds: set[World], ending: int, open_calls: dict[int, Call]) -> set[World]:
    """The worlds that follow from these once the call `ending` has acted."""
    pending, seen, finished = list(worlds), set(worlds), set()
    while pending:
        state, acted = pending.pop()
        if ending in acted:
            finished.add((state, acted - {ending}))
            continue
        for key, call in open_calls.items():
            if call.writes and key not in acted and call.fits(state):
                world = _observe(call.version, acted | {key}, open_calls)
                if world not in seen:
                    seen.add(world)
                    pending.append(world)
    return finished


def first_violation(history: Iterable[Call]) -> Call | None:
    """The first call whose result no order explains, or None. The class starts unregistered."""
    calls = list(history)
    starts = [(call.start, False, key) for key, call in enumerate(calls)]
    ends = [(call.end, True, key) for key, call in enumerate(calls)]
    worlds: set[World] = {(None, frozenset())}
    open_calls: dict[int, Call] = {}
    for _, is_end, key in sorted(starts + ends):
        if is_end:
            if not (worlds := _finish(worlds, key, open_calls)):
                return calls[key]
            del open_calls[key]
        else:
            open_calls[key] = calls[key]
            worlds = {_observe(*world, {key: calls[key]}) for world in worlds}
    return None
