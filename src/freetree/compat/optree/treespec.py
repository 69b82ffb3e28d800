"""The `treespec_*` constructors under short names."""

from freetree.compat.optree import ops as _ops

__all__ = [
    "defaultdict",
    "deque",
    "dict",
    "from_collection",
    "frozendict",
    "leaf",
    "list",
    "namedtuple",
    "none",
    "ordereddict",
    "structseq",
    "tuple",
]

from_collection = _ops.treespec_from_collection
leaf = _ops.treespec_leaf
none = _ops.treespec_none
tuple = _ops.treespec_tuple
list = _ops.treespec_list
deque = _ops.treespec_deque
dict = _ops.treespec_dict
ordereddict = _ops.treespec_ordereddict
defaultdict = _ops.treespec_defaultdict
frozendict = _ops.treespec_frozendict
namedtuple = _ops.treespec_namedtuple
structseq = _ops.treespec_structseq
