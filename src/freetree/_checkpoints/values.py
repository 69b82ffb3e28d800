"""The values that a checkpoint's record can hold: leaves that are not arrays, keys, and static data."""

from datetime import datetime, time, timezone
from enum import Enum
from functools import partial
from typing import Any

from freetree._arrays.facts import is_array
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import clip, show, show_class
from freetree._core.registry import default_registry
from freetree._core.trees import tree_leaves
from freetree._formats.forms import CLASS_FORMS, CONTAINER_FORMS, TREEDEF_FORMS, TreeDefCodec
from freetree._formats.names import Names, Origins, origin
from freetree._formats.text_forms import TEXT_FORMS
from freetree._formats.values import Form, form_of

LIKE = "like"  # the tag of what is not stored, and has to come from a template


class _Names(Names):
    """A node class, enum or namedtuple that has no name goes by its module and qualified name."""

    lenient = False  # whether that will do even if the class cannot be found by it

    def __init__(self) -> None:
        super().__init__(default_registry)
        self._origins = Origins(default_registry)

    def _claim_by_origin(self, name: str) -> bool:
        if name not in self.claimants and (cls := self._origins.find(name, any_node=True)) is not None:
            self.claimants[name] = [cls]
        return name in self.claimants

    def find(self, name: str) -> Any:
        if not self._claim_by_origin(name):
            raise ValueError(
                f"nothing is named {show(name)}; import the module that defines or registers it, or pass like= a "
                "tree with the same flat names"
            )
        return super().find(name)

    def name_of(self, named: Any, name: str | None = None) -> str:
        if name is None and id(named) not in self._name_by_id and self._claim_by_origin(origin(named)):
            name = origin(named)
        try:
            return super().name_of(named, name)
        except ValueError:
            if self.lenient and isinstance(named, type) and (issubclass(named, Enum) or self.registry.is_node(named)):
                return origin(named)
            raise


def _zone_name(moment: datetime | time) -> str | None:
    """The name of a fixed time zone that was given one."""
    zone = moment.tzinfo
    named = type(zone) is timezone and zone.tzname(None) != timezone(zone.utcoffset(None)).tzname(None)
    return moment.tzname() if named else None


def _write_moment(codec: "RecordCodec", moment: datetime | time) -> tuple[Any, bool, str | None]:
    form = form_of(moment, TEXT_FORMS)
    assert form is not None
    return form.write(moment), bool(moment.fold), _zone_name(moment)


def _read_moment(codec: "RecordCodec", written: Any, fold: bool, zone: str | None) -> Any:
    (moment,) = codec.each(codec.read, [written])
    if not isinstance(moment, datetime | time):
        raise ValueError(f"expected a time, got {show(moment)}")
    offset = moment.utcoffset()
    return moment.replace(
        fold=int(fold), tzinfo=moment.tzinfo if zone is None or offset is None else timezone(offset, zone)
    )


def _refuse_like(codec: "RecordCodec", what: str) -> Any:
    raise ValueError(f"{clip(what, 200)} was not stored, and has to come from a template; pass like=")


class TooLong(ValueError):
    """The one reason for which even a structure is refused."""


class RecordCodec(TreeDefCodec):
    forms = (
        *TREEDEF_FORMS[:-1],
        *CONTAINER_FORMS,
        *(form for form in CLASS_FORMS if form.tag not in ("$float", "$bytes")),
        Form(
            {"$moment": dict, "fold": bool, "zone": str | None},
            lambda value: type(value) in (datetime, time) and bool(value.fold or _zone_name(value) is not None),
            _write_moment,
            _read_moment,
        ),
        *TEXT_FORMS,
        TREEDEF_FORMS[-1],  # anything else that is callable
        Form({LIKE: str}, lambda _: False, lambda *_: (), _refuse_like),
    )
    advice = "register its class as a node, or put a number, text or an array in its place"
    names: _Names

    def __init__(self) -> None:
        super().__init__(_Names())

    def check_length(self, length: int) -> None:
        if length > self.max_length:
            raise TooLong(
                f"what is not in arrays is longer than the limit of {self.max_length:,} characters of JSON; keep long "
                "lists of numbers, and bytes, in arrays"
            )

    def write(self, value: Any) -> Any:
        try:
            if type(value) is not str and (NUMPY.owns(value) or NUMPY.is_scalar(value)):
                self.count(value.nbytes)
                if isinstance(value, str | bytes) and value[-1:] in ("\0", b"\0"):
                    raise ValueError("NumPy would drop the NULs at the end of its text; store a str or bytes")
            return super().write(value)
        except ValueError as error:
            if isinstance(error, TooLong) or not self.names.lenient:
                raise
            return _from_like(value)

    def write_leaf(self, leaf: Any) -> Any:
        """A function that has no name comes from `like`. Anything else is stored, or raises ValueError."""
        try:
            return self.write(leaf)
        except ValueError as error:
            if isinstance(error, TooLong) or not callable(leaf):
                raise
            if not _is_function(leaf):
                raise ValueError(
                    f"the {show_class(type(leaf))} there has more to it than a function; {self.advice}"
                ) from None
            return _from_like(leaf)


def _is_function(value: Any) -> bool:
    """Not an object that is merely callable, such as a layer, which has state to lose."""
    if isinstance(value, partial):
        return _is_function(value.func) and not any(map(is_array, tree_leaves((value.args, value.keywords))))
    return callable(value) and isinstance(getattr(value, "__name__", None), str)


def _from_like(value: Any) -> dict[str, str]:
    name = getattr(value, "__name__", None) if callable(value) else None
    return {LIKE: f"the function {clip(name, 80)}" if isinstance(name, str) else f"a {show_class(type(value))}"}


def is_from_like(written: Any) -> bool:
    return type(written) is dict and written.keys() == {LIKE}
