"""The notes that the rules take, and the report that `explain` makes of them."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import JaxprEqn

from jaxops._rewrite import loops
from jaxops._rewrite.cluster import plan_of
from jaxops._rewrite.fusion.describing import outcomes
from jaxops._rewrite.setting import Setting
from jaxops._rewrite.site import Site

_LIBRARIES = (f"{Path(jax.__file__).parent}{os.sep}", f"{Path(__file__).parents[1]}{os.sep}")


class Note(NamedTuple):
    """With a site, its verdict gives the reason, and `action` holds if that is not native."""

    traceback: Any
    operation: str
    operand: Any  # Its abstract value.
    action: str
    reason: str = ""
    site: Site | None = None
    cluster: JaxprEqn | None = None  # Its plan gives the rows, and any traceback here their source.
    loop: JaxprEqn | None = None  # The scan whose body that cluster is.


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


def is_library_file(name: str) -> bool:
    return name.startswith(_LIBRARIES)


def _source_line(traceback: Any) -> str:
    for code, instruction in zip(*traceback.raw_frames() if traceback else ((), ()), strict=True):
        if not is_library_file(code.co_filename) and not code.co_filename.endswith("contextlib.py"):
            return f"{code.co_filename}:{traceback.code_addr2line(code, instruction)}"
    return ""


def _row(note: Note, setting: Setting) -> Row:
    action, reason = note.action, note.reason
    if note.site:
        is_native, reason = note.site.verdict(setting)
        action = "native" if is_native else action
    if action == "native" and setting.no_kernels:
        action, reason = "xla", setting.no_kernels
    x = note.operand
    # A function such as jnp.fft.fft has no line of the user's, so the call of explain stands in.
    source = _source_line(note.traceback) or _source_line(source_info_util.current().traceback)
    return Row(source, note.operation, x.shape, x.dtype, action, reason)


def _kernels_of(note: Note, cluster: JaxprEqn, setting: Setting) -> Iterator[Note]:
    joined = loops.joined(note.loop, setting) if note.loop else None
    found = plan_of(setting=setting, **(joined.body.eqns[-1] if joined else cluster).params)
    if not isinstance(found, str):
        remark = f"; the loop runs {joined.iterations} iterations at a time" if joined else ""
        for eqn, x, is_fused, reason in outcomes(found[0]):
            action = "fused" if is_fused else "unfused"
            traceback = note.traceback or eqn.source_info.traceback
            yield Note(traceback, note.operation, x, action, reason + remark)
    elif len(cluster.params["jaxpr"].eqns) > 1 and not setting.no_kernels:
        traceback = note.traceback or cluster.source_info.traceback
        yield Note(traceback, note.operation, note.operand, "unfused", found)


def _with_kernels(notes: Sequence[Note], setting: Setting) -> Iterator[Note]:
    for note in notes:
        yield from _kernels_of(note, note.cluster, setting) if note.cluster else [note]


def report_of(notes: Sequence[Note], setting: Setting) -> Report:
    rows = (_row(note, setting) for note in _with_kernels(notes, setting))
    return Report(setting.platform, tuple(rows))
