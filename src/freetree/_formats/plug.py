"""Gives registries and treedefs their stored forms. Each format is imported when it is first used."""

from typing import Any

from freetree._base.shutdown import allow_imports
from freetree._core.storage import storage
from freetree._formats import treedef_pickle


def _reduce(treedef: Any) -> tuple[Any, ...]:
    return treedef_pickle.load, treedef_pickle.dump(treedef)


def _to_json(treedef: Any) -> str:
    allow_imports()
    from freetree._formats.treedef_json import dump

    return dump(treedef)


def _from_json(text: Any, registry: Any) -> Any:
    allow_imports()
    from freetree._formats.treedef_json import load

    return load(text, registry)


def _claim_name(registry: Any, named: Any, name: str, date: int) -> None:
    allow_imports()
    from freetree._formats.names import claim

    claim(registry, named, name, date)


storage.reduce, storage.to_json, storage.from_json, storage.claim_name = _reduce, _to_json, _from_json, _claim_name
