"""check_node's law of many threads: flattening and rebuilding on them all at once give what they give on one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from freetree import Registry, TreeDef, tree_flatten, tree_flatten_with_path, tree_structure
from freetree._dialect import show
from freetree.testing._placeholders import first_change, placeholders
from freetree.testing._steering.crew import Crew
from freetree.testing._steering.rounds import HandOver, Round
from freetree.testing._steering.tactics import Scatter, Tactic
from freetree.testing._workers import play_as_workers

THREADS = 4

# The threads and the rate of pauses in each round. A failure between two threads is the easier to read.
_ROUNDS = [(size, rate) for size in (2, THREADS) for rate in (0.1, 0.2, 0.05, 0.3, 0.1, 0.02)]
# For each class. They keep a check to milliseconds, so that it can run for each of hypothesis's examples.
_MOST_HAND_OVERS = 200
_MOST_STEPS = 20_000


class _Sight(NamedTuple):
    """What one flatten gave."""

    treedef: TreeDef
    leaves: list[Any]
    paths: list[Any]


class Fault(NamedTuple):
    seen: str
    stacks: list[str]
    lead_up: list[HandOver] | None
    error: BaseException | None


def _trip(node: Any, registry: Registry, given: list[object] | None) -> Iterator[_Sight]:
    """Flatten the node, rebuild it with the given leaves or else its own, and flatten that in both ways."""
    leaves, treedef = tree_flatten(node, registry=registry)
    yield _Sight(treedef, leaves, [])
    rebuilt = treedef.unflatten(leaves if given is None else given)
    leaves, treedef = tree_flatten(rebuilt, registry=registry)
    yield _Sight(treedef, leaves, [])
    pairs, treedef = tree_flatten_with_path(rebuilt, registry=registry)
    yield _Sight(treedef, [leaf for _, leaf in pairs], [path for path, _ in pairs])


class Trips:
    """One round, in which each thread makes a trip. With `treedef`, each has placeholders of its own."""

    def __init__(
        self,
        crew: Crew,
        node: Any,
        registry: Registry,
        tactic: Tactic,
        treedef: TreeDef | None = None,
        size: int = THREADS,
    ) -> None:
        self._node, self._registry, self._warm = node, registry, treedef is not None
        self._given = [None if treedef is None else placeholders(treedef, f" of thread-{n}") for n in range(size)]
        self._sights: list[tuple[int, int, _Sight, list[HandOver] | None]] = []  # by thread and step, as they came
        self._round = round = play_as_workers(crew, self._work, tactic, [[node]], size)
        self.steps, self.hand_overs = (round.steps, round.hand_overs) if round else (0, 0)
        self.deadlocked = bool(round and round.deadlock)
        self.lead_up = round.lead_up if round else None

    def _work(self, round: Round, thread: int) -> None:
        def travel() -> None:
            for step, sight in enumerate(_trip(self._node, self._registry, self._given[thread])):
                if not round.failures:
                    self._sights.append((thread, step, sight, round.recent()))

        round.call(thread, travel)

    def ended_apart(self) -> bool:
        """Whether a thread raised an error that another did not."""
        failures = self._round.failures if self._round else {}
        return len({repr(failures.get(thread)) for thread in range(len(self._given))}) > 1

    def fault(self) -> Fault | None:
        """Compare each trip with the same one on this thread alone."""
        if (round := self._round) is None:
            return None
        error = next(iter(round.failures.copy().values()), None)
        if round.deadlock:
            return Fault("flattening and rebuilding at once never ended", [round.deadlock], round.lead_up, error)
        if error is None or self._warm:  # An error in the first use may have left the class unable to make a trip.
            alone = [list(_trip(self._node, self._registry, given)) for given in self._given]
            for thread, step, sight, lead_up in self._sights:
                if seen := self._change(alone[thread][step], sight, self._given[thread] if step else None):
                    return Fault(f"beside other threads, thread-{thread} got {seen}", [], lead_up, None)
        return (
            None if error is None else Fault(f"beside other threads, it raised {show(error)}", [], round.lead_up, error)
        )

    def _change(self, alone: _Sight, sight: _Sight, given: list[object] | None) -> str | None:
        if sight.treedef != alone.treedef:
            return f"{show(sight.treedef)} in place of {show(alone.treedef)}"
        if sight.paths != alone.paths:
            return f"the paths {show(sight.paths)} in place of {show(alone.paths)}"
        for leaf, expected in zip(sight.leaves, alone.leaves, strict=True):
            if leaf is not expected and (given is not None or self._differ(leaf, expected)):
                return f"the leaf {show(leaf)} in place of {show(expected)}"
        return None

    def _differ(self, leaf: Any, expected: Any) -> bool:
        return type(leaf) is not type(expected) or first_change(leaf, expected, self._registry) is not None


def warm_trips(crew: Crew, node: Any, registry: Registry, seed: int) -> Iterator[Trips]:
    treedef, steps, hand_overs = tree_structure(node, registry=registry), 0, 0
    for number, (size, rate) in enumerate(_ROUNDS):
        yield (trips := Trips(crew, node, registry, Scatter(seed + number, rate), treedef, size))
        steps, hand_overs = steps + trips.steps, hand_overs + trips.hand_overs
        if not steps or steps > _MOST_STEPS or hand_overs > _MOST_HAND_OVERS:
            return
