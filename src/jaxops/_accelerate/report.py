"""The report that `explain` makes of the compiler's notes."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jax.extend import source_info_util

from jaxops._rewrite.notes import Note, is_library_file
from jaxops._rewrite.setting import Setting


class Row(NamedTuple):
    source: str
    operation: str
    shape: tuple[int, ...]
    dtype: np.dtype
    action: str
    reason: str


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    platform: str
    rows: tuple[Row, ...]

    def __repr__(self) -> str:
        if not self.rows:
            return "The program has no transform, transpose, band, diagonal or convolution."
        table = [
            (*Row._fields[:-1], f"reason (on {self.platform})"),
            *((Path(row.source).name, *map(str, row[1:])) for row in self.rows),
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)


def _source_line(traceback: Any) -> str:
    for code, instruction in zip(*traceback.raw_frames() if traceback else ((), ()), strict=True):
        if not is_library_file(code.co_filename) and not code.co_filename.endswith("contextlib.py"):
            return f"{code.co_filename}:{traceback.code_addr2line(code, instruction)}"
    return ""


def _row(note: Note, setting: Setting) -> Row:
    action, reason = note.action, note.reason
    if action == "native" and setting.no_kernels:
        action, reason = "xla", setting.no_kernels
    x = note.operand
    # A function such as jnp.fft.fft has no line of the user's, so the call of explain stands in.
    source = _source_line(note.traceback) or _source_line(source_info_util.current().traceback)
    return Row(source, note.operation, x.shape, x.dtype, action, reason)


def report_of(notes: Sequence[Note], setting: Setting) -> Report:
    return Report(setting.platform, tuple(_row(note, setting) for note in notes))
