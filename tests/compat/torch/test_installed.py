"""The dialect beside a stand-in for `torch.utils._pytree`. tests/peers has the same beside torch itself."""

from tests.support import run_script

PRELUDE = """
        import collections, sys, types
        import freetree
        import freetree.compat.torch as pytree

        NodeDef = collections.namedtuple("NodeDef", "type flatten_fn unflatten_fn")  # as torch 2.2 has it
        real = types.ModuleType("torch.utils._pytree")
        real.SUPPORTED_NODES = {}
        def import_torch():
            sys.modules[real.__name__] = real
        def register(cls, leaf):
            real.SUPPORTED_NODES[cls] = NodeDef(cls, lambda _: ([leaf], None), lambda values, _: (leaf, *values))
        class Late:
            def __repr__(self):
                return "late"
"""


def test_each_change_in_torch_counts_from_the_next_call_on():
    assert run_script(PRELUDE + """
        child = freetree.Registry(pytree.registry)
        def look():
            print(pytree.tree_map(repr, [Late(), 0.5]), freetree.tree_leaves(Late(), registry=child))
        look(), look()
        register(Late, 1), import_torch(), look(), look()
        register(float, 2), look()
        register(Late, 3), look()
        del real.SUPPORTED_NODES[Late]
        register(int, "x"), look()
    """).splitlines() == [
        *["['late', '0.5'] [late]"] * 2,
        *["[(1, '1'), '0.5'] [1]"] * 2,
        "[(1, '1'), (2, '2')] [1]",
        "[(3, '3'), (2, '2')] [3]",
        "['late', (2, ('x', \"'x'\"))] [late]",
    ]  # fmt: skip


def test_torch_is_asked_about_a_class_once_while_nothing_changes():
    assert run_script(PRELUDE + """
        import_torch()
        asked = []
        pytree.registry.add_resolver(asked.append)
        for _ in range(100):
            pytree.tree_leaves([Late()])
        print(asked.count(Late) <= 2)
    """) == "True"  # fmt: skip


def test_a_registration_in_torch_is_seen_by_its_thread_while_others_flatten():
    assert run_script(PRELUDE + """
        from freetree.testing import hammer
        import_torch()
        def step():
            cls = type("Node", (), {})
            assert pytree.tree_is_leaf(cls())
            for leaf in 1, 2:
                register(cls, leaf)
                assert pytree.tree_leaves(cls()) == [leaf]
            del real.SUPPORTED_NODES[cls]
            assert pytree.tree_is_leaf(cls())
        print(hammer(step, threads=4, seconds=0.2) >= 4)
    """) == "True"  # fmt: skip


def test_loaded_specs_are_not_remembered_past_a_change_in_torch():
    assert run_script(PRELUDE + """
        import_torch()
        real.SUPPORTED_SERIALIZED_TYPES = {Late: (Late, "Late", None, None)}
        real.SERIALIZED_TYPE_TO_PYTHON_TYPE = {"Late": Late}
        for leaf in 1, 2:
            register(Late, leaf)
            print(pytree.treespec_loads(pytree.treespec_dumps(pytree.tree_structure(Late()))).unflatten("x"))
    """).splitlines() == ["(1, 'x')", "(2, 'x')"]  # fmt: skip


def test_an_old_torchs_types_have_no_keys_and_its_specs_are_accepted():
    assert run_script(PRELUDE + """
        import_torch(), register(Late, 1)
        real.TreeSpec = collections.namedtuple("TreeSpec", "type context children_specs")
        print(pytree.tree_unflatten([7], real.TreeSpec(dict, ["w"], [real.TreeSpec(None, None, [])])))
        try:
            pytree.tree_leaves_with_path([Late()])
        except ValueError as error:
            print(str(error).partition(";")[0])
    """).splitlines() == ["{'w': 7}", "Did not find a flatten_with_keys_fn for the Late at [0]"]  # fmt: skip
