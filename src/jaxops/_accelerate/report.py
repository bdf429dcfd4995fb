"""The report that `explain` makes of the compiler's decisions."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jax.extend import source_info_util

from jaxops._compiler.decisions import Decision, source_line
from jaxops._compiler.target import Target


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


def _row(decision: Decision, target: Target) -> Row:
    action, reason = decision.action, decision.reason
    if action == "native" and target.no_kernels:
        action, reason = "xla", target.no_kernels
    x = decision.operand
    # A function such as jnp.fft.fft has no line of the user's, so the call of explain stands in.
    source = source_line(decision.traceback) or source_line(source_info_util.current().traceback)
    return Row(source, decision.operation, x.shape, x.dtype, action, reason)


def report_of(decisions: Sequence[Decision], target: Target) -> Report:
    return Report(target.platform, tuple(_row(decision, target) for decision in decisions))
