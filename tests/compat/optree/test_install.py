"""`install()` changes the whole process, so each test has one of its own."""

from tests.support import run_script


def test_optree_and_its_submodules_are_the_dialect_s_own_modules():
    run_script("""
        import importlib.util, pickle, sys
        import freetree.compat.optree as dialect

        dialect.install()
        dialect.install()
        import optree.integrations.numpy, optree.utils
        from optree.registry import __GLOBAL_NAMESPACE
        from optree.pytree import leaves

        assert optree is dialect and optree.__version__ == "0.20.0" and leaves is dialect.tree_leaves
        for name in "utils", "registry", "integrations.numpy":
            module = sys.modules[f"optree.{name}"]
            assert module is sys.modules[f"freetree.compat.optree.{name}"] and module.__spec__.name == module.__name__
        optree.register_pytree_node(range, lambda r: (r, None), lambda _, items: items, namespace=__GLOBAL_NAMESPACE)
        assert dialect.tree_leaves(range(2), namespace="any") == [0, 1]
        assert importlib.util.find_spec("optree") and not importlib.util.find_spec("optree.nothing")
        assert pickle.loads(b"coptree.functools\\npartial\\n.") is dialect.functools.partial
    """)


def test_it_refuses_once_the_real_optree_is_imported_and_changes_nothing():
    printed = run_script("""
        import sys, types
        from freetree.compat.optree import install

        sys.modules["optree"] = real = types.ModuleType("optree")
        finders = list(sys.meta_path)
        try:
            install()
        except RuntimeError as error:
            print(error)
        assert sys.modules["optree"] is real and sys.meta_path == finders
    """)
    assert printed.startswith("the real optree is already imported")


def test_a_treespec_that_optree_pickled_is_refused_with_the_reason():
    printed = run_script("""
        import pickle
        from freetree.compat.optree import install

        install()
        try:
            pickle.loads(b"\\x80\\x02coptree\\nPyTreeSpec\\n)\\x81.")
        except TypeError as error:
            print(error)
    """)
    assert "a pickle that optree itself wrote" in printed


def test_importing_the_dialect_imports_no_other_library():
    run_script("""
        import sys, freetree.compat.optree
        assert not {"optree", "numpy", "jax", "torch", "attrs"} & sys.modules.keys()
    """)
