"""Treedefs as JAX's protocol buffer messages."""

from functools import cache
from typing import Any

from freetree import Registry, TreeDef
from freetree._dialect import (
    LEAF,
    Node,
    NodeKind,
    dict_node,
    fold,
    node_class,
    show,
    show_class,
    show_path,
)
from freetree.compat.jax._nodes import JaxRuntimeError, from_post_order

_CODES = {NodeKind.LEAF: 1, NodeKind.LIST: 2, NodeKind.NONE: 3, NodeKind.TUPLE: 4, NodeKind.DICT: 5}
_KINDS = {code: kind for kind, code in _CODES.items()}


@cache
def _message_classes() -> dict[str, Any]:
    """All of them, since protobuf 4.22 crashes once the class of a nested message has been collected."""
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool
        from google.protobuf.message_factory import GetMessageClass
    except ImportError as error:
        raise ImportError("this needs the protobuf package, 4.22 or later: pip install 'freetree[protobuf]'") from error

    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    file = descriptor_pb2.FileDescriptorProto(name="treedef.proto", syntax="proto3")
    keys, node, treedef = (file.message_type.add(name=name).field for name in ("Keys", "Node", "TreeDef"))
    keys.add(name="indices", number=1, label=many, type=field.TYPE_UINT32)
    node.add(name="arity", number=1, label=one, type=field.TYPE_UINT32)
    node.add(name="kind", number=2, label=one, type=field.TYPE_INT32)
    node.add(name="keys", number=3, label=one, type=field.TYPE_MESSAGE, type_name=".Keys")
    treedef.add(name="nodes", number=1, label=many, type=field.TYPE_MESSAGE, type_name=".Node")
    treedef.add(name="key_table", number=2, label=many, type=field.TYPE_STRING)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return {kind.name: GetMessageClass(pool.FindMessageTypeByName(kind.name)) for kind in file.message_type}


def _obstacle(record: Node) -> str | None:
    if record.kind not in _CODES:
        name = show_class(node_class(record))
        return f"User-defined nodes are not supported by the protobuf format, and there is the node {name}"
    for key in record.detail.keys if record.kind == NodeKind.DICT else ():
        if not isinstance(key, str):
            return f"Only string keys are supported by the protobuf format, and there is the key {show(key)}"
    return None


def serialize(treedef: TreeDef) -> bytes:
    records = treedef._records()
    for position, record in enumerate(records):
        if obstacle := _obstacle(record):
            raise ValueError(
                f"{obstacle} at {show_path(treedef._paths((position,), of_nodes=True)[0])}; pickle has no such limit"
            )
    message = _message_classes()["TreeDef"]()
    table: dict[str, int] = {}

    def add(record: Node, children: object = None) -> None:
        node = message.nodes.add(arity=record.arity, kind=_CODES[record.kind])
        if record.kind == NodeKind.DICT and record.arity:
            node.keys.indices.extend([table.setdefault(str.__str__(key), len(table)) for key in record.detail.keys])

    fold(records, lambda: add(LEAF), add)
    message.key_table.extend(table)
    data: bytes = message.SerializeToString()
    return data


def _record(node: Any, table: list[str]) -> Node:
    if node.kind not in _KINDS:
        raise ValueError(f"invalid node type {node.kind}")
    if _KINDS[node.kind] != NodeKind.DICT:
        return Node(_KINDS[node.kind], node.arity)
    if any(index >= len(table) for index in node.keys.indices):
        raise ValueError(f"a dict's key index is out of range for a table of {len(table)} keys")
    return dict_node(NodeKind.DICT, node.arity, [table[index] for index in node.keys.indices])


def deserialize(registry: Registry, data: bytes) -> Any:
    if not isinstance(data, bytes):
        raise TypeError(f"expected the bytes from serialize_using_proto, got {type(data).__name__}")
    message = _message_classes()["TreeDef"]()
    from google.protobuf.message import DecodeError

    try:
        message.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise JaxRuntimeError("Could not deserialize the treedef: the bytes are not its protobuf message") from error
    table = list(message.key_table)
    try:
        return from_post_order(registry, [_record(node, table) for node in message.nodes])
    except ValueError as error:
        raise ValueError(f"Malformed pytree proto: {error}") from error
