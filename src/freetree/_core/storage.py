"""What registries and treedefs ask of the stored formats, which stand a floor above them and plug in here."""

from collections.abc import Callable
from typing import Any


class Storage:
    """`_formats/plug.py` sets every attribute when freetree is imported."""

    reduce: Callable[[Any], tuple[Any, ...]]  # a treedef's __reduce__
    to_json: Callable[[Any], str]
    from_json: Callable[[Any, Any], Any]  # of the text and a registry
    claim_name: Callable[
        [Any, Any, str, int], None
    ]  # of a registry, a class or function, its name and the claim's date


storage = Storage()
