"""Under `torch.compile(fullgraph=True)`, freetree gives what it gives eagerly."""

import dataclasses
import subprocess
import sys
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable
from types import SimpleNamespace

import pytest
import torch
from torch._dynamo.exc import Unsupported
from torch._dynamo.testing import CompileCounter

import freetree as ft
import freetree.compat.torch as pytree
from freetree.compat import optree

pytestmark = pytest.mark.skipif(torch.__version__ < "2.13", reason="an earlier release breaks the graph at each call")

Point = namedtuple("Point", "x y")


@ft.register_dataclass
@dataclasses.dataclass(frozen=True)
class Frozen:
    weight: object
    size: int = dataclasses.field(default=3, metadata={"static": True})


@ft.auto_pytree
class Layer:
    weight: object
    bias: object = None
    name: str = "dense"
    activation: Callable = torch.relu


class Slotted(ft.PyTree, slots=True):
    weight: object

    def __post_init__(self):
        self.weight = self.weight + 1


@ft.register_pytree_node_class(subclasses=True)
@dataclasses.dataclass
class Box:
    item: object
    label: object = "box"

    def tree_flatten(self):
        return [self.item], self.label

    def tree_flatten_with_keys(self):
        return [(ft.GetAttrKey("item"), self.item)], self.label

    @classmethod
    def tree_unflatten(cls, label, children):
        return cls(*children, label)


class Crate(Box): ...


@dataclasses.dataclass
class Pair:
    a: object
    b: object = None


@dataclasses.dataclass
class Bag:
    items: list


ft.register_dataclass(Pair, rebuild="init")
pytree.register_dataclass(Pair)
optree.dataclasses.register_node(Pair, namespace="compiled")
ft.register_pytree_node(Bag, lambda bag: (bag.items, None), lambda _, items: Bag(list(items)))
pytree.register_pytree_node(
    Bag,
    lambda bag: (bag.items, None),
    lambda items, _: Bag(items),
    flatten_with_keys_fn=lambda bag: ([(pytree.SequenceKey(i), item) for i, item in enumerate(bag.items)], None),
)
optree.register_pytree_node(
    Bag, lambda bag: (bag.items, None, range(len(bag.items))), lambda _, items: Bag(list(items)), namespace="compiled"
)


def t(value=1.0):
    return torch.full((2,), float(value))


def builtins():
    """The compiler cannot see a deque's maxlen, nor from torch 2.14 on an OrderedDict's attributes."""
    ordered, point = OrderedDict(z=t(6), a=t(7)), Point(t(3), deque([t(4)]))
    if torch.__version__ < "2.14":
        ordered._metadata = {"version": 1}
    return {"w": [t(1), (t(2), None)], "b": point, 0: defaultdict(list, k=t(5)), "o": ordered}


TREES = {
    "builtins": builtins,
    "classes": lambda: [Pair(t(1), t(2)), Pair(t(3)), Bag([t(4), t(5)]), t(6).max(0)],
    "ours": lambda: [Frozen(t(1)), Layer(t(2), t(3)), Slotted(t(4)), Box(t(5), ("a", 1)), Crate(t(6)), ft.HOLE],
}
IN = {"namespace": "compiled"}
LIBRARIES = {
    "freetree": SimpleNamespace(
        flatten=lambda tree: ft.tree_flatten(tree),
        unflatten=lambda treedef, leaves: ft.tree_unflatten(treedef, leaves),
        leaves=lambda tree: ft.tree_leaves(tree),
        structure=lambda tree: ft.tree_structure(tree),
        map=lambda *args: ft.tree_map(*args),
        map_with_path=lambda *args: ft.tree_map_with_path(*args),
    ),
    "torch": SimpleNamespace(
        flatten=pytree.tree_flatten,
        unflatten=lambda treedef, leaves: pytree.tree_unflatten(leaves, treedef),
        leaves=pytree.tree_leaves,
        structure=pytree.tree_structure,
        map=pytree.tree_map,
        map_with_path=pytree.tree_map_with_path,
    ),
    "optree": SimpleNamespace(
        flatten=lambda tree: optree.tree_flatten(tree, **IN),
        unflatten=optree.tree_unflatten,
        leaves=lambda tree: optree.tree_leaves(tree, **IN),
        structure=lambda tree: optree.tree_structure(tree, **IN),
        map=lambda *args: optree.tree_map(*args, **IN),
        map_with_path=lambda *args: optree.tree_map_with_path(*args, **IN),
    ),
}
each_library = pytest.mark.parametrize("lib", LIBRARIES.values(), ids=LIBRARIES)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch._dynamo.reset()


