"""Specs as torch's JSON: `[1, node]`, where a node is `{"type": ..., "context": ..., "children_spec": [...]}`."""

import functools
import json
from collections import OrderedDict, defaultdict, namedtuple
from collections.abc import Callable
from typing import Any

from freetree._dialect import (
    CLASS_KINDS,
    DICT_KINDS,
    LEAF,
    Node,
    NodeKind,
    assemble,
    show,
    show_class,
)
from freetree._dialect.stored import find_global, parse_json
from freetree.compat.torch._installed import torch_type_named
from freetree.compat.torch._json_values import (
    EnumEncoder,
    enum_object_hook,
    name_factory,
    read_keys,
    write_key,
)
from freetree.compat.torch._registry import BUILTIN_RULES, type_of
from freetree.compat.torch._rules import Rule
from freetree.compat.torch._treespec import TreeSpec, as_spec, registry, shared, warn_deprecated
from freetree.compat.torch._types import Context

DEFAULT_TREESPEC_SERIALIZATION_PROTOCOL = 1
_MAX_DEPTH = 500  # of containers; the json module recurses in C, two brackets to a container
_encode = EnumEncoder().encode
_decode = functools.partial(parse_json, max_brackets=2 * _MAX_DEPTH + 100)  # 100 for a context


def _check_protocol(protocol: object) -> None:
    if protocol != DEFAULT_TREESPEC_SERIALIZATION_PROTOCOL:
        raise ValueError(f"Unknown protocol {show(protocol)}; the only one is 1")


def _name(cls: Any, rule: Rule | None, how: str) -> str:
    if rule is None or rule.name is None:
        raise NotImplementedError(
            f"No registered serialization name for {show_class(cls)}; pass serialized_type_name to {how}"
        )
    return rule.name


def _write_node(record: Node) -> dict[str, Any]:
    kind, detail = record.kind, record.detail
    if kind == NodeKind.LEAF:
        return {"type": None, "context": None}
    cls, context = type_of(record), registry._context_of(record)
    is_custom = kind in CLASS_KINDS and kind != NodeKind.NAMEDTUPLE
    rule = registry._rule_of(detail) if is_custom else BUILTIN_RULES[id(cls)]
    type_name = _name(cls, rule, "the call that registers it")
    node: dict[str, Any] = {"type": type_name, "context": None}
    if kind == NodeKind.NAMEDTUPLE:
        node["context"] = _name(context, registry._rule_for(context), "_register_namedtuple")
    elif kind == NodeKind.DEFAULT_DICT:
        module, name = name_factory(record.aux)
        node["context"] = {"default_factory_module": module, "default_factory_name": name, "dict_context": detail.keys}
        # torch cannot read enum members here, but passes over a field that it does not know.
        if _encode(keys := write_key(detail.keys)) != _encode(detail.keys):
            node["enum_keys"] = keys
    elif rule.dump is not None:
        node["context"] = rule.dump(context)
    else:
        try:
            node["context"] = _encode(write_key(detail.keys) if kind in DICT_KINDS else context)
        except TypeError as error:
            advice = "register it with to_dumpable_context" if is_custom else "use other keys"
            raise TypeError(f"Unable to serialize the context of {show_class(cls)}: {error}; {advice}") from error
    return node


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    """A spec as text that `treespec_loads` reads, here or in torch. Its custom types need a `serialized_type_name`.

    >>> from freetree.compat.torch import tree_structure
    >>> treespec_dumps(tree_structure([]))
    '[1, {"type": "builtins.list", "context": "null", "children_spec": []}]'
    """
    spec = as_spec(treespec)
    if protocol is not None:
        _check_protocol(protocol)
    # Written piece by piece, so that depth needs no stack.
    pieces = [f"[{DEFAULT_TREESPEC_SERIALIZATION_PROTOCOL}, "]
    unwritten: list[int] = []  # how many children each open node still lacks
    for record in spec._records():
        if len(unwritten) > _MAX_DEPTH:
            raise ValueError(f"cannot write the spec: it is nested deeper than {_MAX_DEPTH} levels; use pickle instead")
        pieces.append(_encode(_write_node(record)).removesuffix("}") + ', "children_spec": [')
        unwritten.append(record.arity)
        while unwritten and not unwritten[-1]:
            unwritten.pop()
            pieces.append("]}")
            if unwritten:
                unwritten[-1] -= 1
                pieces.append(", " if unwritten[-1] else "")
    return "".join(pieces) + "]"


