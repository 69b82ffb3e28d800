"""Every function over trees and treespecs gives what optree's gives, on random trees, namespaces and options."""

import copy
import operator
import os
import pickle
from collections import OrderedDict, defaultdict, deque
from functools import cache

import optree
import pytest

from freetree.compat import optree as dialect
from tests.peers.optree.cases import Box, Case, Cell, Layer, Norm, Point, Shelf, Span

SEEDS = range(int(os.environ.get("OPTREE_CASES", "300")))
case_of = cache(Case)


def pack(*arguments):
    return arguments


def spec(library, case):
    return library.tree_structure(case.tree, **case.options)


def other_spec(library, case):
    return library.tree_structure(case.other, **case.other_options)


def small_spec(library, case):
    return library.tree_structure(case.small, **case.other_options)


def children(library, case):
    return [spec(library, case), small_spec(library, case)][: abs(case.index)]


def items(library, case):
    return list(zip("ba", children(library, case), strict=False))


def pair(library, case):
    return spec(library, case), small_spec(library, case)


def visit(function, case):
    calls = []
    return function(lambda *row: calls.append(row), case.tree, case.other, **case.options) is case.tree, calls


def transpose(function, library, case):
    outer, inner = pair(library, case)
    tree = outer.unflatten([case.small] * outer.num_leaves) if case.index else case.other
    return function(outer, inner, tree, case.is_leaf)


def transpose_map(function, library, case):
    inner = small_spec(library, case) if case.flag else None
    calls = []
    result = function(
        lambda *row: calls.append(row) or case.small, case.tree, case.other, inner_treespec=inner, **case.options
    )
    return result, calls


def one_level(function, library, case):
    found = function(case.tree, **case.options)
    rebuilt = found.unflatten_func(found.metadata, found.children)
    return found[:3], found.type, found.path_entry_type, found.kind.name, rebuilt


def transform(function, library, case):
    seen = []

    def on_node(node):
        seen.append(node)
        leaves = [library.treespec_leaf(none_is_leaf=node.none_is_leaf)] * node.num_children
        return library.treespec_list(leaves, none_is_leaf=node.none_is_leaf) if case.index > -4 else node.compose(node)

    return function(spec(library, case), on_node, None if case.flag else lambda _: small_spec(library, case)), seen


def collection(library, case):
    makers = [list, lambda xs: Box(xs, "x"), lambda xs: Shelf(xs, None), lambda xs: None, lambda xs: [1], len]
    return makers[case.index % len(makers)](children(library, case))


def reduction(function, case):
    extra = {"default": -1} if case.flag else {}
    return function(case.tree, key=None if case.index % 2 else repr, **extra, **case.options)


# Each row takes the function, its library and the case.
ROWS = {
    "tree_flatten tree_flatten_with_path tree_flatten_with_accessor tree_leaves tree_structure tree_paths "
    "tree_accessors tree_is_leaf tree_all tree_any": lambda f, _, c: (f(c.tree, **c.options), f(c.tree)),
    "tree_iter": lambda f, _, c: list(f(c.tree, **c.options)),
    "all_leaves": lambda f, _, c: f([c.small, c.index], **c.options),
    "tree_unflatten": lambda f, lib, c: f(spec(lib, c), iter(range(len(spec(lib, c)) + int(c.index / 3)))),
    "tree_map tree_map_with_path tree_map_with_accessor": lambda f, _, c: (
        f(pack, c.tree),
        f(pack, c.tree, c.other, c.third, **c.options),
    ),
    "tree_map_ tree_map_with_path_ tree_map_with_accessor_": lambda f, _, c: visit(f, c),
    "tree_broadcast_map tree_broadcast_map_with_path tree_broadcast_map_with_accessor": lambda f, _, c: f(
        pack, *[c.other, c.tree, c.third][: 1 + c.index % 3], **c.options
    ),
    "tree_broadcast_prefix broadcast_prefix": lambda f, _, c: f(c.tree, c.other, **c.options),
    "tree_broadcast_common broadcast_common": lambda f, _, c: f(c.other, c.third, **c.options),
    "prefix_errors": lambda f, _, c: [type(make("x")) for make in f(c.tree, c.other, **c.options)],
    "tree_replace_nones": lambda f, _, c: f("nothing", c.tree, c.modes["namespace"]),
    "tree_partition": lambda f, _, c: f(lambda x: len(repr(x)) % 2, c.tree, fillvalue=c.flag or None, **c.options),
    "tree_transpose": transpose,
    "tree_transpose_map tree_transpose_map_with_path tree_transpose_map_with_accessor": transpose_map,
    "tree_reduce": lambda f, _, c: f(pack, c.tree, *["start"] * c.flag, **c.options),
    "tree_sum": lambda f, _, c: f(c.tree, c.index, **c.options),
    "tree_max tree_min": lambda f, _, c: reduction(f, c),
    "tree_flatten_one_level": one_level,
    "treespec_paths treespec_accessors treespec_entries treespec_children treespec_one_level treespec_is_strict_leaf "
    "treespec_is_one_level": lambda f, lib, c: f(spec(lib, c)),
    "treespec_entry treespec_child": lambda f, lib, c: f(spec(lib, c), c.index),
    "treespec_is_leaf": lambda f, lib, c: f(small_spec(lib, c), strict=c.flag),
    "treespec_is_prefix treespec_is_suffix": lambda f, lib, c: f(spec(lib, c), other_spec(lib, c), strict=c.flag),
    "treespec_transform": transform,
    "treespec_leaf treespec_none": lambda f, _, c: f(**c.modes),
    "treespec_tuple treespec_list": lambda f, lib, c: f(iter(children(lib, c)), **c.modes),
    "treespec_deque": lambda f, lib, c: f(children(lib, c), 5 if c.flag else None, **c.modes),
    "treespec_dict treespec_ordereddict treespec_frozendict": lambda f, lib, c: f(
        items(lib, c), **c.modes, c=spec(lib, c)
    ),
    "treespec_defaultdict": lambda f, lib, c: f(list, dict(items(lib, c)), **c.modes),
    "treespec_namedtuple": lambda f, lib, c: f((Point if c.flag else pack)(*pair(lib, c)), **c.modes),
    "treespec_structseq": lambda f, lib, c: f((os.terminal_size if c.flag else tuple)(pair(lib, c)), **c.modes),
    "treespec_from_collection": lambda f, lib, c: f(collection(lib, c), **c.modes),
    "is_namedtuple is_namedtuple_class is_namedtuple_instance is_structseq is_structseq_class is_structseq_instance "
    "namedtuple_fields structseq_fields": lambda f, _, c: f(c.tree if c.flag else type(c.tree)),
}
FUNCTIONS = {name: row for names, row in ROWS.items() for name in names.split()}

