"""A type checker must find an error on each line that has a comment, which gives mypy's words, and on no other."""

import freetree as ft


@ft.auto_pytree
class Bare:
    weight: float
    heads: int = ft.field(pytree_node=False, default=8)


@ft.auto_pytree(frozen=True, kw_only=True, meta_fields=["step"])
class Called:
    step: int


class State(ft.PyTree, slots=True):
    step: int = ft.field(pytree_node=False)
    seen: int = ft.field(init=False, default=0)


class Child(State):
    name: str = "child"


class Point(ft.FrozenPyTree):
    x: int


print(Bare(1.0), Called(step=1), Child(1, "name").replace(step=2).name, Point.from_json(b"").x)
print(ft.tree_load("any").anything, ft.tree_load(b"any", like=Point(1), lazy=True).x)
Bare("heavy")  # incompatible type "str"
Bare()  # Missing positional argument "weight"
Called(1)  # Too many positional arguments
Called(step=1).step = 2  # read-only
State()  # Missing positional argument "step"
State(1, seen=2)  # Unexpected keyword argument "seen"
Child(1, 2)  # incompatible type "int"
Point(1).x = 2  # read-only
print(Point.from_dict({}).y)  # "Point" has no attribute "y"
print(Point(1).replace(x=2).y)  # "Point" has no attribute "y"
print(ft.tree_set(Point(1), ".x", 2).y)  # "Point" has no attribute "y"
print(ft.tree_update(Point(1), {"x": 2}).y)  # "Point" has no attribute "y"
print(ft.tree_load("point.safetensors", like=Point(1)).y)  # "Point" has no attribute "y"
print(next(ft.TreeExecutor().imap(Point, [1])).y)  # "Point" has no attribute "y"
ft.TreeExecutor().imap(Point, ["one"])  # incompatible type
ft.tree_map(abs, [1], where=3)  # incompatible type "int"
ft.parallel_tree_map(abs, [1], split="columns")  # incompatible type "Literal['columns']"
ft.parallel_tree_map(abs, [1], dedup=True)  # Unexpected keyword argument "dedup"
ft.tree_unflatten([1], ft.tree_structure([0]))  # incompatible type
print(ft.tree_mop)  # has no attribute "tree_mop"