def double(*xs):
    return None if xs[0] is None else sum(xs) * 2


def described(value):
    """With every class, key order and attribute of an OrderedDict."""
    ordered = ft.tree_leaves(value, lambda node: type(node) is OrderedDict)
    return repr(value), [vars(node) for node in ordered if type(node) is OrderedDict]


def check(function, *args, backend="eager"):
    compiled = torch.compile(lambda *args: (function(*args), t() + 1), backend=backend, fullgraph=True)
    result = compiled(*args)[0]
    assert described(result) == described(function(*args))
    return result


@each_library
@pytest.mark.parametrize("make", TREES.values(), ids=TREES)
def test_flattening_rebuilding_and_mapping_are_traced(lib, make):
    def everything(tree, other):
        leaves, treedef = lib.flatten(tree)
        rebuilt = lib.unflatten(treedef, [double(leaf) for leaf in leaves])
        return rebuilt, lib.leaves(rebuilt), lib.map(double, tree, other), treedef.num_leaves, lib.structure(rebuilt)

    *_, treedef = check(everything, make(), make())
    assert treedef == lib.structure(make()) and type(treedef) is type(lib.structure(0))


@each_library
@pytest.mark.parametrize("make", TREES.values(), ids=TREES)
def test_paths_are_traced(lib, make):
    check(lambda tree: lib.map_with_path(lambda path, x: (path, double(x)), tree), make())


@each_library
def test_a_treedef_made_outside_is_used_inside_and_known_by_its_value(lib):
    def make():
        return {"w": Layer(t()), "b": (Pair(t(2)), Bag([t(3)]))}

    def use(treedef, leaves, tree):
        return lib.unflatten(treedef, leaves), treedef.flatten_up_to(tree), lib.structure(tree) == treedef, t() + 1

    counter = CompileCounter()
    compiled = torch.compile(use, backend=counter, fullgraph=True)
    for tree in make(), make(), [t()]:
        leaves, treedef = lib.flatten(tree)
        assert described(compiled(treedef, leaves, tree)) == described(use(treedef, leaves, tree))
    assert counter.frame_count == 2


def test_a_treedef_made_outside_restores_a_maxlen_and_attributes():
    ordered = OrderedDict(a=deque([0], 3))
    ordered._metadata = {"version": 1}
    check(lambda treedef: treedef.unflatten([t()]), ft.tree_structure(ordered))


@each_library
def test_a_treedef_survives_a_graph_break(lib):
    seen = []

    @torch.compiler.disable
    def outside(treedef):
        seen.append(treedef)

    def broken(tree):
        leaves, treedef = lib.flatten(tree)
        leaves = [double(leaf) for leaf in leaves]
        outside(treedef)
        return lib.unflatten(treedef, [double(leaf) for leaf in leaves])

    tree, counter = {"w": Pair(t(2)), "b": [Bag([t(3)])]}, CompileCounter()
    assert described(torch.compile(broken, backend=counter)(tree)) == described(broken(tree))
    assert type(seen[0]) is type(seen[1]) and seen[0] == seen[1] and hash(seen[0]) == hash(seen[1])
    assert counter.frame_count == 2


