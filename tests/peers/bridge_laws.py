"""What the bridge promises for either library. Each library's suite subclasses BridgeLaws.

A bridge lasts for the process, so these use registries and classes of their own, or another process.
"""

import copy
import dataclasses
import gc
import pickle
import re
import textwrap
import weakref
from collections import deque
from typing import NamedTuple

import pytest

import freetree
from freetree import FlattenedIndexKey, GetAttrKey, Registry, bridge, tree_leaves, tree_map
from freetree._core.foreign.libraries import listeners
from freetree.compat import jax as jax_dialect
from freetree.compat import optree as optree_dialect
from freetree.compat import torch as torch_dialect
from tests.support import ROOT, race, run_script, same


def new_box(*bases):
    """A dataclass that nothing has registered."""
    return dataclasses.make_dataclass("Box", ["a", "b"], bases=bases)


def register(registry, cls, **options):
    registry.register(cls, lambda box: ([box.a, box.b], None), lambda _, children: cls(*children), **options)
    return cls


def register_only_a(registry, cls, **options):
    registry.register(cls, lambda box: ([box.a], box.b), lambda b, children: cls(*children, b), **options)
    return cls


@dataclasses.dataclass
class Picklable:
    a: object


@dataclasses.dataclass
class Theirs:
    a: object
    b: object


