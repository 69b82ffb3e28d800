"""Docstrings are written for `help`. This marks up what Markdown would misread in them."""

import re
from typing import Any

import griffe

_EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
_TERMS = re.compile(r"^(\S.*:)\n((?:    .*(?:\n|$))+)", re.MULTILINE)  # "Args:" and the like


def _as_list(found: re.Match[str]) -> str:
    heading, terms = found.groups()
    return heading + "\n\n" + re.sub(r"^    ([*\w]+):", r"- `\1`:", terms, flags=re.MULTILINE)


class AsMarkdown(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """mkdocstrings looks for a class's arguments only in `__init__`."""
        if "__new__" in cls.members:
            cls.members.setdefault("__init__", cls.members["__new__"])

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is not None:
            prose, prompt, rest = obj.docstring.value.partition(">>> ")
            text = _TERMS.sub(_as_list, prose) + prompt + rest
            obj.docstring.value = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", text)
