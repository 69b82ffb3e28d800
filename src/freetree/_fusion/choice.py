"""Sorts a map's calls into groups with one verdict each, and remembers verdicts from one map to the next."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import attrgetter
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from freetree import _native
from freetree._arrays.adapter import Unseen
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.forks import unlock_after_fork
from freetree._fusion.library import Library
from freetree._fusion.numpy_library import NUMPY_LIBRARY
from freetree._fusion.operations import LONGEST_ROW
from freetree._fusion.program import Program
from freetree._fusion.reads import KNOWN, mark_of, still_hold
from freetree._fusion.signatures import forms_of
from freetree._fusion.verdicts import Verdict, is_float, judge

_MOST_FUNCTIONS, _MOST_VERDICTS = 128, 256  # that are remembered, and for each function

# Work is counted in calls on tiny arrays. A trace is worth it from about a hundred of those, if it ends in a program.
# Below that, and after a refusal, the traces of one function may take a twentieth of its time.
_ELEMENTS_PER_CALL, _WORTH_A_TRACE, _PAYS_FOR_A_TRACE, _FIRST_TRACES = 2048, 128, 8192, 8
_PAYS_FOR_A_LOOK = 48  # operations on tiny arrays; fewer take no longer than it does to plan a fused map
_NOTHING: frozenset[str] = frozenset()
_NOT_WORTH_IT = Verdict("it is too little work for another trace")

_API = NUMPY.c_api
_LIBRARIES: dict[type, Library] = {np.ndarray: NUMPY_LIBRARY, np.memmap: NUMPY_LIBRARY}
_CLASSES = tuple(_LIBRARIES)
_SMALL_TENSOR = 1 << 13  # elements, below which looking at one costs more than one operation on it


class Group(NamedTuple):
    verdict: Verdict
    calls: Sequence[int]
    sizes: list[int]


class _Memory:
    """Of one function. Threads may race here: the worst that happens is a trace too many or too few."""

    def __init__(self, key: object) -> None:
        self.key = key  # which keeps its address from being used again
        self.verdicts: dict[Any, Verdict] = {}
        self.traces_left: float = _FIRST_TRACES
        self.fewest_calls, self.gains_on_small_tensors = 0, True
        unlock_after_fork(self, "verdicts")

    def learn(self, programs: list[Program]) -> None:
        """Note, from the last map, how little work is not worth a look."""
        self.fewest_calls = _PAYS_FOR_A_LOOK // max([program.steps for program in programs], default=1)
        self.gains_on_small_tensors = any(each.steps > len(each.arrays) + len(each.outputs) for each in programs)

    def may_trace(self, work: float, was_refused: bool) -> bool:
        if work >= (_PAYS_FOR_A_TRACE if was_refused else _WORTH_A_TRACE):
            return True
        allowed = self.traces_left >= 1
        self.traces_left += -1 if allowed else work / _PAYS_FOR_A_TRACE
        return allowed


_memories: dict[int, _Memory] = {}
unlock_after_fork(sys.modules[__name__], "_memories")


def _memory_of(f: Any) -> _Memory:
    """Closures of one code share it. Which memory a function gets decides only how soon its verdict is found."""
    while type(f) is partial or type(f) is MethodType:
        f = f.__func__ if type(f) is MethodType else f.func
    key = f.__code__ if type(f) is FunctionType else None
    address = id(key or (f if id(f) in KNOWN else type(f)))
    if (memory := _memories.get(address)) is None:
        if len(_memories) >= _MOST_FUNCTIONS:
            _memories.clear()
        memory = _memories[address] = _Memory(key)
    return memory


@cache
def _torch_library() -> tuple[Any, tuple[type, ...]]:
    """With the classes of every library's views."""
    from freetree._arrays.tensor_views import VIEW_CLASSES
    from freetree._fusion.torch_library import TORCH_LIBRARY

    _LIBRARIES.update(dict.fromkeys(VIEW_CLASSES.values(), TORCH_LIBRARY))
    return TORCH_LIBRARY, (*_CLASSES, *VIEW_CLASSES.values())


