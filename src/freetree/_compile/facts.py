"""What compiled code learns about classes and keys from the C, which the compiler cannot look into."""

from operator import methodcaller
from typing import Any, NoReturn

from freetree import _native
from freetree._base.tracing import at_trace_time, fact
from freetree._core.foreign.libraries import TORCH, LeafUntil
from freetree._core.records import BUILTIN_CLASSES
from freetree._core.registry import Registry

KEY_CLASSES = _native.SequenceKey, _native.DictKey, _native.GetAttrKey, _native.FlattenedIndexKey
_KINDS = {id(cls): kind for kind, cls in BUILTIN_CLASSES.items()}
_known: dict[tuple[int, int], tuple[int | None, Any]] = {}  # by the addresses of what their facts keep alive
_keys: dict[tuple[Any, str], Any] = {}  # with their text, which tells 1 from True


def give_up(reason: str) -> NoReturn:
    """Break the graph, so that the call runs eagerly. That is also how it gets its usual error."""
    import torch  # type: ignore[import-not-found,unused-ignore]

    torch._dynamo.graph_break(msg=f"freetree: {reason}")
    raise AssertionError(reason)


@fact
def _classification(registry: Registry, cls: type) -> Any:
    """A class's registration, or else whether it is a built-in node. Each call of a graph asks, so it is remembered."""
    version, (seen, found) = registry._version, _known.get((id(registry), id(cls)), (None, None))
    if version is None or version != seen:
        found = registry._registration_of(cls) or id(cls) in registry._builtins
        # Other libraries do not announce their changes.
        is_for_now = TORCH.is_node(cls) if found else isinstance(registry._resolve(cls), LeafUntil)
        _known[id(registry), id(cls)] = None if is_for_now else version, found
    return found


@at_trace_time
def _builtin_kind(cls: type) -> int:
    return _KINDS[id(cls)]


def classify(registry: Registry, cls: type) -> tuple[int, Any]:
    """The kind of node that a class is, and its registration if it has one."""
    found = _classification(registry, cls)
    if isinstance(found, _native.Registration):
        return found.kind, found
    return _builtin_kind(cls) if found else _native.LEAF, None


@fact
def path_key(cls: Any, value: Any) -> Any:
    """Always the same object, since the compiler may go by its identity."""
    key = cls(value)
    return _keys.setdefault((key, repr(value)), key)


@at_trace_time
def leaf_order(registry: Registry, kind: int, *keys: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The indices of a dict's keys in the order of a rebuilt dict; and the indices among those in leaf order."""
    made, places = registry._key_order(kind, keys), {key: index for index, key in enumerate(keys)}
    return tuple(places[key] for key in made.built_keys), made.order


@at_trace_time
def _method_name(caller: methodcaller) -> str:
    return str(caller.__reduce__()[1][0])


def call(function: Any, node: Any) -> Any:
    """`function(node)`. The compiler cannot call a `methodcaller`, which `register_pytree_node_class` uses."""
    return getattr(node, _method_name(function))() if isinstance(function, methodcaller) else function(node)
