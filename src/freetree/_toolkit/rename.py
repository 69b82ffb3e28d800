"""New flat names for old, by a function or by rules. No value is looked at."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from freetree._base.errors import show
from freetree._core.globs import WILDCARD, Glob, split

Rename: TypeAlias = Mapping[str, str | None] | Callable[[str], str | None]


class _Rule:
    """A pattern, and the new name for what it matches. Each `*` and `**` there is the pattern's, in order."""

    def __init__(self, pattern: str, target: str | None, separator: str) -> None:
        self.glob = Glob(pattern, separator)
        self._separator = separator
        self._pieces: list[str | int] | None = None  # text and groups of the match, from a leading separator on
        if target is None:
            return
        groups: dict[str, list[int]] = {}
        for group, wildcard in enumerate(self.glob.wildcards, 1):
            groups.setdefault(wildcard, []).append(group)

        def group_of(wildcard: str) -> int:
            if not groups.get(wildcard):
                raise ValueError(f"the new name {show(target)} has a {wildcard} that {show(pattern)} does not supply")
            return groups[wildcard][0] if wildcard.startswith("{") else groups[wildcard].pop(0)

        self._pieces = []
        for part in split(target, separator):
            if part == "**":
                self._pieces.append(group_of(part))
            else:
                pieces = enumerate(WILDCARD.split(part))
                self._pieces += separator, *(group_of(piece) if index % 2 else piece for index, piece in pieces)

    def fill(self, group: Callable[[int], str]) -> str | None:
        if self._pieces is None:
            return None
        name = "".join([piece if isinstance(piece, str) else group(piece) for piece in self._pieces])
        return name.removeprefix(self._separator)


def _by_rules(rules: Mapping[str, str | None], separator: str) -> Callable[[str], str | None]:
    wild: list[_Rule] = []
    exact: dict[str, tuple[int, str | None]] = {}  # with how many wild rules come first; a table may list every name
    for pattern, target in rules.items():
        if not isinstance(pattern, str) or not isinstance(target, str | None):
            raise TypeError(f"a rename rule maps a pattern to a str or None, got {show(pattern)}: {show(target)}")
        if pattern.startswith("!") and WILDCARD.search(pattern):
            raise ValueError(
                f"a rename rule cannot exclude, as {show(pattern)} would; put first a rule that maps those names to "
                "themselves"
            )
        if WILDCARD.search(pattern) or WILDCARD.search(target or ""):
            wild.append(_Rule(pattern, target, separator))
        else:
            exact[pattern] = len(wild), target

    def rename(name: str) -> str | None:
        earlier, otherwise = exact.get(name, (len(wild), name))
        for rule in wild[:earlier]:
            if match := rule.glob.match(name):
                return rule.fill(match.group)
        return otherwise

    return rename


def renamed(names: Iterable[str], rename: Rename | None, separator: str = ".") -> dict[str, str]:
    """A dict from each new name to its old one, in the old order. A name that is dropped has no entry."""
    if rename is None:
        return {name: name for name in names}
    if not isinstance(rename, Mapping) and not callable(rename):
        raise TypeError(f"rename is a function of the name, or a mapping of patterns to new names; got {show(rename)}")
    function = _by_rules(rename, separator) if isinstance(rename, Mapping) else rename
    sources: dict[str, str] = {}
    for old in names:
        check_name(old)
        new = function(old)
        if new is None:
            continue
        if not isinstance(new, str):
            raise TypeError(f"rename must return a str, or None to drop the name, but gave {show(new)} for {show(old)}")
        if new in sources:
            raise ValueError(
                f"{show(sources[new])} and {show(old)} would both be renamed to {show(new)}; give one of them another "
                "name, or None to drop it"
            )
        sources[new] = old
    return sources


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"the names in a flat dict must be str, got {show(name)}")
