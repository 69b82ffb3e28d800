"""HOLE, the node that stands where a tree has nothing. Pickles refer to this module and both names."""

from freetree import _native


class Hole:
    """The class of HOLE, which every registry treats as a node with no children, so that maps skip it.

    >>> from freetree import tree_map
    >>> tree_map(abs, [-1, HOLE])
    [1, HOLE]
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return "HOLE"

    def __reduce__(self) -> str:
        return "HOLE"


HOLE = Hole()
HOLE_REGISTRATION = _native.Registration(
    Hole, _native.CUSTOM, lambda hole: ((), None), lambda aux, children: HOLE, derived=True
)
