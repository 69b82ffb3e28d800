"""The few private parts of optree that `torch._dynamo` imports wherever optree is installed, as it is beside Keras.

Any of torch's optimisers imports that module, so without these a program that calls `install()` could not train.
"""

from types import FunctionType
from typing import Any

from freetree.compat.optree import _kinds, _namespaces, _trees
from freetree.compat.optree._trees import IsLeaf, Path
from freetree.compat.optree._treespec import PyTreeSpec


def flatten(
    tree: Any, /, leaf_predicate: IsLeaf = None, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[list[Any], PyTreeSpec]:
    return _trees.tree_flatten(tree, leaf_predicate, none_is_leaf=none_is_leaf, namespace=namespace)


def flatten_with_path(
    tree: Any, /, leaf_predicate: IsLeaf = None, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[list[Path], list[Any], PyTreeSpec]:
    return _trees.tree_flatten_with_path(tree, leaf_predicate, none_is_leaf=none_is_leaf, namespace=namespace)


def is_dict_insertion_ordered(namespace: str = "", inherit_global_namespace: bool = True) -> bool:
    return _namespaces.find(namespace).keeps_order() or (inherit_global_namespace and _namespaces.GLOBAL.keeps_order())


# torch traces a twin in the place of each of these, so it must be another object.
for _function in (
    _kinds.is_namedtuple,
    _kinds.is_namedtuple_class,
    _kinds.is_namedtuple_instance,
    _kinds.is_structseq,
    _kinds.is_structseq_class,
    _kinds.is_structseq_instance,
    _kinds.namedtuple_fields,
    _kinds.structseq_fields,
):
    vars(_function)["__python_implementation__"] = FunctionType(_function.__code__, vars(_kinds))
