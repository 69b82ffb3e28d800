"""Random trees and options, and the means to compare what the two libraries make of them."""

import os
import time
import warnings
from collections import OrderedDict, UserDict, defaultdict, deque, namedtuple
from contextlib import ExitStack
from dataclasses import dataclass, field
from random import Random

import attrs
import optree

from freetree.compat import optree as dialect

LIBRARIES = dialect, optree
Point = namedtuple("Point", ["x", "y"])
Span = namedtuple("Span", ["start", "stop"])  # overridden in the namespace "b"


class Box:
    """Registered in "a" and in "b", with a pair for a result."""

    def __init__(self, children, label):
        self.children, self.label = list(children), label

    def __repr__(self):
        return f"{type(self).__name__}({self.children!r}, {self.label!r})"


class Shelf(Box):
    """Registered in the global namespace, with path entries."""

    def __getitem__(self, key):
        return self.children[int(key[1:])]


class Table(UserDict):
    """Registered in "a" by its methods."""

    def __tree_flatten__(self):
        return self.values(), list(self), iter(self)

    @classmethod
    def __tree_unflatten__(cls, keys, values):
        return cls(zip(keys, values, strict=True))


@dataclass
class Layer:
    """Registered in "a" with no entries, so that its accessors go by the order of its fields."""

    weight: object
    bias: object


@dataclass
class Norm:
    """Registered in "a" by its fields."""

    scale: object
    name: object = field(metadata={"pytree_node": False})
    shift: object


@attrs.define
class Cell:
    """Registered in the global namespace by its fields, one of which the constructor knows by another name."""

    _state: object
    name: object = attrs.field(metadata={"pytree_node": False})


def global_namespace(library):
    return vars(library.registry)["__GLOBAL_NAMESPACE"]


for library in LIBRARIES:
    register = library.register_pytree_node
    for name in "ab":
        register(Box, lambda box: (box.children, box.label), lambda label, xs: Box(xs, label), namespace=name)
    register(
        Shelf,
        lambda shelf: [iter(shelf.children), shelf.label, [f"#{n}" for n in range(len(shelf.children))]],
        lambda label, xs: Shelf(xs, label),
        path_entry_type=library.GetItemEntry,
        namespace=global_namespace(library),
    )
    register(Layer, lambda x: ((x.weight, x.bias), None, None), lambda _, xs: Layer(*xs), namespace="a")
    library.register_pytree_node_class(Table, namespace="a")
    # A class can be registered by its fields only once, by a mark on it that both libraries look for.
    for cls, mark in (Norm, "__optree_dataclass_fields__"), (Cell, "__optree_attrs_fields__"):
        if hasattr(cls, mark):
            delattr(cls, mark)
    library.dataclasses.register_node(Norm, namespace="a")
    library.integrations.attrs.register_node(Cell, namespace=global_namespace(library))
    with warnings.catch_warnings(action="ignore"):
        register(Span, lambda span: ([span.start], span.stop), lambda stop, xs: Span(*xs, stop), namespace="b")

KEY_SETS = ["abcd", [3, 1, 2, 0], [2, "a", None, 1.5, (1,), "b", 0], [1j, 2j, "a"], [frozenset("a"), frozenset("b")]]
MAPPINGS = [dict, dict, OrderedDict, lambda items: defaultdict(list, items), lambda items: defaultdict(None, items)]
IS_LEAF = [None, None, None, lambda x: type(x) is tuple, lambda x: isinstance(x, dict | Box), lambda x: x is None]


