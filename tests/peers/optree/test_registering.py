"""Registering, the classes with fields, the helpers and bad arguments: each statement ends as it does with optree."""

import dataclasses
import functools
import itertools
import os
import pickle
import time
import typing
import weakref
from collections import UserDict, UserList, namedtuple
from decimal import Decimal
from importlib import import_module

import attrs
import pytest

from tests.peers.optree.cases import LIBRARIES, Point, global_namespace, outcome

names = map("registering{}".format, itertools.count())


def scope_of(library, namespace):
    """What a statement sees: the library's names, and classes that nothing has registered."""

    class Node:
        def __init__(self, result=((), None)):
            self.result = result

    class Old:
        TREE_PATH_ENTRY_TYPE = library.GetAttrEntry
        item = 1

        def tree_flatten(self):
            return [self.item], "old", ["item"]

        @classmethod
        def tree_unflatten(cls, metadata, children):
            return cls.__name__, metadata, children

    def flatten(result):
        library.register_pytree_node(Node, lambda node: node.result, lambda *parts: parts, namespace=namespace)
        return library.tree_flatten_with_accessor(Node(result), namespace=namespace)[::-1][:2]

    def seen(tree):
        accessors, leaves, treespec = library.tree_flatten_with_accessor(tree, namespace=namespace)
        steps = [(type(each[0]), each.path, each.codify(), each(tree)) for each in accessors]
        return steps, repr(treespec), repr(treespec.unflatten(map(str, leaves)))

    modules = {"dataclasses": dataclasses, "functools": functools, "os": os, "pickle": pickle, "time": time}
    return {
        **{name: getattr(library, name) for name in library.__all__},
        **modules,
        "attrs": attrs,
        "typing": typing,
        "weakref": weakref,
        "Decimal": Decimal,
        "UserDict": UserDict,
        "UserList": UserList,
        "namedtuple": namedtuple,
        "Node": Node,
        "Old": Old,
        "Point": Point,
        "flatten": flatten,
        "seen": seen,
        "lib": library,
        "dc": library.dataclasses,
        "at": import_module(f"{library.__name__}.integrations.attrs"),
        "partial": library.functools.partial,
        "ns": namespace,
        "GLOBAL": global_namespace(library),
        "CUSTOM": library.PyTreeKind.CUSTOM,
        "Plain": dataclasses.make_dataclass("Plain", ["a", ("b", int, dataclasses.field(metadata={"pytree_node": 0}))]),
        "new": lambda **members: type("New", (), {"__annotations__": dict.fromkeys(members, int), **members}),
        "__name__": __name__,
    }