CALLS = {
    "is_leaf": lambda tree: ft.tree_leaves(tree, lambda node: isinstance(node, list)),
    "strict": lambda tree: ft.tree_map(double, tree, tree, strict=True),
    "prefix": lambda tree: ft.tree_map(lambda _, below: below, {"w": 0, "n": 0}, tree),
    "types": lambda tree: ft.tree_map(double, tree, where=torch.Tensor),
    "union": lambda tree: ft.tree_leaves(tree, where=int | float),
    "patterns": lambda tree: ft.tree_map(double, tree, where=["w.**", "!**.bias"]),
    "function": lambda tree: ft.tree_leaves_with_path(tree, where=lambda path, _: len(path) > 1),
    "keys": lambda tree: ft.tree_map_with_path(
        lambda path, _: (ft.keystr(path), ft.keystr(path, simple=True, separator="/"), path[0].key), tree
    ),
    "key class": lambda tree: ft.tree_map_with_path(lambda path, _: isinstance(path[-1], ft.GetAttrKey), tree),
    "replace": lambda tree: [tree["w"][0].replace(bias=1), Slotted(t()).replace(weight=2)],
    "iter": lambda tree: list(ft.tree_iter(tree)),
    "registry": lambda tree: ft.tree_flatten([tree, None], registry=IN_ORDER),
    "methods": lambda tree: [(d.children(), d.paths(), d.node_data(), d.num_nodes) for d in [ft.tree_structure(tree)]],
    "treedef as leaf": lambda tree: ft.tree_leaves([ft.tree_structure(tree)]),
    "made inside": lambda tree: ft.tree_flatten(Box(Layer(tree["w"][0].weight * 2), Frozen(1))),
    "parallel": lambda tree: ft.parallel_tree_map(double, tree, tree, workers=2, split="elements"),
    "parallel paths": lambda tree: ft.parallel_tree_map(
        lambda path, x: len(path) * x, tree, with_path=True, where="w.**"
    ),
    "executor": lambda tree: EXECUTOR.map(lambda x: (x * 2).requires_grad, tree, where=torch.Tensor),
    "torch only": lambda tree: pytree.tree_map_only(torch.Tensor, double, tree),
    "torch effects": lambda tree: pytree.tree_map_(double, tree),
    "torch any": lambda tree: (pytree.tree_any(torch.is_tensor, tree), pytree.tree_is_leaf(tree)),
    "torch spec": lambda tree: [(s.type, s.context, s.is_leaf()) for s in [pytree.tree_structure(tree)]],
    "torch leaf": lambda tree: pytree.tree_flatten(tree["n"]),
    "optree plain": lambda tree: optree.tree_unflatten(optree.tree_structure(tree), optree.tree_leaves(tree)),
    "optree map": lambda tree: optree.tree_map(double, [tree, None], none_is_leaf=True, namespace="only named"),
    "optree effects": lambda tree: optree.tree_map_(double, tree),
    "optree accessors": lambda tree: optree.tree_map_with_accessor(lambda at, _: at(tree), tree),
    "optree spec": lambda tree: [(len(s), s.paths(), s.num_children) for s in [optree.tree_structure(tree)]],
}
IN_ORDER = ft.Registry(ft.default_registry, none_is_leaf=True, dict_order="insertion")
EXECUTOR = ft.TreeExecutor(workers=1, context=torch.no_grad)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_options_and_other_calls_are_traced(call):
    check(call, {"w": [Layer(t(1).requires_grad_(call is CALLS["executor"]), t(2))], "n": 3})


def test_gradients_flow_through_a_compiled_map():
    def loss(tree):
        return sum(ft.tree_leaves(ft.parallel_tree_map(lambda x: (x * x).sum(), tree)))

    tree = {"a": Layer(t(3).requires_grad_())}
    torch.compile(loss, backend="aot_eager", fullgraph=True)(tree).backward()
    assert tree["a"].weight.grad.tolist() == [6, 6]


def test_a_static_field_may_change_between_calls():
    compiled = torch.compile(lambda tree: ft.tree_flatten(ft.tree_map(double, tree)), backend="eager", fullgraph=True)
    for size in 1, 2, 3, "a":
        assert compiled(Frozen(t(), size))[1] == ft.tree_structure(Frozen(0, size))


def test_a_graph_follows_the_registrations_of_its_own_classes_alone():
    cls, registry, counter = dataclasses.make_dataclass("Late", ["a", "b"]), ft.Registry(), CompileCounter()
    compiled = torch.compile(lambda x: (ft.tree_leaves(x, registry=registry), x.a + 1), backend=counter, fullgraph=True)
    node = cls(t(1), t(2))
    for change in (
        lambda: None,
        lambda: ft.register_dataclass(cls, registry=registry),
        lambda: ft.register_dataclass(cls, ["b", "a"], [], registry=registry, replace=True),
        lambda: registry.register(cls, lambda x: ([x.a], None), lambda *_: None, replace=True),
        lambda: registry.register(cls, lambda x: ([x.b], None), lambda *_: None, replace=True),
        lambda: registry.unregister(cls),
        lambda: registry.add_resolver(ft.resolve_dataclasses),
    ):
        change()
        assert repr(compiled(node)[0]) == repr(ft.tree_leaves(node, registry=registry))
        graphs = counter.frame_count
        ft.register_static(type("Other", (), {}), registry=registry)
        compiled(node)
        assert counter.frame_count == graphs


