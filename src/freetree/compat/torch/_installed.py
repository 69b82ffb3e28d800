"""What torch itself knows, if the program has imported it. Nothing here imports it or changes it.

Code that switches to this dialect still meets `torch.Size`, `torch.return_types` and the classes that other
libraries registered with torch, and still gets specs from `torch.export`.
"""

import sys
from typing import Any

from freetree import Registry
from freetree._dialect.registrations import Registration, is_withdrawn
from freetree.compat.torch._rules import Rule
from freetree.compat.torch._types import NodeDef

NO_SERIALIZED_TYPE_NAME_FOUND = "NO_SERIALIZED_TYPE_NAME_FOUND"


def _from_torch(name: str, default: Any) -> Any:
    return getattr(sys.modules.get("torch.utils._pytree"), name, default)


def torch_types() -> list[Any]:
    return list(_from_torch("SUPPORTED_NODES", {}).copy())


def torch_type_named(name: str) -> Any:
    return _from_torch("SERIALIZED_TYPE_TO_PYTHON_TYPE", {}).get(name)


def torch_rule(cls: object) -> Rule | None:
    # A metaclass can make a class unhashable; and one that the bridge sent stays there after it is unregistered here.
    node = _from_torch("SUPPORTED_NODES", {}).get(cls) if type(cls).__hash__ is not None else None
    if node is None or is_withdrawn(node.flatten_fn):
        return None
    _, name, dump, load = _from_torch("SUPPORTED_SERIALIZED_TYPES", {}).get(cls, (None,) * 4)
    return Rule(
        NodeDef(cls, node.flatten_fn, node.unflatten_fn, getattr(node, "flatten_with_keys_fn", None)),  # from 2.3
        None if name == NO_SERIALIZED_TYPE_NAME_FOUND else name,
        dump,
        load,
        constant=cls in _from_torch("CONSTANT_NODES", ()),
    )


def follow_torch(registry: Registry) -> None:
    """torch announces nothing, so its types are watched; or, until it is imported, the imports. Both last for good."""
    registry._follow(_from_torch("SUPPORTED_NODES", sys.modules))


def resolve_with_torch(registry: Registry, cls: type) -> Registration | None:
    follow_torch(registry)
    rule = torch_rule(cls)
    return None if rule is None else rule.registration(derived=True)


def is_torch_spec(value: object) -> bool:
    return isinstance(value, _from_torch("TreeSpec", ()))
