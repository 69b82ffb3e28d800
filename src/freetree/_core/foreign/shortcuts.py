"""Shortcuts for JAX's nodes that are plain records of fields: its dataclasses, and Equinox's modules.

JAX does not tell how it takes a class apart. So once a class is known to be of one of those kinds, whose flattening
only reads attributes, JAX is given a blank instance with a marker in each field, and the markers show the layout.
Every doubt ends in no shortcut, and JAX's own functions are then called for each object.
"""

import dataclasses
import inspect
import sys
from typing import Any, NamedTuple, cast

from freetree import _native
from freetree._base.imported import attribute_of, version_of
from freetree._core.rules.dataclasses import has_plain_init, init_only_stores
from freetree._core.rules.fields import Guard, allocate, class_attribute, fields_registration
from freetree._native import Registration

# The releases that are known to flatten and rebuild a record as described here: the first, and the next series.
_KNOWN = {"jax": ((0, 8), (0, 13)), "equinox": ((0, 13, 3), (0, 14))}
_JAX_DATACLASS = 7  # the kind of node, as it stands in JAX's pickles
_NOTHING = object()


class _Layout(NamedTuple):
    data: tuple[str, ...]
    static: tuple[str, ...]
    prefix: tuple[Any, ...]  # what comes before the static values in the aux data


def _is_known(library: str) -> bool:
    first, unknown = _KNOWN[library]
    return first <= version_of(library) < unknown


def _has_descriptor(cls: type, name: str, *, slots: bool) -> bool:
    """Whether getting or setting the attribute runs more than a store. A slot counts only if `slots` is set."""
    attribute = class_attribute(cls, name)
    return inspect.isdatadescriptor(attribute) and (slots or not inspect.ismemberdescriptor(attribute))


def _probe(util: Any, cls: type) -> _Layout | None:
    if class_attribute(cls, "__del__") is not None:
        return None
    try:
        blank: Any = object.__new__(cls)
    except TypeError:  # it is abstract, or extends a built-in type
        return None
    markers = {field.name: object() for field in dataclasses.fields(cls)}
    names = {id(marker): name for name, marker in markers.items()}
    try:
        for name, marker in markers.items():
            object.__setattr__(blank, name, marker)
        pairs, aux = util.default_registry.flatten_one_level_with_keys(blank)
    except AttributeError:
        return None
    if not all(id(child) in names and key == util.GetAttrKey(names[id(child)]) for key, child in pairs):
        return None
    static = tuple(names[id(value)] for value in aux if id(value) in names)
    prefix = aux[: len(aux) - len(static)]
    data = tuple(names[id(child)] for _, child in pairs)
    is_plain = len({*data, *static}) == len(data + static) and not any(id(value) in names for value in prefix)
    return _Layout(data, static, prefix) if is_plain else None


def _is_jax_dataclass(util: Any, cls: type) -> bool:
    leaf, make_treedef = util.tree_structure(0), util.PyTreeDef.from_node_data_and_children
    count = sum(field.init for field in dataclasses.fields(cls))
    for statics in range(count + 1):
        try:
            treedef = make_treedef(util.default_registry, (cls, (None,) * statics), [leaf] * (count - statics))
        except ValueError:  # some releases check a dataclass's numbers of fields
            continue
        return bool(treedef.__getstate__()[1][-1][0] == _JAX_DATACLASS)
    return False


def _dataclass_shortcut(util: Any, cls: type, names: list[str]) -> dict[str, Any]:
    """JAX gets each field as an attribute, and calls the class with them as keywords."""
    if (
        class_attribute(cls, "__getattribute__") is not object.__getattribute__
        or class_attribute(cls, "__getattr__") is not None
        or not has_plain_init(cls)
        or any(_has_descriptor(cls, name, slots=False) for name in names)
        or not _is_jax_dataclass(util, cls)
        or (layout := _probe(util, cls)) is None
        or layout.prefix
    ):
        return {}
    data, static, _ = layout
    options = {"shortcut_aux": (), "shortcut_unless": _NOTHING}
    if not init_only_stores(cls, data + static):
        return options | {"shortcut": fields_registration(cls, data, static, init_names=data + static)}
    if "__post_init__" in class_attribute(cls, "__init__").__code__.co_names:
        options["shortcut_then"] = "__post_init__"
    return options | {"shortcut": fields_registration(cls, data, static, declared=names, guarded=False)}


def _rebuilds_by_storing(util: Any, cls: type, fields: tuple[str, ...]) -> bool:
    markers = [(name, object()) for name in fields]
    return list(vars(util.tree_map(lambda marker: marker, allocate(cls, markers))).items()) == markers


def _equinox_shortcut(util: Any, module: type, cls: type, names: list[str]) -> dict[str, Any]:
    """Equinox reads `__dict__`, and stores the data fields and then the static ones in a blank instance.

    Its aux data starts with a marker, which also stands for a field that is unset. That marker gives way to more
    when `__dict__` holds anything but the fields, and such an instance is left to Equinox.
    """
    if (
        not _is_known("equinox")
        or class_attribute(cls, "__getattribute__") is not class_attribute(module, "__getattribute__")
        or not inspect.isgetsetdescriptor(class_attribute(cls, "__dict__"))
        or any(_has_descriptor(cls, name, slots=True) for name in names)
        or (layout := _probe(util, cls)) is None
        or len(layout.prefix) != 1
        or len(layout.data + layout.static) != len(names)
        or not _rebuilds_by_storing(util, cls, layout.data + layout.static)
    ):
        return {}
    fields = tuple(map(sys.intern, layout.data + layout.static))
    shortcut = Registration(
        cls,
        _native.DATACLASS,
        fields=layout.data,
        static_fields=layout.static,
        storage=tuple((name, position, None) for position, name in enumerate(fields)),
        direct=True,
        guard=cast("Any", Guard(fields, (), "__init__")),
    )
    return {"shortcut": shortcut, "shortcut_aux": layout.prefix, "shortcut_unless": layout.prefix[0]}


def find_shortcut(util: Any, cls: type) -> dict[str, Any]:
    """The shortcut options for the registration of one of JAX's node types, or none. `util` is `jax.tree_util`."""
    if not dataclasses.is_dataclass(cls) or not _is_known("jax"):
        return {}
    names = [field.name for field in dataclasses.fields(cls)]
    module = attribute_of("equinox", "Module")
    if module is not None and module in cls.__mro__:  # its metaclass has registered it, and JAX allows no second time
        return _equinox_shortcut(util, module, cls, names)
    return _dataclass_shortcut(util, cls, names)


def describe_shortcut(registration: Registration) -> tuple[Any, ...] | None:
    """All that can differ between two shortcuts for one class, as its hooks change."""
    shortcut = registration.shortcut
    return None if shortcut is None else (shortcut.storage, shortcut.call_class, registration.shortcut_then)
