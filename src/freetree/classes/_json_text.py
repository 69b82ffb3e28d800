"""Parsing the JSON of a class, with errors that name the class."""

import json
from typing import Any

from freetree._base.errors import show_class
from freetree._formats import json_text
from freetree.classes._format import MAX_DEPTH

_MAX_BRACKETS = 4 * (MAX_DEPTH + 1)  # a level of values takes at most four, as in {"$any": {"$dict": [[


def parse(text: str | bytes | bytearray, cls: type) -> Any:
    """The JSON value in `text`, from which a `cls` is to be loaded."""
    try:
        return json_text.parse(text, _MAX_BRACKETS, object_pairs_hook=json_text.unique_keys)
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 20]
        found = f"is not JSON at {rest!r}" if rest else "ends too soon" if error.doc.strip() else "is empty"
        message = f"cannot load {show_class(cls)}: the text {found}. {error.msg}"
        raise json.JSONDecodeError(message, error.doc, error.pos) from None
    except UnicodeDecodeError as error:
        raise ValueError(f"cannot load {show_class(cls)}: {error}; save the file as UTF-8") from error
    except RecursionError:
        raise ValueError(
            f"cannot load {show_class(cls)}: the JSON is nested more than {MAX_DEPTH} levels deep"
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot load {show_class(cls)}: {error}") from None