@pytest.mark.parametrize("lib", [LIBRARIES["freetree"], LIBRARIES["torch"]], ids=["freetree", "torch"])
def test_a_graph_follows_a_registration_with_torch_itself(lib):
    cls = dataclasses.make_dataclass("Theirs", ["a"])
    compiled = torch.compile(lambda x: (lib.leaves(x), x.a + 1), backend="eager", fullgraph=True)
    assert type(compiled(cls(t()))[0][0]) is cls
    torch.utils._pytree.register_pytree_node(cls, lambda x: ([x.a], None), lambda xs, _: cls(*xs))
    assert type(compiled(cls(t()))[0][0]) is torch.Tensor


def test_a_graph_follows_optrees_order_of_dicts_and_a_new_namespace():
    def leaves(tree):
        return optree.tree_leaves(tree, namespace="late"), t() + 1

    cls = dataclasses.make_dataclass("Late", ["items"])
    compiled, tree = torch.compile(leaves, backend="eager", fullgraph=True), {"b": cls([t(1)]), "a": t(2)}
    assert repr(compiled(tree)) == repr(leaves(tree))
    optree.register_pytree_node(cls, lambda bag: (bag.items, None), lambda _, xs: cls(xs), namespace="late")
    assert repr(compiled(tree)) == repr(leaves(tree))
    with optree.dict_insertion_ordered(True, namespace="late"):
        assert repr(compiled(tree)) == repr(leaves(tree))
    assert repr(compiled(tree)) == repr(leaves(tree))


class Caller(Frozen):
    def __call__(self): ...


ft.register_dataclass(Caller)


def with_attribute():
    layer = Layer(t())
    layer.run_dir = "x"
    return layer


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Layer(t(), name="other"), ft.StructureError, "static field 'name'"),
        (with_attribute, ValueError, "'run_dir' is not a field"),
        (lambda: Layer(t(), activation=Caller(t())), TypeError, "hinted as a callable"),
    ],
)
def test_what_is_refused_eagerly_is_refused_when_compiled(make, error, message):
    def step(tree, other):
        return ft.tree_map(double, tree, other)

    compiled = torch.compile(step, backend="eager")
    compiled(Layer(t()), Layer(t()))
    with pytest.raises(error, match=message):
        compiled(make(), Layer(t()))
    torch._dynamo.reset()
    with pytest.raises(Unsupported, match="freetree: "):
        torch.compile(step, backend="eager", fullgraph=True)(make(), Layer(t()))


def test_a_parallel_map_that_must_see_ties_runs_outside_the_graph():
    tied = t()
    result = torch.compile(lambda tree: ft.parallel_tree_map(double, tree, dedupe=True), backend="eager")(
        [tied, tied[:]]
    )
    assert result[0] is result[1]


@pytest.mark.parametrize(
    "imports",
    ["import freetree as ft; assert 'torch' not in sys.modules; import torch", "import torch._dynamo, freetree as ft"],
)
def test_either_package_may_be_imported_first(imports):
    program = f"""import sys; {imports}
step = torch.compile(lambda tree: ft.parallel_tree_map(torch.neg, tree), backend="eager", fullgraph=True)
assert step({{"w": [torch.ones(())]}})["w"][0] == -1
assert type(torch._dynamo.__loader__).__module__ == type(torch.__loader__).__module__
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_optional_argument_that_rebuilding_would_reset_is_refused():
    @dataclasses.dataclass
    class Scaled(Box):
        scale: int = 1

    check(lambda box: ft.tree_map(double, box), Scaled(t()))
    compiled = torch.compile(lambda box: ft.tree_map(double, box), backend="eager")
    assert compiled(Scaled(t())).scale == 1
    with pytest.raises(ValueError, match="'scale' would be lost"):
        compiled(Scaled(t(), scale=5))
