"""pytrees: a hypothesis strategy. Its classes are at module level so that its trees pickle."""

import os
from collections import defaultdict, deque
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from freetree._dialect import BUILTIN_CLASSES

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    Strategy = SearchStrategy[Any]
else:
    Strategy = Any  # hypothesis is imported only when it is used

_WIDTH = 4


class Empty(NamedTuple):
    pass


class Single(NamedTuple):
    item: Any


class Pair(NamedTuple):
    right: Any  # not in alphabetical order, unlike a dict's leaves
    left: Any


class Color(Enum):
    RED = 1
    GREEN = 2
    BLUE = 3


def _key_families() -> list[Strategy]:
    """Each dict draws its keys from one of these, so that keys which sort stay common."""
    from hypothesis import strategies as st

    names, numbers = st.text("abw_./'é", max_size=3), st.integers(-3, 9)
    unsortable = st.sampled_from(Color) | st.frozensets(numbers, max_size=2) | st.builds(complex, numbers, st.just(1))
    scalars = st.one_of(names, numbers, st.none(), st.booleans(), st.floats(allow_nan=False), st.binary(max_size=2))
    return [names, numbers, scalars, st.one_of(unsortable, st.tuples(scalars, scalars), scalars)]


def pytrees(leaves: Strategy | None = None, *, keys: Strategy | None = None, max_leaves: int = 20) -> Strategy:
    """A hypothesis strategy for trees of every built-in kind of node, with at most `max_leaves` of `leaves`.

    Leaves are integers by default. Dict keys include mixed types and ones that do not sort, unless `keys` is given.

    >>> from hypothesis import given, settings, strategies
    >>> from freetree import tree_map
    >>> @settings(max_examples=10, database=None, deadline=None)
    ... @given(pytrees(leaves=strategies.text()))
    ... def test_mapping_str_changes_nothing(tree):
    ...     assert tree_map(str, tree) == tree
    >>> test_mapping_str_changes_nothing()
    """
    try:
        from hypothesis import strategies as st
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "pytrees needs hypothesis; run: pip install 'freetree[hypothesis]'", name=error.name
        ) from error
    families = _key_families() if keys is None else [keys]
    mappings = [cls for cls in BUILTIN_CLASSES.values() if cls.__name__ in ("OrderedDict", "frozendict")]

    def nodes(children: Strategy) -> Strategy:
        lists = st.lists(children, max_size=_WIDTH)
        dicts = st.one_of([st.dictionaries(family, children, max_size=_WIDTH) for family in families])
        return st.one_of(
            lists,
            lists.map(tuple),
            dicts,
            st.sampled_from([None, Empty()]),
            st.builds(Single, children),
            st.builds(Pair, children, children),
            st.builds(os.terminal_size, st.tuples(children, children)),  # a structseq
            st.builds(deque, lists, st.sampled_from([None, _WIDTH])),
            st.builds(defaultdict, st.sampled_from([None, list, int]), dicts),
            *[dicts.map(mapping) for mapping in mappings],
        )

    return st.recursive(st.integers() if leaves is None else leaves, nodes, max_leaves=max_leaves)
