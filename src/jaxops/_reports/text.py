"""Writes numbers, source lines and tables for people."""

import html
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

WIDTH = 100
_MAX_CELL = 40
_LEAST_FOR_LAST_COLUMN = 36


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size_text(size: float) -> str:
    return _scaled(size, ("bytes", "kB", "MB", "GB", "TB"))


def time_text(seconds: float) -> str:
    return _scaled(1e6 * seconds, ("us", "ms", "s"))


def _scaled(value: float, units: Sequence[str]) -> str:
    """Rounds to three digits, in the best of some units that each are 1000 of the one before."""
    rounded = float(f"{value:.3g}")
    power = min(int(math.log10(max(rounded, 1)) // 3), len(units) - 1)
    return f"{rounded / 1000**power:g} {units[power]}"


def short_source(source: str) -> str:
    """Shortens `file:line` to the file's name, after that of its package if it is in one."""
    file, _, line = source.rpartition(":")
    if not file:
        return "-"
    path = Path(file)
    installed = (x for x in path.parents if x.parent.name in ("site-packages", "dist-packages"))
    packages = [x for x in path.parents if (x / "__init__.py").exists()]
    if (package := next(installed, packages[-1] if packages else None)) is None:
        return f"{path.name}:{line}"
    return f"{package.name}/{'.../' * (package != path.parent)}{path.name}:{line}"


def wrapped(text: str, first: str = "", indent: int = 0) -> list[str]:
    """Breaks a text into lines. The first starts with `first`, and the others are indented."""
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=" " * indent, break_on_hyphens=False
    )


def table_lines(table: Sequence[Sequence[str]]) -> list[str]:
    """Aligns a table within the width. Only its last column may hold long texts."""
    cells = [[_clipped(cell) for cell in row[:-1]] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for first_cells, row in zip(cells, table, strict=True):
        start = "  ".join(map(str.ljust, first_cells, widths)) + "  "
        if len(start) > WIDTH:
            start = "  ".join(first_cells) + "  "
        if len(start) + min(len(row[-1]), _LEAST_FOR_LAST_COLUMN) <= WIDTH:
            lines += wrapped(row[-1], start, len(start)) or [start.rstrip()]
        else:
            lines += [*wrapped(start, indent=2), *wrapped(row[-1], "    ", 4)]
    return lines


def _clipped(cell: str) -> str:
    half = (_MAX_CELL - 3) // 2
    return cell if len(cell) <= _MAX_CELL else f"{cell[:half]}...{cell[-half:]}"


def as_html(paragraphs: Sequence[str], table: Sequence[Sequence[str]] = ()) -> str:
    """Returns some paragraphs, and after them a table whose first row is its header."""

    def row_of(cells: Sequence[str], tag: str) -> str:
        tagged = (f'<{tag} style="text-align: left">{html.escape(x)}</{tag}>' for x in cells)
        return f"<tr>{''.join(tagged)}</tr>"

    rows = "".join(row_of(cells, "td" if i else "th") for i, cells in enumerate(table))
    text = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs)
    return text + (f"<table>{rows}</table>" if rows else "")
