import gc
import importlib
import os
import threading
import warnings
import weakref
from collections import namedtuple

import pytest

import freetree as ft
from tests.support import race, run_script, same

pytestmark = pytest.mark.native


def new_class(name="Box", bases=()):
    def __init__(self, value):
        self.value = value

    return type(name, bases, {"__init__": __init__})


def flatten(box):
    return [box.value], type(box)


def unflatten(cls, children):
    return cls(*children)


def twice(box):
    return [box.value, box.value], type(box)


@pytest.fixture
def registry():
    return ft.Registry()


def test_a_registration_is_visible_to_the_next_call(registry):
    box = new_class()(1)
    assert ft.tree_leaves(box, registry=registry) == [box]
    registry.register(type(box), flatten, unflatten)
    assert ft.tree_leaves(box, registry=registry) == [1]
    assert ft.tree_leaves(box) == [box]
    registry.unregister(type(box))
    assert ft.tree_leaves(box, registry=registry) == [box]


def test_a_registration_is_visible_on_other_threads(registry):
    boxes, barrier = [new_class()(index) for index in range(200)], threading.Barrier(4)

    def work(thread):
        seen = []
        for index, box in enumerate(boxes):
            ft.tree_leaves(box, registry=registry)  # remember it as a leaf, if the race allows
            if index % 4 == thread:
                registry.register(type(box), flatten, unflatten)
            barrier.wait()
            seen += ft.tree_leaves(box, registry=registry)
        return seen

    assert race(4, work) == [list(range(200))] * 4


def test_exactly_one_racing_registration_wins(registry):
    classes = [new_class() for _ in range(300)]

    def work(thread):
        won = []
        for cls in classes:
            try:
                registry.register(cls, lambda box: ([thread], None), unflatten)
                won.append(cls)
            except ValueError:
                pass
        return won

    winners = [(cls, thread) for thread, won in enumerate(race(8, work)) for cls in won]
    assert len(winners) == len(dict(winners)) == len(classes)
    assert all(ft.tree_leaves(cls(0), registry=registry) == [thread] for cls, thread in winners)


def test_registering_the_same_twice_does_nothing(registry):
    cls = new_class()
    race(4, lambda _: registry.register(cls, flatten, unflatten))
    first = registry.snapshot()[cls]
    registry.register(cls, flatten, unflatten)
    assert registry.snapshot()[cls] is first


def test_a_different_registration_needs_replace(registry):
    cls = new_class()
    registry.register(cls, flatten, unflatten)
    for function, options in (twice, {}), (flatten, {"subclasses": True}), (flatten, {"serialized_name": "box"}):
        with pytest.raises(ValueError, match=r"Box is already registered differently .*replace=True"):
            registry.register(cls, function, unflatten, **options)
    assert ft.tree_leaves(cls(1), registry=registry) == [1]
    registry.register(cls, twice, unflatten, replace=True)
    assert ft.tree_leaves(cls(1), registry=registry) == [1, 1]


def test_replace_is_atomic(registry):
    box = new_class()(1)
    registry.register(type(box), flatten, unflatten)

    def work(thread):
        for index in range(2000):
            if thread < 2:
                registry.register(type(box), (flatten, twice)[index % 2], unflatten, replace=True)
            else:
                assert ft.tree_leaves(box, registry=registry) in ([1], [1, 1])
                assert registry.is_node(type(box))
                assert list(registry.snapshot()) == [type(box)]

    race(4, work)
    assert len(registry._registrations) == 1


def test_a_treedef_keeps_the_rules_it_was_made_with(registry):
    cls = new_class()
    registry.register(cls, flatten, unflatten)
    treedef = ft.tree_structure(cls(1), registry=registry)
    for change in lambda: registry.register(cls, twice, max, replace=True), lambda: registry.unregister(cls):
        change()
        gc.collect()
        assert treedef.unflatten([2]).value == 2
        assert treedef.flatten_up_to(cls(3)) == [3]


def test_registering_works_from_any_user_code(registry):
    registered = []

    def register(*_, **__):
        registry.register(cls := new_class(), flatten, unflatten)
        registered.append(ft.tree_leaves(cls(1), registry=registry))

    class Meddler:
        __del__ = __eq__ = register
        __call__ = staticmethod(lambda box: register() or ([], None))

        def __repr__(self):
            return register() or "meddler"

    cls = new_class()
    registry.register(cls, Meddler(), unflatten)
    repr(ft.tree_structure([cls(0)], registry=registry))  # in a flatten function
    registry.register(cls, Meddler(), unflatten, replace=True)  # in __eq__, and the old function's __del__
    repr(ft.tree_structure(ft.register_static(Meddler, registry=registry)(), registry=registry))  # __repr__, __del__
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = register
        ft.tree_map(warnings.warn, ["hello"], registry=registry)
    gc.callbacks.append(register)
    gc.collect()
    gc.callbacks.remove(register)
    assert len(registered) >= 8
    assert all(leaves == [1] for leaves in registered)
    del Meddler.__del__


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_registering_works_in_the_child_of_a_fork():
    script = """
        import os, threading, warnings
        import freetree as ft
        warnings.simplefilter("ignore")
        stop = threading.Event()
        def churn():
            cls = type("Node", (), {})
            while not stop.is_set():
                ft.register_static(cls)
                ft.tree_leaves([cls()])
                ft.unregister_pytree_node(cls)
        threads = [threading.Thread(target=churn) for _ in range(3)]
        for thread in threads:
            thread.start()
        try:
            for _ in range(30):
                if (pid := os.fork()) == 0:
                    os._exit(len(ft.tree_leaves(ft.register_static(type("Child", (), {}))())))
                assert os.waitpid(pid, 0)[1] == 0
        finally:
            stop.set()
        print("ok")
    """
    assert run_script(script) == "ok"


