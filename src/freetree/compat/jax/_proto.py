"""Treedefs as JAX's protocol buffer messages."""

from functools import cache
from typing import Any

from freetree import _native
from freetree._base.errors import show, show_class, show_path
from freetree._core.records import LEAF_RECORD, Record, fold, node_class
from freetree._core.registry import Registry
from freetree.compat.jax._nodes import JaxRuntimeError, dict_record, from_post_order

_CODES = {_native.LEAF: 1, _native.LIST: 2, _native.NONE: 3, _native.TUPLE: 4, _native.DICT: 5}
_KINDS = {code: kind for kind, code in _CODES.items()}


@cache
def _message_class() -> Any:
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    except ImportError as error:
        raise ImportError("this needs the protobuf package: pip install 'freetree[protobuf]'") from error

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
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("TreeDef"))


def _obstacle(record: Record) -> str | None:
    if record.kind not in _CODES:
        name = show_class(node_class(record))
        return f"User-defined nodes are not supported by the protobuf format, and there is the node {name}"
    for key in record.detail.keys if record.kind == _native.DICT else ():
        if not isinstance(key, str):
            return f"Only string keys are supported by the protobuf format, and there is the key {show(key)}"
    return None


def serialize(treedef: _native.TreeDefCore) -> bytes:
    records = treedef._records()
    for position, record in enumerate(records):
        if obstacle := _obstacle(record):
            raise ValueError(
                f"{obstacle} at {show_path(treedef._paths((position,), of_nodes=True)[0])}; pickle has no such limit"
            )
    message = _message_class()()
    table: dict[str, int] = {}

    def add(record: Record, children: object = None) -> None:
        kind, arity, detail, _ = record
        node = message.nodes.add(arity=arity, kind=_CODES[kind])
        if kind == _native.DICT and arity:
            node.keys.indices.extend([table.setdefault(str.__str__(key), len(table)) for key in detail.keys])

    fold(records, lambda: add(LEAF_RECORD), add)
    message.key_table.extend(table)
    data: bytes = message.SerializeToString()
    return data


def _record(node: Any, table: list[str]) -> Record:
    if node.kind not in _KINDS:
        raise ValueError(f"invalid node type {node.kind}")
    if _KINDS[node.kind] != _native.DICT:
        return Record(_KINDS[node.kind], node.arity)
    if any(index >= len(table) for index in node.keys.indices):
        raise ValueError(f"a dict's key index is out of range for a table of {len(table)} keys")
    return dict_record(_native.DICT, node.arity, [table[index] for index in node.keys.indices])


def deserialize(registry: Registry, data: bytes) -> Any:
    if not isinstance(data, bytes):
        raise TypeError(f"expected the bytes from serialize_using_proto, got {type(data).__name__}")
    message = _message_class()()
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
