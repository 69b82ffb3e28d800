"""Node types of every kind that torch knows, and random trees of them."""

import dataclasses
import enum
import time
from collections import OrderedDict, defaultdict, deque, namedtuple

from hypothesis import strategies as st

import freetree.compat.torch as pytree

Point = namedtuple("Point", "x y")
Size = namedtuple("Size", "x y")  # has no serialised name


class Color(enum.Enum):
    RED = 1
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 1


@dataclasses.dataclass
class Box:
    """Has keys and a name. Its keyed function returns a wrong context, as torch lets it."""

    items: list
    tag: object = None


@dataclasses.dataclass
class Bag:
    """Has neither keys nor a name, and its flatten function returns a list."""

    items: list


@dataclasses.dataclass
class Sealed:
    """Its context needs dump functions."""

    item: object
    seal: bytes


@dataclasses.dataclass
class Layer:
    weight: object
    bias: object = None
    scale: object = 1


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class Named:
    value: object


@dataclasses.dataclass(frozen=True)
class Mode:
    name: str


class Stack(list):
    """Is not registered."""


def register(library):
    library._register_namedtuple(Point, serialized_type_name="nodes.Point")
    library.register_pytree_node(
        Box,
        lambda box: (box.items, box.tag),
        Box,
        serialized_type_name="nodes.Box",
        flatten_with_keys_fn=lambda box: ([(library.SequenceKey(i), x) for i, x in enumerate(box.items)], "wrong"),
    )
    library.register_pytree_node(Bag, lambda bag: [bag.items, None], lambda items, _: Bag(items))
    library.register_pytree_node(
        Sealed,
        lambda sealed: ([sealed.item], sealed.seal),
        lambda items, seal: Sealed(*items, seal),
        serialized_type_name="nodes.Sealed",
        to_dumpable_context=lambda seal: {"hex": seal.hex()},
        from_dumpable_context=lambda dumped: bytes.fromhex(dumped["hex"]),
        flatten_with_keys_fn=lambda sealed: ([(library.GetAttrKey("item"), sealed.item)], sealed.seal),
    )
    library.register_dataclass(Layer, serialized_type_name="nodes.Layer")
    library.register_dataclass(Named, serialized_type_name="nodes.Named")
    library.register_constant(Mode)


register(pytree)

PLAIN_KEYS = st.sampled_from(["a", "b", 'é"', "", 0, 1, 2.5, None])
LEAVES = st.integers(-3, 3) | st.sampled_from([None, None, "text", 1.5, Stack([1]), {1}, time.gmtime(0)])


def trees(*, dumpable=False, keys=PLAIN_KEYS, leaves=LEAVES):
    """With `dumpable`, only what has a serialised name."""

    def grow(children):
        items, mappings = st.lists(children, max_size=3), st.dictionaries(keys, children, max_size=3)
        options = [
            items,
            items.map(tuple),
            st.builds(deque, items, st.sampled_from([None, 3, 5])),
            mappings,
            st.dictionaries(st.sampled_from(Color), children),
            mappings.map(OrderedDict),
            st.builds(defaultdict, st.sampled_from([list, int, OrderedDict]), mappings),
            st.builds(Point, children, children),
            st.builds(Box, items, st.sampled_from([None, "z", 3, [1, "x"], {"k": Color.RED}])),
            st.builds(Sealed, children, st.binary(max_size=1)),
            st.builds(Layer, children, children, children),
            st.builds(Named, value=children),
        ]
        if not dumpable:
            options += [
                st.builds(Size, children, children),
                st.builds(Bag, items),
                st.builds(Mode, st.sampled_from("ab")),
                st.builds(Box, items, st.just(1j)),
            ]
        return st.one_of(options)

    return st.recursive(leaves, grow, max_leaves=10)