def test_a_child_sees_its_parents_types_and_never_changes_them(registry):
    child, cls = ft.Registry(ft.Registry(registry)), new_class()
    assert not child.is_node(cls)
    ft.tree_leaves(cls(1), registry=child)
    registry.register(cls, flatten, unflatten)
    assert ft.tree_leaves(cls(1), registry=child) == [1]
    with pytest.raises(ValueError, match="only in its parent"):
        child.unregister(cls)
    child.register(cls, twice, unflatten)
    assert [ft.tree_leaves(cls(1), registry=r) for r in (child, registry)] == [[1, 1], [1]]
    assert child.snapshot()[cls].flatten is twice
    child.unregister(cls)
    assert ft.tree_leaves(cls(1), registry=child) == [1]


def test_matching_goes_exact_then_base_then_namedtuple_then_resolver(registry):
    child, base = ft.Registry(registry), type("Base", (), {})
    middle = type("Middle", (base,), {})
    cls = type("Pair", (namedtuple("Pair", "a"), middle), {})
    plain = type("Plain", (), {})

    def rule(name):
        return lambda _: ([name], None), max

    def classification():
        return ft.tree_leaves(cls("namedtuple"), registry=child)[0]

    registry.add_resolver(lambda found: rule("resolver") if found in (cls, plain) else None)
    assert ft.tree_leaves(plain(), registry=child) == ["resolver"]
    assert classification() == "namedtuple"
    for where, target, name in (child, base, "base"), (registry, middle, "nearer base"):
        where.register(target, *rule(name), subclasses=True)
        assert classification() == name
    for where, name in (registry, "parent"), (child, "child"):
        where.register(cls, *rule(name))
        assert classification() == name


def test_a_subclass_is_a_leaf_unless_its_base_says_otherwise(registry):
    base = new_class()
    registry.register(base, flatten, unflatten)
    assert not registry.is_node(new_class("Sub", (base,)))


def test_a_subclass_is_rebuilt_as_the_subclass(registry):
    base = new_class()
    sub = new_class("Sub", (base,))
    registry.register(base, lambda box: ([box.value], None), lambda _, children: base(*children), subclasses=True)
    result = ft.tree_map(abs, [sub(-1), base(-2)], registry=registry)
    assert [(type(box), box.value) for box in result] == [(sub, 1), (base, 2)]
    assert ft.tree_structure(sub(1), registry=registry) != ft.tree_structure(base(1), registry=registry)


def test_a_shared_object_is_never_turned_into_a_subclass(registry):
    base = new_class()
    shared = base(0)
    registry.register(base, flatten, lambda *_: shared, subclasses=True)
    with pytest.raises(TypeError, match="cannot become its subclass Sub; make the function a classmethod"):
        ft.tree_map(same, new_class("Sub", (base,))(1), registry=registry)
    assert type(shared) is base


def test_a_node_class_uses_its_subclasses_own_methods(registry):
    class Base:
        __slots__ = ("value",)

        def tree_flatten(self):
            return [1], None

        def tree_flatten_with_keys(self):
            return [(ft.GetAttrKey("value"), 1)], None

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls()

    class Sub(Base):
        __slots__ = ("more",)

    for _ in range(2):
        assert ft.register_pytree_node_class(registry=registry, subclasses=True)(Base) is Base
    assert type(ft.tree_map(same, Sub(), registry=registry)) is Sub
    assert ft.tree_leaves_with_path(Sub(), registry=registry) == [((ft.GetAttrKey("value"),), 1)]


def test_a_resolvers_classification_is_cached_until_an_ancestor_changes(registry):
    child, asked, box = ft.Registry(registry), [], new_class()(1)
    child.add_resolver(asked.append)
    for _ in range(3):
        ft.tree_leaves([box, box], registry=child)
    assert asked == [type(box)]
    registry.add_resolver(lambda cls: (flatten, unflatten) if cls is type(box) else None)
    assert ft.tree_leaves(box, registry=child) == [1]


def test_a_cached_classification_dies_with_its_class(registry):
    registry.add_resolver(lambda cls: (flatten, lambda _, xs: cls(*xs)) if cls.__name__ == "Node" else None)
    for index in range(20):  # the allocator soon gives a new class an old one's address
        box = new_class("Node" if index % 2 else "Leaf")(1)
        assert ft.tree_leaves(box, registry=registry) == [1 if index % 2 else box]
        dead = weakref.ref(type(box))
        del box
        gc.collect()
        assert dead() is None


