import dataclasses
import functools
import itertools
import re
import threading

import numpy as np
import pytest
from hypothesis import given

from freetree import GetAttrKey, Registry, register_dataclass, register_static
from freetree.testing import check_node, pytrees

A, B = GetAttrKey("a"), GetAttrKey("b")
ARRAYS, COUNTER = (np.arange(3),), itertools.count()


class Box:
    def __init__(self, a, b, label="plain"):
        self.a, self.b, self.label = a, b, label


def flatten(box):
    return [box.a, box.b], box.label


def unflatten(label, children):
    return Box(*children, label)


def registry_with(flatten=flatten, unflatten=unflatten, keyed=None, cls=Box):
    registry = Registry()
    registry.register(cls, flatten, unflatten, flatten_with_keys=keyed)
    return registry


def failure(example, registry):
    with pytest.raises(AssertionError) as caught:
        check_node(example, registry)
    return str(caught.value)


@pytest.mark.parametrize("a", [1, np.arange(3), float("nan"), {"x": [None, 2]}, Box(1, 2), object()])
@pytest.mark.parametrize("label", ["x", ["unhashable"], object(), threading.Lock()])
def test_a_sound_registration_passes(a, label):
    check_node(Box(a, a, label), registry_with(keyed=lambda box: ([(A, box.a), (B, box.b)], box.label)))


@given(pytrees())
def test_built_in_nodes_obey_the_laws(tree):
    check_node([tree])


def test_dataclasses_static_classes_caches_and_locks_pass():
    @dataclasses.dataclass
    class Layer:
        weight: object
        mode: object

        @functools.cached_property
        def size(self):
            return len(self.weight)

    class Guarded(Box):
        def __init__(self, *args):
            super().__init__(*args)
            self.lock = threading.Lock()

    registry = registry_with(unflatten=lambda label, children: Guarded(*children, label), cls=Guarded)
    register_dataclass(Layer, registry=registry)
    mode = register_static(type("Mode", (str,), {}), registry=registry)
    layer = Layer(np.array([np.nan, 1.0]), mode("fast"))
    assert layer.size == 2
    check_node(Guarded(layer, 1), registry)


def remembering(seen):
    return lambda box: seen.append(box) or flatten(box)


def forgetful(label, children):
    box = unflatten(label, children)
    del box.label
    return box


