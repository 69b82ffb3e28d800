"""What models.v1.protocol5.pickle holds the treedef of. The file names classes in this module, so only add to it."""

from types import SimpleNamespace

import msgspec
import pydantic

from freetree import Registry, resolve_models

REGISTRY = Registry(name="stored-models")
REGISTRY.add_resolver(resolve_models)


class Adam(pydantic.BaseModel, extra="allow"):
    rate: float = 0.1
    _step: int = 0


class Span(msgspec.Struct):
    start: int
    stop: object = msgspec.UNSET


TREE = SimpleNamespace(z=Adam(warmup=1), a=Span(2))
TREE.z._step = 3
