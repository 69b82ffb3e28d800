"""In place of `jax.tree`: short names for the functions of `tree_util`."""

from freetree.compat.jax._register import static
from freetree.compat.jax._trees import tree_all as all
from freetree.compat.jax._trees import tree_broadcast as broadcast
from freetree.compat.jax._trees import tree_flatten as flatten
from freetree.compat.jax._trees import tree_flatten_with_path as flatten_with_path
from freetree.compat.jax._trees import tree_leaves as leaves
from freetree.compat.jax._trees import tree_leaves_with_path as leaves_with_path
from freetree.compat.jax._trees import tree_map as map
from freetree.compat.jax._trees import tree_map_with_path as map_with_path
from freetree.compat.jax._trees import tree_reduce as reduce
from freetree.compat.jax._trees import tree_reduce_associative as reduce_associative
from freetree.compat.jax._trees import tree_structure as structure
from freetree.compat.jax._trees import tree_transpose as transpose
from freetree.compat.jax._trees import tree_unflatten as unflatten

__all__ = [
    "all",
    "broadcast",
    "flatten",
    "flatten_with_path",
    "leaves",
    "leaves_with_path",
    "map",
    "map_with_path",
    "reduce",
    "reduce_associative",
    "static",
    "structure",
    "transpose",
    "unflatten",
]