STATEMENTS = """
register_pytree_node(Node, len, len, namespace=ns) is Node
register_pytree_node(Node, len, len, namespace="")
register_pytree_node(Node, len, len, namespace=1)
register_pytree_node(Node(), len, len, namespace=ns)
register_pytree_node(Node, 1, len, namespace=ns)
register_pytree_node(Node, len, len, path_entry_type=int, namespace=ns)
register_pytree_node(list, len, len, namespace=ns)
register_pytree_node(type(None), len, len, namespace=ns)
register_pytree_node(Point, len, len, namespace=ns)
register_pytree_node(time.struct_time, len, len, namespace=ns)
[register_pytree_node(Node, len, len, namespace=ns) for _ in "12"]
[register_pytree_node(Node, len, len, namespace=name) for name in (GLOBAL, ns)], unregister_pytree_node(Node, namespace=GLOBAL).namespace
register_pytree_node(Node, len, abs, namespace=ns), unregister_pytree_node(Node, namespace=ns).unflatten_func, tree_is_leaf(Node(), namespace=ns)
unregister_pytree_node(Node, namespace=ns)
unregister_pytree_node(dict, namespace=ns)
unregister_pytree_node(Point, namespace=ns)
unregister_pytree_node(partial, namespace=ns)
unregister_pytree_node(1, namespace=ns)
unregister_pytree_node(Node, namespace="")
register_pytree_node(Node, len, len, namespace=ns), [cls.__name__ for cls in register_pytree_node.get(namespace=ns)][:10], Node in register_pytree_node.get(namespace=ns), Node in register_pytree_node.get()
register_pytree_node.get(namedtuple).kind.name, register_pytree_node.get(partial, namespace=GLOBAL).namespace
[pickle.loads(pickle.dumps(entry)).kind.name for entry in map(register_pytree_node.get, (tuple, list, dict, Point, time.struct_time))]
[(p.kind.name, p.unflatten_func(p.metadata, p.children)) for c in [__import__("collections")] for tree in (None, (1,), [1], {"b": 1, "a": 2}, Point(1, 2), c.OrderedDict(b=1, a=2), c.defaultdict(list, b=1, a=2), c.deque([1], 2), time.gmtime(0)) for p in [pickle.loads(pickle.dumps(tree_flatten_one_level(tree)))]]
register_pytree_node.get(1)
register_pytree_node.get(list, namespace=1)
register_pytree_node.get(dict).unflatten_func(["a"], [1, 2])
register_pytree_node.get(type(None)).unflatten_func(None, [1])
flatten(([1], "m", None))[1]
flatten([iter([1]), "m"])[1]
flatten(([1],))
flatten(([1], 2, 3, 4))
flatten(([1], None, "ab"))
flatten(([1], None, 3))
flatten((1, None))
flatten(1)
seen(register_pytree_node_class(Old, namespace=ns)())
seen(register_pytree_node_class(ns)(Old)())
seen(register_pytree_node_class(namespace=ns)(type("Young", (Old,), {}))())
tree_accessors(register_pytree_node_class(Old, path_entry_type=GetItemEntry, namespace=ns)(), namespace=ns)[0].codify()
isinstance(register_pytree_node_class(Old, namespace=ns)(), CustomTreeNode), isinstance(Node(), CustomTreeNode)
register_pytree_node_class(Node, namespace=ns)
register_pytree_node_class(Old)
register_pytree_node_class(ns, namespace=ns)
register_pytree_node_class("")
register_pytree_node_class(namespace=1)
register_pytree_node_class(1, namespace=ns)
dict_insertion_ordered(True, namespace="").__enter__()
dict_insertion_ordered(True, namespace=1).__enter__()
tree_flatten(1, namespace=None)
tree_flatten(1, namespace=GLOBAL)
tree_flatten(1, 2)
tree_flatten(None, none_is_leaf=1), tree_flatten(None, none_is_leaf=None)
tree_flatten(tree=1)
tree_unflatten(1, [])
tree_unflatten(treespec=treespec_leaf(), leaves=[1])
treespec_leaf().unflatten(1)
treespec_leaf().is_prefix(1)
treespec_leaf().compose(1)
treespec_leaf().transform(None, id)
tree_structure([1]).child("a")
PyTreeSpec()
tree_leaves((lambda cycle: cycle.append(cycle) or cycle)([]))
tree_sum(["a", ["b"]], "c"), tree_sum([b"a"], b""), tree_sum([b"a"], bytearray(b"b"))
tree_map(lambda x: x, time.gmtime(0)).tm_zone, tree_structure(__import__("sys").version_info).num_leaves
seen(dc.register_node(Plain, namespace=ns)(1, 2))
seen(dc.register_node(ns)(Plain)(1, 2))
seen(dc.dataclass(new(a=1, b=dc.field(default=2, pytree_node=False)), namespace=ns)())
seen(dc.dataclass(slots=True, frozen=True, kw_only=True, namespace=ns)(new(a=1, b=2))())
seen(dc.dataclass(new(a=1, b=dc.field(default=2, init=False, pytree_node=False)), namespace=ns)())
seen(dc.make_dataclass("Made", ["a", ("b", int, dc.field(pytree_node=False))], ns={"c": 3}, namespace=ns)(1, 2))
dc.make_dataclass("Made", ["a"], ns=ns, namespace={"c": 3}).c
dc.make_dataclass("Made", ["a"], namespace=ns).__module__, dc.make_dataclass("Made", [], module="m", namespace=ns).__module__
dc.make_dataclass("Made", ["a"], namespace={"c": 3})
[list(part) for part in dc.register_node(Plain, namespace=ns).__optree_dataclass_fields__]
dict(dc.field().metadata), dict(dc.field(metadata={"pytree_node": 0, "unit": "m"}).metadata)
dc.field(init=False)
dc.register_node(dc.register_node(Plain, namespace=ns), namespace="second")
dc.dataclass(dc.dataclass(new(a=1), namespace=ns), namespace=ns)
dc.dataclass(new(a=dataclasses.field(default=1, init=False)), namespace=ns)
dc.dataclass(new(a=1), init=False, namespace=ns)
dc.make_dataclass("Made", [("a", dataclasses.InitVar[int])], namespace=ns)
dc.dataclass(1, namespace=ns)
dc.dataclass(new(), namespace=1)
dc.register_node(Node, namespace=ns)
dc.register_node(Plain)
seen(at.define(new(_a=1, b=at.field(default=2, pytree_node=False), c=at.field(default=3, alias="d")), namespace=ns)())
seen(at.frozen(namespace=ns)(new(a=1))()), seen(at.make_class("Made", ["a"], namespace=ns)(1))
seen(at.register_node(ns)(attrs.make_class("Made", ["a"]))(1))
setattr(at.frozen(new(a=1), namespace=ns)(), "a", 2)
at.field(init=False)
at.define(new(a=attrs.field(init=False)), namespace=ns)
at.define(new(a=1), init=False, namespace=ns)
at.define(new(a=1), namespace="")
at.make_class("Made", ["a"], namespace="")
at.register_node(attrs.make_class("Made", ["a"]), namespace="")
dc.register_node(Plain, namespace="")
at.register_node(at.define(new(a=1), namespace=ns), namespace="second")
at.register_node(Node, namespace=ns)
[(e.fields, e.init_fields, e.children_fields, e.name) for e in [at.AttrsEntry(0, at.define(new(a=at.field(default=1, pytree_node=False), b=2), namespace=ns), CUSTOM)]]
[(e.fields, e.init_fields, e.children_fields, e.name) for e in [DataclassEntry(1, Plain, CUSTOM)]]
seen(partial(print, 1, [2], sep="")), seen(partial(partial(print, 1), 2)), seen(partial(functools.partial(print, 1), 2))
[(repr(p), p(), p.func.args) for p in [pickle.loads(pickle.dumps(partial(partial(pow, 2), 3)))]]
[(partial(p).func == p, hash(partial(p).func) == hash(p), tree_structure(partial(p)) == tree_structure(partial(p))) for p in [partial(print)]]
tree_map(lambda x: x, partial(pow, lib.functools.Placeholder, 2))(5)
[type(AutoEntry(0, cls, CUSTOM)) for cls in (list, str, set, UserDict, UserList, Point, time.struct_time, Plain, Node)]
AutoEntry(0, list, PyTreeKind.LIST)
type("Mine", (AutoEntry,), {})(0, list, PyTreeKind.LIST)
PyTreeEntry(0, list, PyTreeKind.LEAF)
PyTreeEntry(0, list, PyTreeKind.NONE)
PyTreeEntry(0, Node, CUSTOM)(Node())
setattr(PyTreeEntry(0, list, CUSTOM), "entry", 1)
[GetAttrEntry(name, list, CUSTOM).codify("x") for name in ("a", "a b", "a.b", "a.0", "", "a..b")], GetAttrEntry("real.imag", int, CUSTOM)(1)
[[a == b, a != b or hash(a) == hash(b)] for es in [[cls(0, list, CUSTOM) for cls in (PyTreeEntry, FlattenedEntry, GetItemEntry, GetAttrEntry, SequenceEntry, MappingEntry, NamedTupleEntry, StructSequenceEntry, DataclassEntry, type("Mine", (SequenceEntry,), {}))]] for a in es for b in es]
[(e + e, e + a, a + e, 2 * a, (e,) + a, a == tuple(a), a != tuple(a), pickle.loads(pickle.dumps(a))) for a in tree_accessors([1]) for e in a]
tree_accessors([1])[0] + (1,)
tree_accessors([1])[0][0] + 1
PyTreeAccessor([1])
[repr(hint).replace("freetree.compat.", "") for hint in (PyTree[int], PyTree[int, "Ints"], PyTree[int | str], PyTree[list[int]], PyTree[Point], PyTree[typing.TypeVar("T")], PyTree[PyTree[int]], PyTreeTypeVar("Ints", int))]
PyTree[int, 1]
PyTree()
PyTreeTypeVar(1, int)
type("Mine", (PyTree,), {})
type("Mine", (lib.typing.StructSequence,), {})
lib.typing.StructSequence([1])
isinstance(time.gmtime(), lib.typing.StructSequence), issubclass(os.stat_result, lib.typing.StructSequence), issubclass(Point, lib.typing.StructSequence)
list(lib.utils.safe_zip([1], iter("a"))), lib.utils.unzip2([]), lib.utils.unzip2(iter([(1, 2), (3, 4)]))
lib.utils.safe_zip([1], [1, 2])
[lib.utils.total_order_sorted(iter(xs), key=key, reverse=flag) for xs in ([2, 1.5], [1, "b", 2.0, "a"], [2j, "a", 1j]) for key in (None, repr, lambda x: x) for flag in (False, True)]
lib.registry.DictMetaData("ab", original_keys="ba").original_keys, lib.registry.DictMetaData("ab") == ["a", "b"]
lib.registry.DictMetaData("ab", original_keys="a")
[(m.leaves(m.dataclasses.dataclass(new(a=1))()), m.functools.reduce(max, [1, 2]), m.structure(m.register_node_class(Old)()).namespace, m.register_node.get(Old).namespace, m.leaves(Old(), namespace="")[0].item, sorted(m.__all__), m.__version__) for m in [lib.pytree.reexport(namespace=ns, module=f"{ns}.of{len(lib.__name__)}")]]
[(type(m) is lib.pytree.ReexportedModule, dir(m)) for m in [lib.pytree.reexport(namespace=ns, module=f"{ns}.in{len(lib.__name__)}")]]
[(m.structure(m.register_node_class(Old)()).namespace, m.__all__, dir(m), m.more, m.__doc__, hasattr(m, "map")) for m in [lib.pytree.ReexportedModule("m", namespace=ns, original=lib.pytree, doc="Mine", __all__=["structure", "register_node_class"], __dir__=["structure", "map"], extra_members={"more": 1})]]
lib.utils.total_order_sorted([2, 1], key=len)
lib.utils.total_order_sorted([2], key=len)
[(weakref.ref(leaves)() is leaves, weakref.ref(tree_iter([1]))()) for leaves in [tree_iter([1])]]
[(tree_structure([1, ()]).child(index), tree_structure([1, ()]).entry(index)) for index in (new(__int__=lambda _: -1)(), Decimal(1), True)]
tree_structure([1]).child(0.0)
tree_structure([1]).entry("0")
hash(tree_structure([1])) == hash(tree_structure([1], none_is_leaf=True))
lib.pytree.reexport(namespace=ns, module="os")
lib.pytree.reexport(namespace=ns, module="not a name")
lib.pytree.reexport(namespace=1, module="unused")
""".strip().splitlines()  # noqa: E501


@pytest.mark.parametrize("statement", STATEMENTS, ids=lambda statement: statement[:70])
def test_a_statement_ends_as_it_does_with_optree(statement):
    code, namespace = compile(statement, "<statement>", "eval"), next(names)
    ours, theirs = (outcome(functools.partial(eval, code, scope_of(library, namespace))) for library in LIBRARIES)
    assert theirs[:2] != ("raises", "NameError")
    assert ours == theirs
