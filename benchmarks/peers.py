"""freetree, JAX and optree behind one set of statements."""

from typing import Any

import jax.tree_util
import optree

import freetree
from benchmarks.timing import Contender
from benchmarks.trees import LAYER_FIELDS, Layer

NAMESPACE = "benchmarks"
LIBRARIES: dict[str, Any] = {"freetree": freetree, "jax": jax.tree_util, "optree": optree}


def register_with_peers(cls: type, flatten: Any, unflatten: Any) -> None:
    jax.tree_util.register_pytree_node(cls, flatten, unflatten)
    optree.register_pytree_node(cls, flatten, unflatten, namespace=NAMESPACE)


def register_dataclass_with_peers(cls: type) -> None:
    """For a class with Layer's fields."""
    jax.tree_util.register_dataclass(cls, *LAYER_FIELDS)
    # These are faster than what optree.dataclasses generates.
    optree.register_pytree_node(
        cls,
        lambda layer: ((layer.weight, layer.bias, layer.scale), layer.name),
        lambda name, children: cls(*children, name),
        namespace=NAMESPACE,
    )


register_dataclass_with_peers(Layer)


def contenders(statement: str, tree: Any, libraries: dict[str, Any] = LIBRARIES, **names: Any) -> dict[str, Contender]:
    """`statement` for each library, once all are seen to agree on `tree`. `...` stands for optree's namespace."""
    result, answers = {}, []
    for name, library in libraries.items():
        options = {"namespace": NAMESPACE} if library is optree else {}
        leaves, treedef = library.tree_flatten(tree, **options)
        scope = {
            **{function: getattr(library, function) for function in dir(library) if function.startswith("tree_")},
            **names,
            "leaves": leaves,
            "treedef": treedef,
            "cache": {treedef: "compiled"},
            "same": lambda x: x,
            "second": lambda x, y: y,
        }
        code = statement.replace(", ...", f", namespace={NAMESPACE!r}" if options else "")
        answers.append(_comparable(code, eval(code, {**scope, "tree": tree}), library))
        result[name] = code, scope
    if any(answer != answers[0] for answer in answers):
        raise AssertionError(f"the libraries disagree on {statement}")
    return result


def _comparable(code: str, answer: Any, library: Any) -> Any:
    if code.startswith("tree_flatten_with_path"):
        pairs = zip(*answer[:2], strict=True) if library is optree else answer[0]
        return [(len(path), leaf) for path, leaf in pairs]
    return answer[0] if code.startswith("tree_flatten(") else answer
