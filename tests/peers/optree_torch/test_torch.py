"""The optree dialect beside torch: its integration, and torch's own use of optree."""

import doctest
from itertools import product

import torch
from optree.integrations import torch as original

from freetree.compat.optree.integrations import torch as integration
from tests.peers.optree.cases import outcome
from tests.peers.optree.modules import check_module
from tests.support import run_script

LEAVES = [
    1.5,
    torch.tensor(True),
    torch.arange(4, dtype=torch.int8).reshape(2, 2).T,
    torch.ones(2, dtype=torch.bfloat16),
    torch.ones(1, requires_grad=True),
    torch.ones(0, 2),
]


def test_the_integration_has_optree_s_names_and_signatures_and_its_examples_run():
    check_module("optree.integrations.torch")
    result = doctest.testmod(integration)
    assert result.attempted and not result.failed


def test_ravelling_agrees_with_optree():
    def facts(*tensors):
        return [(str(tensor.dtype), tuple(tensor.shape), tensor.tolist(), tensor.requires_grad) for tensor in tensors]

    def results(module, tree):
        vector, unravel = module.tree_ravel(tree)
        others = vector, vector.to(torch.int16), torch.zeros(len(vector) + 1, dtype=vector.dtype), vector.tolist()
        return facts(vector), [outcome(lambda other=other: facts(*unravel(other))) for other in others]

    for tree in [(), *product(LEAVES, repeat=2)]:
        ours, theirs = (outcome(lambda m=module, t=tree: results(m, t)) for module in (integration, original))
        assert ours == theirs, tree


def test_torch_trains_compiles_and_keeps_its_own_trees_on_the_installed_dialect():
    printed = run_script("""
        from freetree.compat.optree import install
        install()
        import collections, freetree, optree, torch
        import torch.utils._cxx_pytree as pytree

        weight = torch.ones(1, requires_grad=True)
        weight.sum().backward()
        torch.optim.SGD([weight], lr=0.5).step()

        @torch.compile(backend="eager", fullgraph=True)
        def double(tree):
            leaves, treespec = optree.tree_flatten(tree)
            return optree.tree_unflatten(treespec, [2 * leaf for leaf in leaves])

        @freetree.auto_pytree
        class Layer:
            weight: object

        print(double({"w": weight.detach(), "b": None}))
        halve = torch.compile(lambda tree: optree.tree_map(lambda x: x / 2, tree), backend="eager", fullgraph=True)
        print(halve(double((Layer(weight.detach()),)))[0].weight)
        tree = [{"b": 1, "a": 2}, collections.OrderedDict(b=1, a=2), collections.defaultdict(list, b=1, a=2)]
        for mode in False, True:
            with optree.dict_insertion_ordered(mode, namespace="torch"):
                step = lambda tree: (optree.tree_map(abs, tree, namespace="torch"), weight + 1)
                assert repr(torch.compile(step, backend="eager", fullgraph=True)(tree)[0]) == repr(tree)
        treespec = pytree.tree_structure({"w": torch.Size([1]), "b": None})
        print(type(treespec).__module__, treespec)
    """)
    assert printed.splitlines() == [
        "{'w': tensor([1.]), 'b': None}",
        "tensor([0.5000])",
        "freetree.compat.optree "
        "PyTreeSpec({'w': CustomTreeNode(Size[None], [*]), 'b': *}, NoneIsLeaf, namespace='torch')",
    ]
