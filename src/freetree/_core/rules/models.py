"""The resolver for pydantic models, msgspec structs and namespaces. It imports neither library."""

from collections.abc import Callable, Collection
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from freetree import _native
from freetree._base.errors import show, show_class
from freetree._base.imported import attribute_of
from freetree._base.shutdown import allow_imports
from freetree._core.key_order import order_keys
from freetree._core.rules.fields import attributes_of, class_attribute, is_disposable, slots_of
from freetree._core.rules.model_state import ModelState
from freetree._native import GetAttrKey, Registration

_EXTRAS, _GIVEN, _PRIVATE = "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__"
_CACHED_HASH = "__msgspec_cached_hash__"


@cache
def _generic_alloc() -> Callable[[type, int], Any]:
    allow_imports()
    import ctypes

    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_ssize_t)
    return signature(("PyType_GenericAlloc", ctypes.pythonapi))


def _new_struct(cls: type) -> Any:
    """A struct has no `__new__`, and calling its class would run `__post_init__`."""
    return _generic_alloc()(cls, 0)


class _Model:
    """How one class is taken apart. If it declares no fields, as a namespace does not, every attribute is a child."""

    def __init__(self, cls: type, new: Callable[[Any], Any], declared: Collection[str] | None, sort: bool) -> None:
        self._cls, self._new, self._sort = cls, new, sort
        self._is_open = declared is None
        self._declared = tuple(declared or ())
        # A class attribute may hide a slot, as RootModel's do. The value is then in the __dict__, if anywhere.
        slots = {slot.__name__: slot for slot in slots_of(cls) if slot.__name__ != _CACHED_HASH}
        self._slots = {name: slot for name, slot in slots.items() if class_attribute(cls, name) is slot}
        self._hidden_slots = slots.keys() - self._slots.keys()

    def _arrange(self, names: Collection[Any]) -> tuple[Any, ...]:
        keys = tuple(names)
        return tuple(keys[index] for index in order_keys(keys)) if self._sort and len(keys) > 1 else keys

    def flatten(self, model: Any) -> tuple[list[Any], ModelState]:
        held = attributes_of(model, self._slots.values())
        extras, given, private = (held.pop(name, None) for name in (_EXTRAS, _GIVEN, _PRIVATE))
        children = {name: held.pop(name) for name in self._declared if name in held}
        hidden = {name: value for name, value in held.items() if not is_disposable(self._cls, name)}
        if self._is_open:
            children, hidden = hidden, {}
        more = dict(extras or {})
        state = ModelState(
            fields=self._arrange(children) if self._is_open else tuple(children),
            extras=self._arrange(more),
            order=tuple(children if self._is_open else more),
            declared=self._declared,
            hidden=tuple(hidden.items()),
            given=None if given is None else tuple(sorted(given.copy())),
            private=None if private is None else tuple(private.copy().items()),
            takes_extras=extras is not None,
        )
        return [*(children[name] for name in state.fields), *(more[name] for name in state.extras)], state

    def flatten_with_keys(self, model: Any) -> tuple[list[tuple[GetAttrKey, Any]], ModelState]:
        children, state = self.flatten(model)
        return list(zip(map(GetAttrKey, map(str, state.fields + state.extras)), children, strict=True)), state

    def unflatten(self, state: ModelState, children: tuple[Any, ...]) -> Any:
        if state.declared != self._declared:  # a stored treedef's
            raise ValueError(
                f"{show_class(self._cls)} was saved with the fields {show(state.declared)}, but now has "
                f"{show(self._declared)}"
            )
        held = dict.fromkeys(state.order if self._is_open else ())
        held.update(zip(state.fields, children[: len(state.fields)], strict=True))
        held.update(state.hidden)
        if state.given is not None:
            extras = dict.fromkeys(state.order)
            extras.update(zip(state.extras, children[len(state.fields) :], strict=True))
            held[_EXTRAS] = extras if state.takes_extras else None
            held[_GIVEN] = set(state.given)
            held[_PRIVATE] = None if state.private is None else dict(state.private)
        model = self._new(self._cls)
        for name, value in held.items():
            if name in self._slots:
                self._slots[name].__set__(model, value)
            elif value is not None or name not in self._hidden_slots:
                object.__getattribute__(model, "__dict__")[name] = value
        return model


def _extends(cls: type, module: str, name: str) -> bool:
    return attribute_of(module, name) in cls.__mro__


def _resolve(cls: Any, sort: bool) -> Registration | None:
    if _extends(cls, "pydantic.main", "BaseModel") and hasattr(cls, "model_fields"):
        model = _Model(cls, object.__new__, cls.model_fields, sort)
    elif _extends(cls, "msgspec", "Struct"):
        model = _Model(cls, _new_struct, cls.__struct_fields__, sort)
    elif _extends(cls, "msgspec", "UnsetType"):  # like None, it holds no leaf
        return Registration(cls, _native.CUSTOM, lambda _: ((), None), lambda *_: cls(), derived=True)
    elif cls.__name__.lower() == "sentinel" and cls.__module__ in ("builtins", "typing_extensions"):  # pydantic.MISSING
        return Registration(cls, _native.CUSTOM, lambda value: ((), value), lambda value, _: value, derived=True)
    elif SimpleNamespace in cls.__mro__:
        model = _Model(cls, SimpleNamespace.__new__, None, sort)
    elif _extends(cls, "argparse", "Namespace") and not issubclass(cls, dict):
        model = _Model(cls, object.__new__, None, sort)
    else:
        return None
    flatten = partial(model.flatten)
    if sort:  # what a registry with dict_order="insertion" takes instead
        vars(flatten)["_in_insertion_order"] = partial(_resolve, cls, False)
    return Registration(cls, _native.CUSTOM, flatten, model.unflatten, model.flatten_with_keys, derived=True)


def resolve_models(cls: type) -> Registration | None:
    """A resolver that makes nodes of pydantic models, msgspec structs, `SimpleNamespace` and `argparse.Namespace`.

    The children are the fields and then any extras. Rebuilding validates nothing, and keeps private attributes and
    the set of fields given.

    >>> from types import SimpleNamespace
    >>> from freetree import Registry, tree_map
    >>> registry = Registry()
    >>> registry.add_resolver(resolve_models)
    >>> tree_map(abs, SimpleNamespace(rate=-0.5, betas=(-1, 2)), registry=registry)
    namespace(rate=0.5, betas=(1, 2))
    """
    return _resolve(cls, sort=True)
