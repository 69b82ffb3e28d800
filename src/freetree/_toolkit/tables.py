"""A summary's rows, drawn for a terminal and for a notebook."""

import html
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from freetree._base.errors import clip
from freetree._base.text import inert, show_size

_HEADINGS = "path", "type", "contents", "elements", "size"
_NUMBERS_FROM = 3  # the columns from here on are aligned to the right
_INDENT = 2

# Colours are inherited or translucent, to suit light and dark notebooks. Widths are in characters.
_STYLE = (
    ".freetree-summary{font:13px/1.6 monospace;overflow-x:auto}"
    ".freetree-summary .ft-row{display:flex;width:max-content;white-space:pre;list-style:none}"
    ".freetree-summary .ft-row:hover{background:#8882}"
    ".freetree-summary .ft-head{font-weight:bold;border-bottom:1px solid #888}"
    ".freetree-summary .ft-row span{flex:none;box-sizing:content-box;margin-right:2ch;unicode-bidi:isolate}"
    ".freetree-summary .ft-row span:nth-child(n+4){text-align:right}"
    ".freetree-summary .ft-row span:first-child::before{content:'';display:inline-block;width:2ch;opacity:.6}"
    ".freetree-summary summary{cursor:pointer}"
    ".freetree-summary summary.ft-row span:first-child::before{content:'\\25b8'}"
    ".freetree-summary [open]>summary.ft-row span:first-child::before{content:'\\25be'}"
)


class Row(NamedTuple):
    depth: int
    label: str
    kind: str
    contents: str
    elements: int | None
    nbytes: int | None


def _cells(row: Row) -> tuple[str, ...]:
    texts = [clip(inert(text), most) for text, most in ((row.label, 80), (row.kind, 40), (row.contents, 40))]
    elements = "" if row.elements is None else f"{row.elements:,}"
    return *texts, elements, "" if row.nbytes is None else show_size(row.nbytes)


def _width(text: str) -> int:
    """How many columns a terminal gives `text`."""
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


class Summary:
    """What `tree_summary` returns. It holds only text, and so keeps no leaf alive."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._lines = [(0, _HEADINGS), *((row.depth, _cells(row)) for row in rows)]
        self._widths = [max(_width(cells[column]) for _, cells in self._lines) for column in range(len(_HEADINGS))]
        self._widths[0] = max(_INDENT * depth + _width(cells[0]) for depth, cells in self._lines)

    def __repr__(self) -> str:
        lines = []
        for depth, (label, *rest) in self._lines:
            padded = []
            for column, cell in enumerate([" " * _INDENT * depth + label, *rest]):
                padding = " " * (self._widths[column] - _width(cell))
                padded.append(cell + padding if column < _NUMBERS_FROM else padding + cell)
            lines.append("  ".join(padded).rstrip())
        return "\n".join(lines)

    def _spans(self, depth: int, cells: tuple[str, ...]) -> str:
        indent = _INDENT * depth
        styles = [f"padding-left:{indent}ch;width:{self._widths[0] - indent + 2}ch"]  # 2 for the marker
        styles += [f"width:{width}ch" for width in self._widths[1:]]
        return "".join(
            f'<span style="{style}">{html.escape(cell)}</span>' for style, cell in zip(styles, cells, strict=True)
        )

    def _repr_html_(self) -> str:
        # Notebooks would typeset what stands between two dollar signs, but for the last two classes.
        parts = [f'<div class="freetree-summary tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>']
        parts.append(f'<div class="ft-row ft-head">{self._spans(*self._lines[0])}</div>')
        following = [depth for depth, _ in self._lines[2:]] + [0]
        for (depth, cells), next_depth in zip(self._lines[1:], following, strict=True):
            spans = self._spans(depth, cells)
            if next_depth > depth:
                parts.append(f'<details open><summary class="ft-row">{spans}</summary>')
            else:
                parts.append(f'<div class="ft-row">{spans}</div>' + "</details>" * (depth - next_depth))
        return "".join(parts) + "</div>"