def _find_named(types: dict[str | None, Any], name: str) -> tuple[Any, Rule]:
    cls = types[name] if name in types else torch_type_named(name)
    if cls is None or (rule := registry._rule_for(cls)) is None:
        raise NotImplementedError(
            f"the serialized type name {show(name)} is not registered; import the module that registers it first"
        )
    return cls, rule


def _read_context(node: dict[str, Any], cls: Any, rule: Rule, find: Callable[[str], tuple[Any, Rule]]) -> Context:
    written = node["context"]
    if rule.load is not None:
        return rule.load(written)
    is_builtin = rule is BUILTIN_RULES.get(id(cls))
    if is_builtin and cls is defaultdict:
        match written:
            case {"default_factory_module": module, "default_factory_name": name, "dict_context": keys}:
                return [find_global(module, name), read_keys(node.get("enum_keys", keys))]
        raise ValueError(f"a defaultdict's context must name its factory and its keys, got {show(written)}")
    if not isinstance(written, str):
        raise ValueError(
            f"the context of {show_class(cls)} must be a string, got {show(written)}; if it was written "
            "with to_dumpable_context, register the type with from_dumpable_context"
        )
    if cls is namedtuple:
        return find(written)[0]
    context = _decode(written, object_hook=enum_object_hook)
    return read_keys(context) if is_builtin and (cls is dict or cls is OrderedDict) else context


def _read_nodes(root: Any) -> list[Node]:
    records, pending = [], [root]
    find = functools.cache(functools.partial(_find_named, registry._types_by_name()))
    while pending:
        match node := pending.pop():
            case {"type": None, "context": None, "children_spec": []}:
                records.append(LEAF)
            case {"type": str(name), "context": _, "children_spec": list(children)}:
                cls, rule = find(name)
                context = _read_context(node, cls, rule, find)
                records.append(registry._node_for(cls, context, len(children)))
                pending += reversed(children)
            case _:
                raise ValueError(f"node {len(records)} must have a type, a context and children_spec, got {show(node)}")
    return records


@functools.lru_cache
def _load(serialized: str, version: object) -> TreeSpec:
    """`version` keeps specs that were loaded under earlier registrations out of the answers."""
    try:
        match _decode(serialized):
            case [protocol, root]:
                _check_protocol(protocol)
                return shared(assemble(registry, _read_nodes(root)))
        raise ValueError("the text must be a list of a protocol and a node")
    except RecursionError:
        raise ValueError(
            f"cannot load the spec: it is nested deeper than {_MAX_DEPTH} levels, or than the recursion limit allows"
        ) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"cannot load the spec: it is not valid JSON: {error}") from error
    except ValueError as error:
        raise ValueError(f"cannot load the spec: {error}") from error


def treespec_loads(serialized: str) -> TreeSpec:
    """Read what `treespec_dumps` wrote, here or in torch. It imports nothing, and remembers recent texts.

    >>> treespec_loads('[1, {"type": "collections.deque", "context": "3", "children_spec": []}]')
    TreeSpec(deque, 3, [])
    """
    version = registry._version  # None during a change
    return _load(serialized, object() if version is None else version)


vars(treespec_loads).update(cache_info=_load.cache_info, cache_clear=_load.cache_clear)


def pytree_to_str(treespec: TreeSpec) -> str:
    """Deprecated: use `treespec_dumps`."""
    warn_deprecated("pytree_to_str", "treespec_dumps")
    return treespec_dumps(treespec)


def str_to_pytree(json: str) -> TreeSpec:
    """Deprecated: use `treespec_loads`."""
    warn_deprecated("str_to_pytree", "treespec_loads")
    return treespec_loads(json)
