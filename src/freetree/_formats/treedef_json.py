"""The JSON form of a treedef: a flat list of nodes, parents first. docs/formats.md specifies it."""

import json
from typing import Any, NoReturn

from freetree import _native
from freetree._base.errors import show, show_class, show_path
from freetree._core.records import CLASS_KINDS, DICT_KINDS, KIND_NAMES, KINDS_BY_NAME, LEAF_RECORD, Record
from freetree._core.registry import Registry, registry_or_default
from freetree._core.rules.fields import is_structseq_class
from freetree._core.treedef import TreeDef
from freetree._formats.forms import TreeDefCodec, check_collisions
from freetree._formats.json_text import parse, unique_keys
from freetree._formats.names import Names
from freetree._formats.values import MAX_NESTING
from freetree._hole import HOLE_REGISTRATION

FORMAT = "freetree.TreeDef"
VERSION = 1
_MAX_BRACKETS = 2 * MAX_NESTING + 10  # a namedtuple takes two; the rest are around the outermost and in the innermost


def _fields(registration: _native.Registration) -> dict[str, list[str]]:
    """What a class must still have when it is loaded, for the children to land in the right fields."""
    if registration.kind == _native.CUSTOM:
        return {}
    static = {"static_fields": list(registration.static_fields)} if registration.static_fields else {}
    return {"fields": list(registration.fields), **static}


def _dump_node(record: Record, codec: TreeDefCodec) -> dict[str, Any] | None:
    kind, arity, detail, aux = record
    if kind == _native.LEAF:
        return None
    if detail is HOLE_REGISTRATION:
        return {"kind": "HOLE"}
    node: dict[str, Any] = {"kind": KIND_NAMES[kind]}
    if kind in DICT_KINDS:
        node["keys"] = [codec.write(key) for key in detail.keys]
        check_collisions(detail.keys)
        if detail.order != tuple(range(arity)):
            node["order"] = detail.order
    elif kind != _native.NONE:
        node["children"] = arity
    if kind in CLASS_KINDS:
        node |= {"name": codec.names.name_of(detail.cls, detail.serialized_name), **_fields(detail)}
    if aux is not None and kind == _native.ORDERED_DICT:
        with codec.taking_containers():
            node["aux"] = codec.write(aux)
    elif aux is not None:
        node["aux"] = codec.write(aux)
    return node


def dump_nodes(treedef: _native.TreeDefCore, codec: TreeDefCodec) -> list[Any]:
    nodes = []
    try:
        for record in treedef._records():
            nodes.append(_dump_node(record, codec))
    except ValueError as error:
        (path,) = treedef._paths((len(nodes),), of_nodes=True)
        raise ValueError(f"at {show_path(path)}, {error}") from None
    return nodes


def dump_document(codec: TreeDefCodec, **fields: Any) -> str:
    text = json.dumps(fields, separators=(",", ":"))
    codec.check_length(len(text))
    return text


def dump(treedef: _native.TreeDefCore) -> str:
    codec = TreeDefCodec(Names(treedef._registry))
    try:
        return dump_document(codec, format=FORMAT, version=VERSION, nodes=dump_nodes(treedef, codec))
    except ValueError as error:
        raise ValueError(f"cannot write the treedef as JSON: {error}") from None


def _take(node: dict[str, Any], field: str, cls: type) -> Any:
    if field not in node:
        raise ValueError(f'"{field}" is missing')
    value = node.pop(field)
    if type(value) is not cls:
        raise ValueError(f'"{field}" must be of type {cls.__name__}, got {show(value)}')
    return value


def _load_key_order(node: dict[str, Any], kind: int, registry: Registry, codec: TreeDefCodec) -> _native.KeyOrder:
    keys = [codec.read(key) for key in _take(node, "keys", list)]
    indices = list(range(len(keys)))
    order = _take(node, "order", list) if "order" in node else indices
    if any(type(index) is not int for index in order) or sorted(order) != indices:
        raise ValueError('"order" must give each key its own place')
    check_collisions(keys)
    if len(set(keys)) != len(keys):
        raise ValueError("a key comes up twice")
    key_order = registry._key_order(kind, tuple(keys[index] for index in sorted(indices, key=order.__getitem__)))
    if any(ours is not saved for ours, saved in zip(key_order.keys, keys, strict=True)):
        raise ValueError(
            f"{registry!r} puts the leaves of {show(keys)} in another order; load with a registry whose dict_order "
            "is that of the one that wrote this"
        )
    return key_order


