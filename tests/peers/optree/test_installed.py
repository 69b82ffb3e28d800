"""The dialect sees what a program has registered with optree itself."""

import dataclasses
import pickle

import optree
import optree.dataclasses

import freetree
from freetree.compat import optree as ours
from tests.support import run_script


@optree.dataclasses.dataclass(namespace="installed")
class Layer:
    weight: float
    name: str = optree.dataclasses.field(default="dense", pytree_node=False)


def test_a_class_of_optrees_is_a_node_in_its_namespace_and_nowhere_else():
    tree = {"layer": Layer(1.5)}
    spec, theirs = (library.tree_structure(tree, namespace="installed") for library in (ours, optree))
    assert repr(spec) == repr(theirs)
    assert [accessor.codify() for accessor in spec.accessors()] == ["*['layer'].weight"]
    assert pickle.loads(pickle.dumps(spec)).unflatten([3.0]) == {"layer": Layer(3.0)}
    assert ours.tree_leaves(tree) == freetree.tree_leaves(tree) == [Layer(1.5)]


def test_registering_and_unregistering_there_are_followed():
    box = dataclasses.make_dataclass("Box", ["a"])(1)
    assert ours.tree_leaves(box, namespace="installed") == [box]
    optree.register_pytree_node(type(box), lambda x: ([x.a], None), max, namespace="installed")
    assert ours.tree_leaves(box, namespace="installed") == [1]
    optree.unregister_pytree_node(type(box), namespace="installed")
    assert ours.tree_leaves(box, namespace="installed") == [box]


def test_optree_may_be_imported_after_a_class_was_a_leaf():
    assert run_script("""
        from freetree.compat.optree import tree_leaves
        before = tree_leaves(range(2), namespace="late")
        import optree
        optree.register_pytree_node(range, lambda r: (r, None), max, namespace="late")
        print(before, tree_leaves(range(2), namespace="late"))
    """) == "[range(0, 2)] [0, 1]"  # fmt: skip