class Choice:
    """Its `groups` have each call once, and its `views` are the columns as the engine sees them."""

    __slots__ = ("_columns", "_f", "_memory", "_thorough", "groups", "views")

    def __init__(self, f: Callable[..., Any], columns: list[list[Any]], thorough: bool, tensors: bool | None) -> None:
        """Unless `thorough`, a little work gets no new trace, and very little gets no groups at all.

        `tensors` is None if there are none, and otherwise whether torch is sure to be on the workers as it is here.
        """
        self._f, self._columns, self.views, self._thorough = f, columns, columns, thorough
        self._memory = memory = _memory_of(f)
        self.groups: list[Group] = []
        classes = _CLASSES
        if tensors is not None:
            library, classes = _torch_library()
            least = 0 if thorough or memory.gains_on_small_tensors else _SMALL_TENSOR
            self.views = library.views(columns, least, tensors)
        signatures, groups = _native.group_calls(_API, self.views, classes)
        count = len(columns[0])
        if count < memory.fewest_calls and not thorough:
            elements = sum([sum(sizes) for _, sizes in groups])
            if count + elements // _ELEMENTS_PER_CALL < memory.fewest_calls:
                return
        for signature, (calls, sizes) in zip(signatures, groups, strict=True):
            self._settle(signature, signature, _NOTHING, calls, sizes)
        memory.learn([group.verdict.program for group in self.groups if group.verdict.program])

    def _settle(
        self, signature: bytes, key: Any, known: frozenset[str], calls: Sequence[int], sizes: list[int]
    ) -> None:
        """The calls give the same answers to the questions that are `known`, and `key` has those answers."""
        verdicts = self._memory.verdicts
        verdict = verdicts.get(key)
        if verdict is None or not still_hold(verdict.reads, self._f):
            work = len(calls) + sum(sizes) / _ELEMENTS_PER_CALL
            if not (self._thorough or self._memory.may_trace(work, verdict is not None and verdict.written is None)):
                self.groups.append(Group(_NOT_WORTH_IT, calls, sizes))
                return
            if len(verdicts) >= _MOST_VERDICTS:
                verdicts.clear()
            verdicts[key] = verdict = self._judge(signature, calls[0], "floats" in known)
            if more := verdict.asked - known:
                verdicts[key, more, next(self._answers(more, calls[:1]))] = verdict
        if more := verdict.asked - known:
            for answers, group in divide(Group(verdict, calls, sizes), self._answers(more, calls)).items():
                self._settle(signature, (key, more, answers), known | more, group.calls, group.sizes)
        elif verdict.program is not None and verdict.program.by_rows and max(sizes) > LONGEST_ROW:
            column = self.views[verdict.program.first]
            unfused = verdict._replace(program=None, reason=f"its rows have more than {LONGEST_ROW:,} elements")
            too_long = (column[call].shape[-1] > LONGEST_ROW for call in calls)
            for is_long, group in divide(Group(verdict, calls, sizes), too_long).items():
                self.groups.append(group._replace(verdict=unfused) if is_long else group)
        else:
            self.groups.append(Group(verdict, calls, sizes))

    def _judge(self, signature: bytes, call: int, by_value: bool) -> Verdict:
        forms, views = forms_of(signature), [column[call] for column in self.views]
        if unseen := [view.reason for view in views if issubclass(type(view), Unseen)]:
            return Verdict(unseen[0])
        libraries = {_LIBRARIES[type(view)] for view, form in zip(views, forms, strict=True) if form.is_array}
        if len(libraries) > 1:
            return Verdict("its arrays are of two libraries")
        library = libraries.pop() if libraries else NUMPY_LIBRARY
        return judge(self._f, [column[call] for column in self._columns], views, forms, library, by_value)

    def _answers(self, questions: frozenset[str], calls: Sequence[int]) -> Iterator[tuple[Any, ...]]:
        answers: list[Iterator[Any]] = []
        about_arrays = [name for name in ("ndim", "shape") if name in questions]
        for column in self.views:
            first, values = column[calls[0]], map(column.__getitem__, calls)
            if type(first) in _LIBRARIES:
                answers += [map(attrgetter(*about_arrays), values)] if about_arrays else []
                about_arrays = []
            elif ("floats" if is_float(first) else "values") in questions:
                answers.append(values if type(first) in (int, bool, str) else map(mark_of, values))
        return zip(*answers, strict=True)


def divide(group: Group, keys: Iterator[Any]) -> dict[Any, Group]:
    answers = list(keys)
    if answers.count(answers[0]) == len(answers):
        return {answers[0]: group}
    parts: dict[Any, tuple[list[int], list[int]]] = {answer: ([], []) for answer in dict.fromkeys(answers)}
    for answer, call, size in zip(answers, group.calls, group.sizes, strict=True):
        calls, sizes = parts[answer]
        calls.append(call)
        sizes.append(size)
    return {answer: Group(group.verdict, *part) for answer, part in parts.items()}