COMPARISONS = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge
# Each takes a treespec, a related one and the case.
METHODS = {
    "properties": lambda a, b, c: (a.num_leaves, a.num_children, a.type, a.kind.name, len(a), bool(a), str(a)),
    "comparisons": lambda a, b, c: [compare(x, y) for compare in COMPARISONS for x, y in [(a, b), (b, a), (a, a)]],
    "parts compare": lambda a, b, c: [(x == y, x <= y) for x in a.children() for y in b.children()],
    "hash": lambda a, b, c: a != b or hash(a) == hash(b),
    "other objects": lambda a, b, c: (a == c.tree, a != 3, c.flag or a < 3),
    "flatten_up_to": lambda a, b, c: a.flatten_up_to(c.other),
    "compose": lambda a, b, c: a.compose(b),
    "broadcast_to_common_suffix": lambda a, b, c: (a.broadcast_to_common_suffix(b), b.broadcast_to_common_suffix(a)),
    "walk": lambda a, b, c: a.walk(
        range(len(a) + int(c.index / 3)), pack if c.flag else None, (c.index % 2 and str) or None
    ),
    "traverse": lambda a, b, c: a.traverse(range(len(a)), pack if c.flag else None, (c.index % 2 and str) or None),
    "pickle": lambda a, b, c: [(x, x == a, x.accessors()) for x in [pickle.loads(pickle.dumps(a, c.index % 4 + 2))]],
    "copy": lambda a, b, c: (copy.copy(a), copy.deepcopy(a)),
    "accessors fetch": lambda a, b, c: [accessor(c.tree) for accessor in a.accessors()],
    "accessors combine": lambda a, b, c: [
        (x == y, x != y, x[:1] == y[:1], x + y, x[1:] * 2, x.path, x.codify(), repr(x), x != y or hash(x) == hash(y))
        for x, y in zip(a.accessors()[:3], b.accessors(), strict=False)
    ],
}


def compare(call, always_raises=False):
    returned = 0
    for case in map(case_of, SEEDS):
        expected = case.run(optree, call)
        assert case.run(dialect, call) == expected, case
        returned += expected[0] == "returns"
    assert always_raises or returned >= len(SEEDS) / 50, "too few of the cases get as far as a result"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_agrees_with_optree(name):
    def call(library, case):
        return FUNCTIONS[name](getattr(library, name), library, case)

    compare(call, always_raises=name == "treespec_frozendict")  # before Python 3.15


@pytest.mark.parametrize("name", METHODS)
def test_treespecs_agree_with_optree(name):
    compare(lambda library, case: METHODS[name](spec(library, case), other_spec(library, case), case))


def test_no_function_is_left_out():
    functions = {name for name in optree.__all__ if name.islower()}
    in_test_registering = {"register_pytree_node", "register_pytree_node_class", "unregister_pytree_node"}
    assert functions - FUNCTIONS.keys() == {*in_test_registering, "dict_insertion_ordered"}  # which each case uses


def test_the_registry_s_entries_agree_with_optree():
    def call(library, case):
        entry = library.register_pytree_node.get(type(case.tree), namespace=case.modes["namespace"])
        if entry is None:
            return None
        children, metadata, *entries = entry.flatten_func(case.tree)
        children, entries = list(children), [None if each is None else list(each) for each in entries]
        parts = children, repr(metadata), entries, entry.unflatten_func(metadata, children)
        return entry.type.__name__, entry.kind.name, entry.namespace, entry.path_entry_type, parts

    compare(call)


def test_the_cases_hold_every_kind_of_node():
    roots = {type(case_of(seed).tree) for seed in SEEDS}
    assert roots >= {list, tuple, dict, OrderedDict, defaultdict, deque, Point, os.terminal_size}
    assert roots >= {Span, Box, Shelf, Layer, Norm, Cell}
