"""Which fields of a dataclass or attrs class are data, and which are static."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from freetree._errors import show, show_class
from freetree._fields import fields_registration, is_namedtuple_class, namedtuple_registration
from freetree._native import Registration


class Field(NamedTuple):
    name: str
    keyword: str | None  # in the constructor, if that takes it
    metadata: Mapping[str, Any]


def declared_fields(cls: type) -> list[Field] | None:
    """The fields of a dataclass or attrs class in declaration order, or None for another class."""
    if hasattr(cls, "__dataclass_fields__"):
        import dataclasses

        return [Field(f.name, f.name if f.init else None, f.metadata) for f in dataclasses.fields(cls)]
    if hasattr(cls, "__attrs_attrs__"):
        return [Field(a.name, a.alias if a.init else None, a.metadata) for a in cls.__attrs_attrs__]
    return None


def _names(given: Iterable[str], argument: str) -> list[str]:
    names = list(given)
    if isinstance(given, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be a list of field names, got {show(given)}")
    return names


def _check_lists(cls: type, listed: list[str], fields: list[Field]) -> None:
    declared = [field.name for field in fields]
    problems = {
        "listed twice": sorted({name for name in listed if listed.count(name) > 1}),
        "missing": [name for name in declared if name not in listed],
        "not such a field": [name for name in listed if name not in declared],
    }
    if found := "; ".join(f"{problem}: {names}" for problem, names in problems.items() if names):
        raise ValueError(f"data_fields and meta_fields must name each field of {show_class(cls)} once; {found}")


def dataclass_registration(
    cls: type,
    data_fields: Iterable[str] | None = None,
    meta_fields: Iterable[str] | None = None,
    rebuild: str = "fields",
    *,
    serialized_name: str | None = None,
    derived: bool = False,
) -> Registration:
    if rebuild not in ("fields", "init"):
        raise ValueError(f'rebuild must be "fields" or "init", got {show(rebuild)}')
    by_init = rebuild == "init"
    fields = declared_fields(cls)
    if fields is not None and by_init:
        fields = [field for field in fields if field.keyword]  # the constructor makes the others again

    if data_fields is not None and meta_fields is not None:
        data, static = _names(data_fields, "data_fields"), _names(meta_fields, "meta_fields")
        if fields is None:
            fields = [Field(name, name, {}) for name in dict.fromkeys(data + static)]
        _check_lists(cls, data + static, fields)
    elif data_fields is not None or meta_fields is not None:
        raise TypeError("data_fields and meta_fields must both be given, or neither")
    elif fields is not None:
        data = [field.name for field in fields if not field.metadata.get("static")]
        static = [field.name for field in fields if field.metadata.get("static")]
    elif is_namedtuple_class(cls):
        return namedtuple_registration(cls, call_class=by_init, serialized_name=serialized_name, derived=derived)
    else:
        raise TypeError(
            f"{show_class(cls)} is not a dataclass or attrs class; apply @dataclass first, or give both "
            "data_fields and meta_fields"
        )

    keywords = {field.name: field.keyword or field.name for field in fields}
    return fields_registration(
        cls,
        data,
        static,
        declared=list(keywords),
        init_names=[keywords[name] for name in data + static] if by_init else None,
        serialized_name=serialized_name,
        derived=derived,
    )