def _load_class(node: dict[str, Any], kind: int, registry: Registry, names: Names) -> _native.Registration:
    name = _take(node, "name", str)
    cls = names.find(name)
    registration = registry._registration_of(cls) if isinstance(cls, type) else None
    if registration is None or registration.kind != kind:
        raise ValueError(
            f"{show(name)} is {show(cls)}, which is not a {KIND_NAMES[kind]} node in {registry!r}; register it as it "
            "was when this was written"
        )
    saved = {field: node.pop(field) for field in ("fields", "static_fields") if field in node}
    if saved != _fields(registration):
        raise ValueError(f"{show_class(cls)} was saved with {show(saved)}, but now has {show(_fields(registration))}")
    return registration


def _check_children(registration: _native.Registration, arity: int, aux: Any) -> None:
    """Only a custom node's own functions know what children and aux data it can have."""
    cls: Any = registration.cls
    structseq = not registration.compare_aux and is_structseq_class(cls)
    if structseq or registration.kind != _native.CUSTOM:
        expected = cls.n_sequence_fields if structseq else len(registration.fields)
        if arity != expected:
            raise ValueError(f"{show_class(cls)} has {expected} children, not {show(arity)}")
    if structseq:
        try:
            registration.unflatten(aux, (0,) * arity)
        except (TypeError, ValueError):
            raise ValueError(f"{show(aux)} are not the hidden fields of {show_class(cls)}") from None


def _load_node(node: Any, registry: Registry, codec: TreeDefCodec) -> Record:
    if node == {"kind": "HOLE"}:
        return Record(_native.CUSTOM, 0, HOLE_REGISTRATION, None)
    if type(node) is not dict:
        raise ValueError(f"expected null or an object, got {show(node)}")
    kind = KINDS_BY_NAME.get(kind_name := _take(node, "kind", str), _native.LEAF)
    if kind == _native.LEAF:
        raise ValueError(f"{show(kind_name)} is not a kind of node")
    if kind not in CLASS_KINDS:
        registry._require_builtin(kind)
    detail: Any = None
    if kind in DICT_KINDS:
        detail = _load_key_order(node, kind, registry, codec)
        arity = len(detail.keys)
    else:
        arity = 0 if kind == _native.NONE else _take(node, "children", int)
    if kind == _native.ORDERED_DICT:
        with codec.taking_containers():
            aux = codec.read(node.pop("aux", None))
    else:
        aux = codec.read(node.pop("aux", None))
    if kind in CLASS_KINDS:
        detail = _load_class(node, kind, registry, codec.names)
        _check_children(detail, arity, aux)
    if node:
        raise ValueError(f"a {kind_name} node has no field {show(next(iter(node)))}")
    return Record(kind, arity, detail, aux)


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def load_document(
    text: str | bytes | bytearray, codec: TreeDefCodec, name: str, *fields: str, newest: int = VERSION
) -> list[list[Any]]:
    """The lists that a document of the format `name` has under these fields."""
    codec.check_length(len(text))
    try:
        document = parse(text, _MAX_BRACKETS, object_pairs_hook=unique_keys, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if type(document) is not dict or document.pop("format", None) != name:
        writer = "TreeDef.to_json" if name == FORMAT else "tree_save"
        raise ValueError(f'it was not written by {writer}, whose objects have "format": "{name}"')
    if not 1 <= (version := _take(document, "version", int)) <= newest:
        raise ValueError(
            f"its format version is {show(version)}, and this freetree reads {newest}; if it is newer, upgrade freetree"
        )
    lists = [_take(document, field, list) for field in fields]
    if document:
        raise ValueError(f"the format has no field {show(next(iter(document)))}")
    return lists


def load_nodes(nodes: list[Any], codec: TreeDefCodec) -> TreeDef:
    registry = codec.names.registry
    if len(nodes) > registry._max_nodes:
        raise ValueError(f"it has more than the registry's max_nodes={registry._max_nodes} nodes")
    records: list[Record] = []
    try:
        for node in nodes:
            records.append(LEAF_RECORD if node is None else _load_node(node, registry, codec))
    except (TypeError, ValueError, ArithmeticError) as error:  # an enum's own code can raise any of these
        raise ValueError(f"in node {len(records)}, {error}") from None
    return _native.assemble(registry, records)


def load(text: str | bytes | bytearray, registry: Registry | None) -> TreeDef:
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(f"from_json takes the JSON as str or bytes, got {type(text).__name__}")
    codec = TreeDefCodec(Names(registry_or_default(registry)))
    try:
        (nodes,) = load_document(text, codec, FORMAT, "nodes")
        return load_nodes(nodes, codec)
    except ValueError as error:
        raise ValueError(f"cannot load the treedef: {error}") from None
