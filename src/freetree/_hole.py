"""HOLE, the node that stands where a tree has nothing. Pickles refer to this module and both names."""

from freetree import _native


class Hole:
    """The class of HOLE, which every registry treats as a node with no children."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "HOLE"

    def __reduce__(self) -> str:
        return "HOLE"


HOLE = Hole()
"""Stands where a tree has nothing. Maps skip it, and unlike None it is never mistaken for data.

>>> tree_partition(float, {"lr": 0.1, "steps": 3})
({'lr': 0.1, 'steps': HOLE}, {'lr': HOLE, 'steps': 3})
>>> tree_map(abs, [-1, HOLE])
[1, HOLE]
"""
HOLE_REGISTRATION = _native.Registration(
    Hole, _native.CUSTOM, lambda hole: ((), None), lambda aux, children: HOLE, derived=True
)