def tree_of(random, depth=3):
    if depth == 0 or random.random() < 0.2:
        return None if random.random() < 0.15 else random.randrange(100)
    children = [tree_of(random, depth - 1) for _ in range(random.choice([0, 1, 2, 2, 3]))]
    two = [*children, 1, 2][:2]
    keys = random.choice(KEY_SETS)
    items = list(zip(random.sample(keys, len(keys)), children, strict=False))
    return random.choice(
        [
            *[children, tuple(children), random.choice(MAPPINGS)(items)] * 3,
            deque(children, random.choice([None, 5])),
            Point(*two),
            Span(two[0], 7),
            os.terminal_size(two),
            Box(children, random.choice("xy")),
            Shelf(children, random.choice([None, ["z"]])),
            Table(items),
            Layer(*two),
            Norm(two[0], random.choice(["x", ["y"]]), two[1]),
            Cell(two[0], random.choice("xy")),
            random.choice([time.gmtime(0), os.stat_result(range(10)), None, {1}]),
        ]
    )


def relative_of(random, tree, damage):
    """A tree of which `tree` is a prefix, unless `damage`, the chance that a node is replaced, strikes."""
    if type(tree) is int or random.random() < damage:
        return tree_of(random, random.choice([0, 0, 1, 2]))

    def each(children):
        return [relative_of(random, child, damage) for child in children]

    if isinstance(tree, dict):
        items = list(zip(tree, each(tree.values()), strict=True))
        return random.choice(MAPPINGS)(random.sample(items, len(items)))
    if isinstance(tree, Box):
        return type(tree)(each(tree.children), tree.label)
    if type(tree) is deque:
        return deque(each(tree), random.choice([None, 4]))
    if type(tree) is Norm:
        return Norm(*each([tree.scale]), tree.name, *each([tree.shift]))
    if type(tree) is Point:
        return Point(*each(tree))
    return type(tree)(each(tree)) if type(tree) in (list, tuple) else tree


class Case:
    """Trees and options, the same for both libraries."""

    def __init__(self, seed):
        random = Random(seed)
        self.tree, self.small = tree_of(random), tree_of(random, 1)
        self.other, self.third = (relative_of(random, self.tree, random.choice([0, 0, 0.2])) for _ in range(2))
        self.is_leaf = random.choice(IS_LEAF)
        self.modes = {"none_is_leaf": random.random() < 0.4, "namespace": random.choice(["", "a", "a", "b", "unused"])}
        self.options = {"is_leaf": self.is_leaf, **self.modes}
        # What a second treespec is made with, which is mostly the same.
        change = random.choice([{}] * 4 + [{"none_is_leaf": True}, {"namespace": ""}, {"namespace": "a"}])
        self.other_options = self.options | change
        self.orders = random.choice([[]] * 5 + [[("a", True)], [(None, True)], [(None, True), ("a", False)]])
        self.index, self.flag = random.randrange(-4, 4), random.random() < 0.5

    def __repr__(self):
        return f"Case({vars(self)})"

    def run(self, library, call):
        with ExitStack() as stack:
            for name, mode in self.orders:
                stack.enter_context(library.dict_insertion_ordered(mode, namespace=name or global_namespace(library)))
            return outcome(lambda: call(library, self))


def plain(value):
    """A value in a form that shows every class and every order, and that belongs to neither library."""
    cls = type(value)
    if cls.__name__ == "PyTreeSpec":
        facts = value.paths(), value.namespace, value.none_is_leaf, value.num_nodes
        return repr(value), plain(facts), plain(value.unflatten(range(value.num_leaves)))
    if isinstance(value, tuple(library.PyTreeEntry for library in LIBRARIES)):
        return cls.__name__, repr(value), value.entry, value.type, value.kind.name, value.codify("x")
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, dict | Table):
        return cls.__name__, getattr(value, "default_factory", None), plain(list(value.items()))
    if isinstance(value, list | tuple | deque):
        return cls.__name__, getattr(value, "maxlen", None), [plain(item) for item in value]
    if isinstance(value, Cell):
        return "Cell", plain(value._state), value.name
    return (cls.__name__, plain(vars(value))) if isinstance(value, Box | Layer | Norm) else repr(value)


def outcome(call):
    """What a call returns or which built-in class of error it raises, and the classes of its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = "returns", call()
        except Exception as error:
            result = "raises", next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
    return result[0], plain(result[1]), [warning.category for warning in caught]