class BridgeLaws:
    """A subclass gives `name`, and the library's `util` module, `register_there(cls, keys=None)` and `keys`."""

    @pytest.fixture
    def registry(self):
        registry = Registry()
        bridge(self.name, registry=registry)
        return registry

    @property
    def dialect(self):
        return jax_dialect if self.name == "jax" else torch_dialect

    @property
    def other_dialect(self):
        return torch_dialect if self.name == "jax" else jax_dialect

    def paths_there(self, tree):
        return [path for path, _ in self.util.tree_leaves_with_path(tree)]

    def run(self, script):
        return run_script(f"import warnings, freetree\nwarnings.simplefilter('error')\n{textwrap.dedent(script)}")

    # From the library.

    def test_a_class_registered_there_before_the_call_is_a_node(self):
        box, registry = self.register_there(new_box()), Registry()
        bridge(self.name, registry=registry)
        assert registry.is_node(box)
        assert tree_map(abs, box(-1, [-2]), registry=registry) == box(1, [2])

    def test_a_class_registered_there_after_it_was_a_leaf_is_a_node(self, registry):
        box = new_box()
        assert tree_leaves(box(1, 2), registry=registry) == [box(1, 2)]
        self.register_there(box)
        assert tree_leaves(box(1, 2), registry=registry) == [1, 2]

    def test_the_default_registry_and_its_children_need_no_call_and_other_registries_do(self):
        box, other = new_box(), Registry()
        registries = [None, Registry(freetree.default_registry, none_is_leaf=True), self.dialect.registry]
        tree = [0.5, box(1, 2), box(3, 4)]
        for registry in [*registries, other] * 2:
            assert tree_leaves(tree, registry=registry) == tree
        self.register_there(box)
        for registry in registries:
            assert tree_leaves(tree, registry=registry) == [0.5, 1, 2, 3, 4]
        for registry in other, self.other_dialect.registry, optree_dialect.registry_for():
            assert tree_leaves(tree, registry=registry) == tree
        bridge(self.name, registry=other)
        assert tree_leaves(tree, registry=other) == [0.5, 1, 2, 3, 4]

    def test_a_library_that_is_imported_after_a_class_was_a_leaf_is_seen(self):
        script = f"""
            import freetree.compat.{self.name} as dialect
            class Box: ...
            def counts():
                return [len(freetree.tree_leaves(Box(), registry=r)) for r in (None, dialect.registry)]
            before = counts()
            import {self.util.__name__} as util
            between = counts()
            util.register_pytree_node(Box, lambda _: ([1, 2], None), lambda *_: Box())
            print(before, between, counts())
        """
        assert self.run(script) == "[1, 1] [1, 1] [2, 2]"

    def test_freetrees_own_rules_come_before_the_librarys_but_after_it_in_its_dialect(self):
        box, by_resolver = self.register_there(new_box()), Registry(freetree.default_registry)
        by_resolver.add_resolver(lambda cls: (lambda x: ([x.b], None), same) if cls is box else None)
        assert tree_leaves(box(1, 2), registry=by_resolver) == [2]
        register_only_a(freetree.default_registry, box)
        assert (tree_leaves(box(1, 2)), tree_leaves(box(1, 2), registry=self.dialect.registry)) == ([1], [1, 2])
        freetree.unregister_pytree_node(box)
        assert tree_leaves(box(1, 2)) == [1, 2]

    def test_a_treedef_of_their_class_pickles_with_no_call(self):
        treedef = freetree.tree_structure(self.register_there(Theirs)(1, [2]))
        assert pickle.loads(pickle.dumps(treedef)) == treedef
        assert treedef.num_leaves == 2

    def test_their_keys_become_ours(self, registry):
        for theirs, ours in [*self.keys, ("own key", "own key")]:
            box = self.register_there(new_box(), keys=(theirs, theirs))
            pairs, treedef = freetree.tree_flatten_with_path(box(1, 2), registry=registry)
            assert pairs == [((ours,), 1), ((ours,), 2)]
            assert treedef == freetree.tree_structure(box(1, 2), registry=registry)

    def test_a_class_without_keys_has_flat_indices(self, registry):
        pairs = freetree.tree_leaves_with_path(self.register_there(new_box())(1, 2), registry=registry)
        assert pairs == [((FlattenedIndexKey(0),), 1), ((FlattenedIndexKey(1),), 2)]

    def test_built_in_nodes_keep_each_sides_rules(self):
        registry = Registry(none_is_leaf=True)
        before = self.util.tree_structure([None, deque([1])])
        registry.register(deque, lambda _: ((), None), lambda *_: deque(), replace=True)
        bridge(self.name, registry=registry)
        assert tree_leaves([None, deque([1])], registry=registry) == [None]
        assert self.util.tree_structure([None, deque([1])]) == before

    @pytest.mark.filterwarnings("ignore:PyTree type .* is a subclass of")  # from optree, if torch finds it
    def test_a_namedtuple_registered_there_stays_a_namedtuple(self, registry):
        pair = self.register_there(NamedTuple("Pair", [("a", int), ("b", int)]))
        assert freetree.tree_structure(pair(1, 2), registry=registry).paths() == [
            (GetAttrKey("a"),),
            (GetAttrKey("b"),),
        ]

    def test_a_leafs_class_is_not_kept_alive(self, registry):
        box = new_box()
        tree_leaves(box(1, 2), registry=registry)
        reference = weakref.ref(box)
        del box
        gc.collect()
        assert reference() is None

    def test_a_callable_node_of_theirs_is_a_data_field_of_a_class_defined_before_the_call(self):
        layer = self.register_there(new_box(type("Layer", (), {"__call__": same})))
        state = freetree.auto_pytree(dataclasses.make_dataclass("State", [("model", layer)]))
        assert state.__pytree_meta__["data_fields"] == ("model",)
        freetree.unregister_pytree_node(state)

    # To the library.

    def test_our_classes_are_nodes_there_before_and_after_the_call(self):
        registry = Registry()
        early = register(registry, new_box())
        bridge(self.name, registry=registry)
        late = freetree.register_dataclass(new_box(), registry=registry)
        assert self.util.tree_map(abs, early(-1, late(-2, [-3]))) == early(1, late(2, [3]))

    def test_our_keys_become_theirs(self, registry):
        for theirs, ours in [*self.keys, ("own key", "own key")]:
            box = register(registry, new_box(), flatten_with_keys=lambda x, k=ours: ([(k, x.a), (k, x.b)], None))
            assert self.paths_there(box(1, 2)) == [(theirs,), (theirs,)]

    def test_aux_data_compares_there_and_need_not_hash(self, registry):
        box = register_only_a(registry, new_box())
        first, equal, other = (self.util.tree_structure(box(0, aux)) for aux in (["x"], ["x"], ["y"]))
        assert first == equal != other
        assert hash(first) == hash(equal)
        assert "aux=['x']" in repr(first)

    def test_a_dataclass_is_rebuilt_there_without_its_constructor(self, registry):
        @dataclasses.dataclass
        class Doubled:
            value: int

            def __post_init__(self):
                self.value *= 2

        freetree.register_dataclass(Doubled, registry=registry)
        assert self.util.tree_map(same, Doubled(1)).value == 2

    def test_their_treedefs_of_our_classes_pickle_and_copy(self):
        registry = Registry(name=f"pickles for {self.name}")
        freetree.register_dataclass(Picklable, registry=registry)
        bridge(self.name, registry=registry)
        treedef = self.util.tree_structure(Picklable(()))
        assert pickle.loads(pickle.dumps(treedef)) == copy.deepcopy(treedef) == treedef

    def test_replace_is_followed_and_old_treedefs_keep_their_rule(self, registry):
        box = register(registry, new_box())
        old = self.util.tree_structure(box(1, 2))
        register_only_a(registry, box, replace=True)
        assert self.util.tree_leaves(box(1, 2)) == [1]
        assert old.unflatten([3, 4]) == box(3, 4)

    def test_an_unregistered_class_does_not_come_back_from_the_library(self, registry):
        box = register(registry, new_box())
        registry.unregister(box)
        assert tree_leaves(box(1, 2), registry=registry) == [box(1, 2)]
        with pytest.raises(ValueError, match=f"Box was unregistered from freetree, but {self.name} cannot forget"):
            self.util.tree_leaves(box(1, 2))
        register_only_a(registry, box)
        assert self.util.tree_leaves(box(1, 2)) == [1]

    def test_a_parents_classes_are_sent_and_a_childs_are_not(self):
        parent = Registry()
        registry = Registry(parent)
        child = Registry(registry)
        early = register(parent, new_box())
        bridge(self.name, registry=registry)
        late, private, theirs = register(parent, new_box()), register(child, new_box()), self.register_there(new_box())
        assert self.util.tree_leaves(early(1, late(2, private(3, 4)))) == [1, 2, private(3, 4)]
        assert (parent.is_node(theirs), child.is_node(theirs)) == (False, True)

    def test_unregistering_an_override_uncovers_the_parents_rule(self):
        parent = Registry()
        registry = Registry(parent)
        box = register_only_a(registry, register(parent, new_box()))
        bridge(self.name, registry=registry)
        assert self.util.tree_leaves(box(1, 2)) == [1]
        registry.unregister(box)
        assert self.util.tree_leaves(box(1, 2)) == [1, 2]

    def test_subclasses_are_sent_as_freetree_comes_to_know_them(self, registry):
        base = new_box()
        early = new_box(new_box(base))
        register(registry, base, subclasses=True)
        met, unmet = new_box(base), new_box(base)
        tree_leaves(met(1, 2), registry=registry)
        before = self.util.tree_structure(met(1, 2))
        gc.collect()
        assert self.util.tree_structure(met(1, 2)) == before
        assert self.util.tree_map(abs, early(-1, met(-2, -3))) == early(1, met(2, 3))
        bridge(self.name, registry=registry)
        assert self.util.tree_leaves(unmet(1, 2)) == [1, 2]

    def test_a_hole_has_no_leaves_there(self, registry):
        assert self.util.tree_map(abs, [freetree.HOLE, -1]) == [freetree.HOLE, 1]

    def test_a_node_that_holds_itself_is_an_error_there(self, registry):
        loop = register(registry, new_box())(1, 2)
        loop.a = loop
        with pytest.raises(freetree.CycleError):
            self.util.tree_leaves(loop)

    # Both sides.

    def test_a_class_registered_on_both_sides_keeps_each_sides_rule(self, registry):
        box = register_only_a(registry, self.register_there(new_box()))
        assert (tree_leaves(box(1, 2), registry=registry), self.util.tree_leaves(box(1, 2))) == ([1], [1, 2])
        registry.unregister(box)
        assert tree_leaves(box(1, 2), registry=registry) == [1, 2]

    def test_the_library_refuses_a_class_that_it_has_from_us(self, registry):
        with pytest.raises(ValueError, match=r"Duplicate custom|already registered"):
            self.register_there(register(registry, new_box()))

    def test_two_bridged_registries_meet_in_the_library(self, registry):
        other = Registry()
        bridge(self.name, registry=other)
        box = register(registry, new_box())
        assert tree_leaves(box(1, 2), registry=other) == [1, 2]
        register_only_a(other, box)
        assert self.util.tree_leaves(box(1, 2)) == [1, 2]
        registry.unregister(box)
        assert self.util.tree_leaves(box(1, 2)) == tree_leaves(box(1, 2), registry=registry) == [1]

    def test_a_class_that_we_sent_is_a_leaf_in_an_unbridged_registry(self, registry):
        box = register(registry, new_box())
        assert tree_leaves(box(1, 2), registry=Registry()) == [box(1, 2)]

    def test_bridging_again_adds_nothing(self, registry):
        box = register(registry, new_box())
        bridge(self.name, registry=registry)
        assert (len(registry._resolvers), sum(send.registry is registry for send in listeners)) == (1, 1)
        assert self.util.tree_leaves(box(1, 2)) == [1, 2]

    def test_racing_bridges_and_registrations_lose_nothing(self):
        for _ in range(30):
            registry = Registry()
            early, boxes = register(registry, new_box()), [new_box() for _ in range(6)]

            def act(index, registry=registry, early=early, boxes=boxes):
                if index % 2:
                    freetree.register_dataclass(boxes[index], registry=registry)
                    return [1, 2]
                bridge(self.name, registry=registry)
                return self.util.tree_leaves(early(1, 2))

            assert race(6, act) == [[1, 2]] * 6
            assert [self.util.tree_leaves(box(1, 2)) for box in boxes[1::2]] == [[1, 2]] * 3

    def test_racing_first_calls_import_the_library(self):
        script = f"""
            import dataclasses, threading
            Box = freetree.register_dataclass(dataclasses.make_dataclass("Box", ["a"]))
            threads = [threading.Thread(target=freetree.bridge, args=[{self.name!r}]) for _ in range(4)]
            threading.excepthook = print
            [thread.start() for thread in threads]
            while any(thread.is_alive() for thread in threads):
                freetree.tree_leaves(type("Fresh", (), {{}})())  # asks about the half-imported library
                threads[0].join(0.005)
            import {self.util.__name__} as util
            print(util.tree_leaves(Box(1)))
        """
        assert self.run(script) == "[1]"

    def test_the_examples_in_the_docs_run(self, tmp_path):
        sections = re.split(r"(?m)^## ", (ROOT / "docs/bridge.md").read_text("utf-8"))
        with_examples = {section.split()[0].lower(): section for section in sections if ">>>" in section}
        assert sorted(with_examples) == ["jax", "torch"]
        (tmp_path / "page.md").write_text(with_examples[self.name], "utf-8")
        script = f"""
            import pathlib, sys
            sys.path.insert(0, {str(ROOT)!r})
            from tests.support import run_page
            print(run_page(pathlib.Path({str(tmp_path / "page.md")!r})).failed)
        """
        assert self.run(script) == "0"
