"""What an executor does for its workers, for the checks that run users' code on threads of their own instead.

They cannot use the executor's: it waits for its workers, so a deadlock would hang the test.
"""

import contextvars
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from freetree import Registry
from freetree.parallel._ambient.capture import capture
from freetree.parallel._sharing import find_order
from freetree.testing._steering.crew import Crew
from freetree.testing._steering.rounds import Round, Task
from freetree.testing._steering.tactics import Tactic

SPOILED = "Several threads made the first use of {} before this. If it works without them, they spoiled what it set up."


def chains(columns: list[list[Any]], registry: Registry | None) -> list[list[int]]:
    """The calls that an executor runs one after another, since their arrays share memory. Each is in leaf order."""
    if (order := find_order(columns, registry)) is None:
        return []
    firsts: dict[int, int] = {}  # for each stage, the one that its chain begins with
    for stage in sorted(set(order.stages) - {0}):
        firsts[stage] = firsts.get(stage - 1, stage)
    found: defaultdict[int, list[int]] = defaultdict(list)
    for call, stage in enumerate(order.stages):
        if stage:
            found[firsts[stage]].append(call)
    return list(found.values())


def play_as_workers(
    crew: Crew, task: Task, tactic: Tactic | None, columns: list[list[Any]], size: int | None = None
) -> Round | None:
    """Play a round with this thread's context variables and libraries' settings.

    Return None instead if those cannot be carried, so that an executor would leave the work on this thread.
    """
    stay, settings = capture(columns, None)
    variables = contextvars.copy_context()
    enter: Callable[[], Any] = settings or nullcontext

    def work(round: Round, thread: int) -> None:
        with enter():
            task(round, thread)

    return None if stay else crew.play(lambda *which: variables.copy().run(work, *which), tactic, size=size)
