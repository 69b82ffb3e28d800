"""A subclass that inherits a registration comes back whole, or is refused."""

import pytest

from freetree import Registry, register_pytree_node_class, tree_leaves, tree_leaves_with_path, tree_map


class Box:
    built = []  # noqa: RUF012

    def __init__(self, value):
        self.value = value
        Box.built.append(value)

    def tree_flatten(self):
        return iter([self.value]), None

    def tree_flatten_with_keys(self):
        return [("value", self.value)], None

    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(*children)


@pytest.fixture(params=["functions", "methods"])
def registry(request):
    registry = Registry()
    if request.param == "methods":
        register_pytree_node_class(Box, registry=registry, subclasses=True)
    else:
        keyed = Box.tree_flatten_with_keys
        registry.register(Box, Box.tree_flatten, lambda _, xs: Box(*xs), flatten_with_keys=keyed, subclasses=True)
    return registry


@pytest.mark.parametrize("walk", [tree_leaves, tree_leaves_with_path])
def test_an_attribute_that_the_bases_functions_do_not_restore_is_refused(registry, walk):
    box = type("Sub", (Box,), {})(-1)
    box._cached_size = [1]
    assert vars(tree_map(abs, box, registry=registry)) == {"value": 1}
    box.unit = "ms"
    with pytest.raises(ValueError, match=r"(?s)flatten Sub: its attribute 'unit' would be lost.*of its own.*at \[0\]"):
        walk([box], registry=registry)


def test_instances_with_the_same_attributes_are_tried_once(registry):
    cls = type("Sub", (Box,), {})
    boxes = [cls(index) for index in range(50)]
    Box.built.clear()
    assert tree_leaves(boxes, registry=registry) == [*range(50)]
    assert Box.built == [0]


def test_a_class_that_cannot_be_rebuilt_is_still_flattened():
    registry = Registry()
    registry.register(Box, Box.tree_flatten, lambda *_: [][0], subclasses=True)
    assert tree_leaves(type("Sub", (Box,), {})(1), registry=registry) == [1]


class Scaled(Box):
    def __init__(self, value, scale=1, *, unit=None):
        super().__init__(value)
        self.scale, self._unit = scale, unit


@pytest.mark.parametrize(("given", "name"), [({"scale": 5}, "scale"), ({"unit": "m"}, "_unit")])
def test_an_optional_argument_that_rebuilding_would_reset_is_refused(given, name):
    registry = Registry()
    register_pytree_node_class(Box, registry=registry, subclasses=True)
    plain = [Scaled(index) for index in range(3)]
    Box.built.clear()
    assert tree_leaves(plain, registry=registry) == [0, 1, 2]
    assert Box.built == [0]
    with pytest.raises(ValueError, match=f"flatten Scaled: its attribute '{name}' would be lost"):
        tree_map(abs, Scaled(-1, **given), registry=registry)


def test_an_optional_argument_that_the_subclass_flattens_comes_back():
    class Both(Scaled):
        def tree_flatten(self):
            return [self.value, self.scale], None

    registry = Registry()
    register_pytree_node_class(Box, registry=registry, subclasses=True)
    assert [box.scale for box in tree_map(abs, [Both(1), Both(1, -5)], registry=registry)] == [1, 5]
