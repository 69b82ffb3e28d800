"""Node classes of every kind, registered in the dialect, and random trees of them."""

import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple

from hypothesis import strategies as st

from freetree.compat.jax import tree_util

Point = namedtuple("Point", "x y")
Pair = namedtuple("Pair", "x y")


@dataclasses.dataclass
class Bag:
    items: list
    label: object = None


@dataclasses.dataclass
class Shelf:
    """Has keys of its own, which are not key objects."""

    items: list

    def tree_flatten_with_keys(self):
        return [(f"/slot{index}", item) for index, item in enumerate(self.items)], None

    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(list(children))


class Row(tuple):
    def tree_flatten(self):
        return tuple(self), "row"

    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(children)

    def __repr__(self):
        return f"Row({list(self)})"


class Swapped(namedtuple("Swapped", "x y")):
    """A namedtuple with a registration of its own."""


@dataclasses.dataclass
class Layer:
    weight: object
    name: str = dataclasses.field(metadata={"static": True})
    bias: object = None


@dataclasses.dataclass(frozen=True)
class Mode:
    name: str


class Table(dict):
    """Not registered, so a leaf."""


def register(library):
    """Takes either `tree_util`."""
    library.register_pytree_node(Bag, lambda bag: (bag.items, bag.label), lambda label, items: Bag(list(items), label))
    library.register_pytree_with_keys_class(Shelf)
    library.register_pytree_node_class(Row)
    library.register_pytree_with_keys(
        Swapped, lambda pair: ([(".y", pair.y), (".x", pair.x)], None), lambda _, items: Swapped(*items[::-1])
    )
    library.register_dataclass(Layer)
    library.register_static(Mode)


register(tree_util)

names = st.sampled_from(["a", "b", "w", "", "é"])
leaves = st.integers(0, 9) | st.sampled_from(["text", 1.5, deque([1]), frozenset(), Table(a=1)])


def _nodes(children):
    lists = st.lists(children, max_size=3)
    dicts = st.dictionaries(names, children, max_size=3) | st.dictionaries(st.integers(-2, 2), children, max_size=3)
    return st.one_of(
        lists,
        lists.map(tuple),
        dicts,
        dicts.map(OrderedDict),
        st.builds(defaultdict, st.sampled_from([None, list]), dicts),
        *(st.builds(cls, children, children) for cls in (Point, Pair, Swapped)),
        st.builds(Bag, lists, st.sampled_from([None, "z", (1, "q"), [2]])),
        lists.map(Shelf),
        lists.map(Row),
        st.builds(Layer, children, names, children),
    )


trees = st.recursive(leaves | st.none() | st.builds(Mode, names), _nodes, max_leaves=8)
proto_trees = st.recursive(
    st.just(0) | st.none(),
    lambda children: (
        st.lists(children, max_size=4)
        | st.lists(children, max_size=4).map(tuple)
        | st.dictionaries(names | st.text(max_size=3), children, max_size=4)
    ),
    max_leaves=12,
)
predicates = st.sampled_from(
    [None, None, lambda x: x is None, lambda x: isinstance(x, tuple), lambda x: isinstance(x, Bag | Layer) or None]
)


def _variants(node):
    """Things that differ from `node` as little as they can."""
    yield from (0, None, [node])
    match node:
        case OrderedDict():
            yield from (OrderedDict(reversed(node.items())), dict(node), OrderedDict([*node.items()][1:]))
        case defaultdict():
            yield from (defaultdict(set, node), dict(node), defaultdict(node.default_factory, [*node.items()][1:]))
        case dict():
            yield from (dict(reversed(node.items())), OrderedDict(node), dict([*node.items()][1:]))
            yield {key * 2: value for key, value in node.items()}
        case Point() | Pair() | Swapped():
            yield from (Point(*node), Pair(*node), tuple(node))
        case list() | tuple():
            yield from (type(node)([*node, 0]), list(node), tuple(node))
        case Bag():
            yield from (Bag([*node.items, 0], node.label), Bag(node.items, "other"), Bag(node.items[1:], "other"))
        case Shelf():
            yield Shelf([*node.items, 0])
        case Layer():
            yield dataclasses.replace(node, name="other")
        case Mode():
            yield Mode("other")


@st.composite
def near_pairs(draw):
    """A tree, and a copy in which a few nodes were changed a little, or none."""

    def vary(node):
        if tree_util.is_tree_node(type(node)):
            below = iter([False])
            children, treedef = tree_util.tree_flatten(node, lambda _: next(below, True))
            node = treedef.unflatten([vary(child) for child in children])
        return draw(st.sampled_from([*_variants(node)][::-1])) if draw(st.integers(0, 2)) == 2 else node

    tree = draw(_nodes(trees))
    return tree, vary(tree)


@st.composite
def damaged_protos(draw):
    data = bytearray(tree_util.tree_structure(draw(proto_trees)).serialize_using_proto())
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 2))] = draw(
            st.lists(st.integers(0, 6) | st.integers(0, 255), max_size=2)
        )
    return bytes(data)
