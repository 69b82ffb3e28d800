"""JAX's pytree API without JAX: `from freetree.compat.jax import tree, tree_util`.

`registry` holds this dialect's node types, for the `registry=` of freetree's own functions.
"""

from freetree import _public
from freetree.compat.jax import pytree, tree, tree_util
from freetree.compat.jax._registry import registry

__all__ = ["pytree", "registry", "tree", "tree_util"]

_public.publish(__name__)
