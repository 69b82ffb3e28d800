"""Making a treespec from the treespecs of its children."""

import builtins
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from freetree._dialect import LEAF, NodeKind, assemble, open_level, show, warn_user
from freetree.compat.optree import _nodes
from freetree.compat.optree._kinds import PyTreeKind, is_namedtuple_instance, is_structseq_instance
from freetree.compat.optree._namespaces import view
from freetree.compat.optree._trees import structure
from freetree.compat.optree._treespec import PyTreeSpec, shared_namespace

_Items: TypeAlias = Mapping[Any, PyTreeSpec] | Iterable[tuple[Any, PyTreeSpec]]
_SORTED_KINDS = PyTreeKind.DICT, PyTreeKind.DEFAULTDICT, PyTreeKind.FROZENDICT


def treespec_from_collection(collection: Any, /, *, none_is_leaf: bool = False, namespace: str = "") -> PyTreeSpec:
    """The treespec of any node whose children are treespecs.

    >>> treespec_from_collection({"w": treespec_list([treespec_leaf()])})
    PyTreeSpec({'w': [*]})
    """
    registry = view(namespace, none_is_leaf)
    _, node, children, _ = open_level(registry, collection)
    if node.kind == NodeKind.LEAF:
        warn_user(f"{show(collection)} is a leaf, not a collection of treespecs; for a leaf, call treespec_leaf()")
    for child in children:
        if not isinstance(child, PyTreeSpec):
            raise ValueError(f"each child must be a PyTreeSpec, got {show(child)}; use tree_structure(child)")
        if child.none_is_leaf != registry.none_is_leaf:
            raise ValueError(f"each child must have none_is_leaf={registry.none_is_leaf}, but got {show(child)}")
    carried = shared_namespace(children)
    if carried and namespace and carried != namespace:
        raise ValueError(f"the children are of the namespace {carried!r}, not {namespace!r}; pass that, or none")
    kind = _nodes.kind(node)
    if kind == PyTreeKind.CUSTOM or (kind in _SORTED_KINDS and registry.named):
        carried = carried or namespace
    made: PyTreeSpec = assemble(registry.naming(carried), [node, *children])
    return made


def treespec_leaf(*, none_is_leaf: bool = False, namespace: str = "") -> PyTreeSpec:
    """The treespec of a leaf.

    >>> treespec_leaf()
    PyTreeSpec(*)
    """
    made: PyTreeSpec = assemble(view(namespace, none_is_leaf).naming(""), [LEAF])
    return made


def treespec_none(*, none_is_leaf: bool = False, namespace: str = "") -> PyTreeSpec:
    """The treespec of None.

    >>> treespec_none(), treespec_none(none_is_leaf=True)
    (PyTreeSpec(None), PyTreeSpec(*, NoneIsLeaf))
    """
    return structure(view(namespace, none_is_leaf).naming(""), None, None)


def treespec_tuple(
    iterable: Iterable[PyTreeSpec] = (), /, *, none_is_leaf: bool = False, namespace: str = ""
) -> PyTreeSpec:
    """The treespec of a tuple.

    >>> treespec_tuple([treespec_leaf()])
    PyTreeSpec((*,))
    """
    return treespec_from_collection(tuple(iterable), none_is_leaf=none_is_leaf, namespace=namespace)


def treespec_list(
    iterable: Iterable[PyTreeSpec] = (), /, *, none_is_leaf: bool = False, namespace: str = ""
) -> PyTreeSpec:
    """The treespec of a list.

    >>> treespec_list([treespec_leaf()])
    PyTreeSpec([*])
    """
    return treespec_from_collection(list(iterable), none_is_leaf=none_is_leaf, namespace=namespace)


def treespec_deque(
    iterable: Iterable[PyTreeSpec] = (),
    /,
    maxlen: int | None = None,
    *,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> PyTreeSpec:
    """The treespec of a deque.

    >>> treespec_deque([treespec_leaf()], 3)
    PyTreeSpec(deque([*], maxlen=3))
    """
    return treespec_from_collection(deque(iterable, maxlen), none_is_leaf=none_is_leaf, namespace=namespace)


def treespec_dict(
    mapping: _Items = (), /, *, none_is_leaf: bool = False, namespace: str = "", **kwargs: PyTreeSpec
) -> PyTreeSpec:
    """The treespec of a dict.

    >>> treespec_dict(w=treespec_leaf())
    PyTreeSpec({'w': *})
    """
    return treespec_from_collection(dict(mapping, **kwargs), none_is_leaf=none_is_leaf, namespace=namespace)


def treespec_ordereddict(
    mapping: _Items = (), /, *, none_is_leaf: bool = False, namespace: str = "", **kwargs: PyTreeSpec
) -> PyTreeSpec:
    """The treespec of an OrderedDict.

    >>> treespec_ordereddict(w=treespec_leaf())
    PyTreeSpec(OrderedDict({'w': *}))
    """
    return treespec_from_collection(OrderedDict(mapping, **kwargs), none_is_leaf=none_is_leaf, namespace=namespace)


def treespec_defaultdict(
    default_factory: Callable[[], Any] | None = None,
    mapping: _Items = (),
    /,
    *,
    none_is_leaf: bool = False,
    namespace: str = "",
    **kwargs: PyTreeSpec,
) -> PyTreeSpec:
    """The treespec of a defaultdict.

    >>> treespec_defaultdict(list, w=treespec_leaf())
    PyTreeSpec(defaultdict(<class 'list'>, {'w': *}))
    """
    return treespec_from_collection(
        defaultdict(default_factory, mapping, **kwargs), none_is_leaf=none_is_leaf, namespace=namespace
    )


def treespec_frozendict(
    mapping: _Items = (), /, *, none_is_leaf: bool = False, namespace: str = "", **kwargs: PyTreeSpec
) -> PyTreeSpec:
    """The treespec of a frozendict, which Python has from 3.15.

    >>> not hasattr(builtins, "frozendict") or treespec_frozendict(w=treespec_leaf()).entries() == ["w"]
    True
    """
    if (frozendict := getattr(builtins, "frozendict", None)) is None:
        raise RuntimeError("frozendict needs Python 3.15 or later; use treespec_dict")
    return treespec_from_collection(frozendict(mapping, **kwargs), none_is_leaf=none_is_leaf, namespace=namespace)


def treespec_namedtuple(
    namedtuple: tuple[PyTreeSpec, ...], /, *, none_is_leaf: bool = False, namespace: str = ""
) -> PyTreeSpec:
    """The treespec of a namedtuple.

    >>> from collections import namedtuple
    >>> treespec_namedtuple(namedtuple("Box", "item")(treespec_leaf()))
    PyTreeSpec(Box(item=*))
    """
    if not is_namedtuple_instance(namedtuple):
        raise ValueError(f"expected a namedtuple of treespecs, got {show(namedtuple)}")
    return treespec_from_collection(namedtuple, none_is_leaf=none_is_leaf, namespace=namespace)


def treespec_structseq(
    structseq: tuple[PyTreeSpec, ...], /, *, none_is_leaf: bool = False, namespace: str = ""
) -> PyTreeSpec:
    """The treespec of a struct sequence.

    >>> import os
    >>> treespec_structseq(os.terminal_size([treespec_leaf()] * 2))
    PyTreeSpec(os.terminal_size(columns=*, lines=*))
    """
    if not is_structseq_instance(structseq):
        raise ValueError(f"expected a struct sequence of treespecs, got {show(structseq)}")
    return treespec_from_collection(structseq, none_is_leaf=none_is_leaf, namespace=namespace)
