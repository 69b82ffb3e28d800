"""One pattern over flat names, such as "h.{n}.attn.**", as a regular expression that takes linear time.

The expression is matched against the name with a separator put before it, so that every part starts with one. Whatever
lies between two wildcards is taken at the first place where it fits, inside an atomic group. That loses no match,
since the next wildcard can absorb the difference, and it leaves nothing to backtrack into.
"""

import re
from collections.abc import Sequence

from freetree._base.errors import show

WILDCARD = re.compile(r"(\*|\{[^\W\d]\w*\})")


class Glob:
    """`wildcards` holds "**", "*" or "{name}" for each group of a match. A "**" captures its leading separator too."""

    def __init__(self, pattern: str, separator: str) -> None:
        self.wildcards: list[str] = []
        self._separator = separator
        mark = re.escape(separator)
        self._guard = f"(?!{mark})" if len(separator) > 1 else ""  # a letter of the separator may be part of a name
        self._letter = f"{self._guard}." if self._guard else f"[^{mark}]"
        self._start, self._end = mark, rf"(?={mark}|\Z)"
        runs = [""]  # of parts, between one ** and the next
        for part in split(pattern, separator):
            if part == "**":
                self.wildcards.append(part)
                runs.append("")
            else:
                runs[-1] += self._part(part)
        named = [wildcard for wildcard in self.wildcards if wildcard.startswith("{")]
        if len(set(named)) < len(named):
            raise ValueError(f"the pattern {show(pattern)} uses one {{name}} twice; give each a name of its own")
        self._match = re.compile(_chain(runs, f"(?>{mark}(?:{self._letter})*)", r"\Z"), re.DOTALL).match

    def _part(self, part: str) -> str:
        pieces = WILDCARD.split(part)
        self.wildcards += pieces[1::2]
        fixed = ["".join(self._guard + re.escape(letter) for letter in piece) for piece in pieces[::2]]
        return self._start + _chain(fixed, self._letter, self._end)

    def match(self, name: str) -> re.Match[str] | None:
        return self._match(self._separator + name)

    def find(self, names: Sequence[str]) -> list[int]:
        """The indices of the names that match."""
        match, separator = self._match, self._separator
        return [index for index, name in enumerate(names) if match(separator + name)]


def _chain(fixed: list[str], step: str, end: str) -> str:
    """An expression for the `fixed` ones in order and then `end`, which captures any number of `step` between each."""
    first, *others = *fixed[:-1], fixed[-1] + end
    return first + "".join(f"(?>((?:{step})*?){other})" for other in others)


def split(pattern: str, separator: str) -> list[str]:
    parts = pattern.split(separator)
    if any("**" in part and part != "**" for part in parts):
        raise ValueError(
            f"in the pattern {show(pattern)}, ** must stand alone between separators, as in "
            f"{separator.join(['**', 'weight'])!r}; use * within a part"
        )
    return parts
