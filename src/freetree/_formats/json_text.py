"""Parsing JSON that is not trusted: no nesting that could overflow the C stack, and no keys that hide each other."""

import json
import re
from collections import Counter
from itertools import accumulate
from typing import Any

from freetree._base.errors import show

_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`."""
    result = dict(pairs)
    if len(result) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {show(key)} comes twice in one object; remove one")
    return result


class _ShallowParser(json.JSONDecoder):
    def __init__(self, *, max_brackets: int, **options: Any) -> None:
        super().__init__(**options)
        self._max_brackets = max_brackets

    def decode(self, s: str, *args: Any, **kwargs: Any) -> Any:
        if self._max_brackets + 1 in accumulate(map(_STEPS.__getitem__, _NOT_BRACKETS.sub("", s))):
            raise RecursionError(f"the JSON has more than {self._max_brackets} brackets open at once")
        return super().decode(s, *args, **kwargs)


def parse(text: str | bytes | bytearray, max_brackets: int, **options: Any) -> Any:
    """`json.loads`, which raises RecursionError if more than `max_brackets` are ever open."""
    return json.loads(text, cls=_ShallowParser, max_brackets=max_brackets, **options)