def test_a_classification_follows_a_change_of_bases(registry):
    node, other = new_class(), new_class()
    registry.register(node, flatten, unflatten, subclasses=True)
    box = new_class("Sub", (other,))(1)
    assert ft.tree_leaves(box, registry=registry) == [box]
    type(box).__bases__ = (node,)
    assert ft.tree_leaves(box, registry=registry) == [1]


def test_an_unregistered_class_is_not_kept_alive(registry):
    cls, child = new_class(), ft.Registry(registry)
    registry.register(cls, flatten, unflatten)
    ft.tree_map(same, {"a": cls(1)}, registry=child)
    registry.unregister(cls)
    dead = weakref.ref(cls)
    del cls
    gc.collect()
    assert dead() is None


def test_ten_thousand_types_are_all_found(registry):
    boxes = [new_class()(index) for index in range(10_000)]
    for box in boxes:
        registry.register(type(box), flatten, unflatten)
    assert ft.tree_leaves(boxes, registry=registry) == list(range(10_000))
    assert list(registry.snapshot()) == [type(box) for box in boxes]


def test_memory_stays_flat_over_a_million_registrations(monkeypatch):
    # AddressSanitizer would hold on to what is freed.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0")
    growth = run_script("""
        import psutil
        import freetree as ft
        registry, classes = ft.Registry(), [type("Node", (), {}) for _ in range(100)]
        def churn(rounds):
            for index in range(rounds):
                registry.register(classes[index % 100], max, min)
                registry.unregister(classes[index % 100])
            return psutil.Process().memory_info().rss / 2**20
        before = churn(20_000)
        print(churn(1_000_000) - before)
    """, timeout=280)  # fmt: skip
    assert float(growth) < 2  # MiB


def test_a_builtin_is_overridden_only_on_purpose(registry):
    with pytest.raises(ValueError, match="list is already a built-in node"):
        registry.register(list, lambda xs: (xs[::-1], None), max)
    registry.register(list, lambda xs: (xs[::-1], None), max, replace=True)
    assert ft.tree_leaves([1, 2], registry=registry) == [2, 1]
    registry.unregister(list)
    assert ft.tree_leaves([1, 2], registry=registry) == [1, 2]


def test_a_name_is_unique_while_its_registry_lives():
    first = ft.Registry(name="unique")
    ft.tree_flatten([1], registry=first)
    with pytest.raises(ValueError, match="a registry named 'unique' already exists"):
        ft.Registry(name="unique")
    del first
    assert ft.Registry(name="unique").name == "unique"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda r: r.register(3, max, max), TypeError, "expected a class, got 3"),
        (lambda r: r.register(range, 3, max), TypeError, "flatten for range must be a function, got 3"),
        (lambda r: r.register(range, max, max, flatten_with_keys=3), TypeError, "flatten_with_keys for range"),
        (lambda r: r.register(range, max, max, serialized_name=3), TypeError, "serialized_name must be a str"),
        (lambda r: r.is_node([]), TypeError, r"pass type\(x\)"),
        (lambda r: r.add_resolver(3), TypeError, "a resolver must be a function"),
        (lambda r: r.add_resolver(str) or ft.tree_leaves(1, registry=r), TypeError, "a resolver must return"),
        (lambda r: ft.register_pytree_node_class(range), TypeError, "needs a tree_flatten method"),
        (lambda r: ft.register_static(range, registry=3), TypeError, "registry must be a freetree.Registry"),
        (lambda r: ft.tree_leaves([], registry="jax"), TypeError, "registry must be a freetree.Registry"),
        (lambda r: ft.Registry("name"), TypeError, "parent must be a Registry"),
        (lambda r: ft.Registry(name=3), TypeError, "name must be a str"),
        (lambda r: ft.Registry(dict_order="random"), ValueError, "dict_order must be"),
        (lambda r: ft.Registry(max_depth=None), TypeError, "max_depth must be an integer, got None"),
        (lambda r: ft.Registry(max_nodes=1e6), TypeError, "max_nodes must be an integer, got 1000000.0"),
        (lambda r: ft.Registry(max_depth=0), ValueError, "max_depth must be at least 1"),
        (lambda r: ft.Registry(max_nodes=2**31), ValueError, "max_nodes from 1 to 2147483647"),
    ],
)
def test_a_bad_argument_is_named(registry, call, error, message):
    with pytest.raises(error, match=message):
        call(registry)


def test_the_walkers_classification_is_given_without_reading_the_node():
    registry = ft.Registry()
    assert [ft._native.opens(registry, x) for x in ([], None, 1, 1j)] == [True, True, False, False]
    registry.register(complex, lambda z: 1 / 0, lambda aux, children: 1 / 0)
    assert ft._native.opens(registry, 1j)


@pytest.mark.parametrize("name", ["", ".classes", ".testing", ".compat.jax", ".compat.jax.tree_util", ".compat.torch"])
def test_a_public_module_shows_only_what_it_exports(name):
    module = importlib.import_module(f"freetree{name}")
    shown = {key for key, value in vars(module).items() if key[0] != "_" and not isinstance(value, type(module))}
    assert shown <= set(module.__all__)
