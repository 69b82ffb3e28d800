"""`json.loads`, made to refuse nesting that could overflow the C stack and keys that hide each other."""

import json
import re
from collections import Counter
from itertools import accumulate
from typing import Any

from freetree._errors import show, show_class
from freetree.classes._format import MAX_DEPTH

_MAX_BRACKETS = 4 * (MAX_DEPTH + 1)  # a level of values takes at most four, as in {"$any": {"$dict": [[
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {show(key)} comes twice in one object; remove one")
    return result


class _Parser(json.JSONDecoder):
    def decode(self, s: str, *args: Any, **kwargs: Any) -> Any:
        steps = (1 if bracket in "[{" else -1 for bracket in _NOT_BRACKETS.sub("", s))
        if any(depth > _MAX_BRACKETS for depth in accumulate(steps)):
            raise ValueError(f"the JSON is nested more than {MAX_DEPTH} levels deep")
        return super().decode(s, *args, **kwargs)


def parse(text: str | bytes | bytearray, cls: type) -> Any:
    """The JSON value in `text`, from which a `cls` is to be loaded."""
    try:
        return json.loads(text, cls=_Parser, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 20]
        found = f"is not JSON at {rest!r}" if rest else "ends too soon" if error.doc.strip() else "is empty"
        message = f"cannot load {show_class(cls)}: the text {found}. {error.msg}"
        raise json.JSONDecodeError(message, error.doc, error.pos) from None
    except UnicodeDecodeError as error:
        raise ValueError(f"cannot load {show_class(cls)}: {error}; save the file as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot load {show_class(cls)}: {error}") from None