FAULTS = {
    "no aux": ("flatten", "must return a tuple", {"flatten": lambda box: [box.a, box.b]}),
    "array in aux": ("comparable aux data", "truth value", {"flatten": lambda box: ([], ARRAYS)}),
    "fresh aux": ("stable aux data", "flattening twice gave", {"flatten": lambda box: ([box.a], object())}),
    "NaN in aux": ("stable aux data", "aux=nan", {"flatten": lambda box: ([box.a], float("nan"))}),
    "fresh leaves": ("stable aux data", "different leaves", {"flatten": lambda box: ([next(COUNTER)], 0)}),
    "arguments swapped": ("round trip", "raised TypeError", {"unflatten": lambda xs, aux: Box(*xs, aux)}),
    "another class": ("round trip", "rebuilt as list", {"unflatten": lambda _, xs: list(xs)}),
    "children swapped": ("round trip", "1 != 2", {"unflatten": lambda aux, xs: Box(*reversed(xs), aux)}),
    "aux dropped": ("round trip", "'label' != 'plain'", {"unflatten": lambda _, xs: Box(*xs)}),
    "attribute reset": (
        "round trip",
        "'label' was 'label', and came back as 'plain'",
        {"flatten": lambda box: ([box.a, box.b], "plain")},
    ),
    "attribute lost": (
        "round trip",
        "lost its attribute 'label'",
        {"flatten": lambda box: ([box.a, box.b], None), "unflatten": forgetful},
    ),
    "rebuilt in place": (
        "round trip",
        "returned the original",
        {"flatten": lambda box: ([box.a], box), "unflatten": lambda box, _: box},
    ),
    "validates": ("placeholder leaves", "raised TypeError", {"unflatten": lambda aux, xs: Box(*map(int, xs), aux)}),
    "converts": (
        "placeholder leaves",
        "came back as",
        {"unflatten": lambda aux, xs: Box(*(x if isinstance(x, int) else 0 for x in xs), aux)},
    ),
    "leaf in aux": (
        "no leaf kept alive",
        "[<flat index 1>] outlived",
        {"flatten": lambda box: ([box.a, box.b], (box.label, box.b)), "unflatten": lambda aux, xs: Box(*xs, aux[0])},
    ),
    "cache": ("no leaf kept alive", "outlived its tree", {"flatten": remembering([])}),
    "aux from leaves": (
        "aux data independent of leaves",
        "with other leaves",
        {
            "flatten": lambda box: ([box.a, box.b], (box.label, type(box.a))),
            "unflatten": lambda aux, xs: Box(*xs, aux[0]),
        },
    ),
    "keyed aux": ("keyed flatten", "but flatten_with_keys gives", {"keyed": lambda x: ([(A, x.a), (B, x.b)], None)}),
    "keyed order": ("keyed flatten", "<placeholder 1> at .b", {"keyed": lambda x: ([(B, x.b), (A, x.a)], x.label)}),
    "keyed twice": ("keyed flatten", "have the path .a", {"keyed": lambda x: ([(A, x.a), (A, x.b)], x.label)}),
    "keyed bare": ("keyed flatten", "(key, child)", {"keyed": flatten}),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("nested", [False, True])
def test_a_fault_is_named_by_its_class_and_law(fault, nested):
    law, detail, functions = FAULTS[fault]
    box = Box(1, 2, "label")
    message = failure({"inside": [box]} if nested else box, registry_with(**functions))
    assert message.startswith(f'Box breaks the law "{law}": ')
    assert detail in message
    assert vars(box) == {"a": 1, "b": 2, "label": "label"}


def test_the_message_says_how_to_mend_it():
    assert failure(Box(1, 2), registry_with(**FAULTS["cache"][2])) == (
        'Box breaks the law "no leaf kept alive": the leaf at [<flat index 0>] outlived its tree. Keep the object and '
        "its children out of aux and out of caches."
    )


def test_state_in_slots_or_known_only_to_eq_is_compared():
    class Slotted:
        __slots__ = ("hidden", "unset")

    example = Slotted()
    example.hidden = 1
    assert "lost its attribute 'hidden'" in failure(
        example, registry_with(lambda _: ([], 0), lambda *_: Slotted(), cls=Slotted)
    )
    registry = registry_with(lambda _: ([], None), lambda *_: set(), cls=set)
    assert "the rebuilt set() is not equal to {1}" in failure({1}, registry)


def test_a_leaf_or_a_class_is_not_an_example():
    assert "Box is a leaf in <Registry 'default'>; register it" in failure(Box(1, 2), None)
    with pytest.raises(TypeError, match="an instance, not the class Box"):
        check_node(Box)


@pytest.mark.parametrize(("law", "function"), [("flatten", "flatten"), ("round trip", "unflatten")])
def test_a_librarys_own_error_is_the_cause_of_a_broken_law(law, function):
    class Invalid(ValueError):
        pass

    def refuse(*_):
        raise Invalid

    with pytest.raises(AssertionError, match=f'Box breaks the law "{law}"') as caught:
        check_node([Box(1, 2)], registry_with(**{function: refuse}))
    assert type(caught.value.__cause__) is Invalid


@pytest.mark.parametrize("nested", [False, True])
def test_a_buffer_that_flatten_shares_breaks_the_law_of_many_threads(nested):
    def through_buffer(box):
        buffer[:] = box.a, box.b
        children = buffer.copy()
        buffer[:] = 1, 2
        return children, box.label

    buffer, box = [], Box(1, 2)
    with pytest.raises(AssertionError) as caught:
        check_node({"inside": [box]} if nested else box, registry_with(through_buffer), seed=1)
    first, heading, *hand_overs, last = str(caught.value).splitlines()
    assert first.startswith('Box breaks the law "many threads": beside other threads, thread-')
    assert (heading, last) == ("The last hand-overs between threads:", "To play them again, pass seed=1.")
    assert any(
        re.fullmatch(r"  thread-\d paused at .*test_laws.py:\d+, in through_buffer: .*buffer.*", line)
        for line in hand_overs
    )


def test_aux_data_and_keys_that_cross_between_threads_are_caught():
    def through_scratch(label, children):
        scratch[0] = label
        return unflatten(scratch[0], children)

    def keyed(box):
        scratch[0] = box.label
        return [(GetAttrKey(scratch[0]), box.a), (B, box.b)], box.label

    scratch, example = [None], Box(Box(1, 2, "inner"), 3, "outer")
    for functions, seen in ({"unflatten": through_scratch}, "TreeDef"), ({"keyed": keyed}, "the paths"):
        with pytest.raises(AssertionError, match=f'"many threads": beside other threads, thread-. got {seen}'):
            check_node(example, registry_with(**functions), seed=1)
