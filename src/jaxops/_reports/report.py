"""The report that `explain` makes of the compiler's decisions."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend import source_info_util

from jaxops._compiler.decisions import BANDED, Advised, Decision, source_line
from jaxops._compiler.driver import Compiled
from jaxops._compiler.target import Target
from jaxops._reports import text
from jaxops._reports.advice import advice_for
from jaxops._reports.foreign import foreign_decisions
from jaxops._reports.traffic import bytes_of, passes_of

_MAX_PRINTED_SUCCESSES = 12


class Row(NamedTuple):
    source: str
    operation: str
    shape: tuple[int, ...]
    dtype: np.dtype
    action: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Totals:
    """What one call of the program does. A loop of unknown length counts as one iteration."""

    transforms: int = 0
    banded: int = 0  # The operations that skip a band's zeros.
    kernels: int = 0
    bytes_before: int = 0
    bytes_after: int = 0

    @property
    def is_accelerated(self) -> bool:
        return bool(self.kernels or self.banded)

    def __str__(self) -> str:
        transforms = text.counted(self.transforms, "transform")
        if not self.is_accelerated:
            return f"a call has {transforms} that jaxops can see, and runs no kernel of jaxops'."
        found = [transforms] * bool(self.transforms or not self.banded)
        found += [f"{text.counted(self.banded, 'operation')} on bands"] * bool(self.banded)
        kernels = f", and runs {text.counted(self.kernels, 'kernel')} of jaxops'" * bool(
            self.kernels
        )
        before, after = map(text.size_text, (self.bytes_before, self.bytes_after))
        return (
            f"a call has {' and '.join(found)}{kernels}. "
            f"It moves about {before} through memory without jaxops, and {after} with it."
        )


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    platform: str
    rows: tuple[Row, ...]
    totals: Totals
    advice: Sequence[str]
    printed: Sequence[tuple[Row, int]]  # The distinct rows that matter, with their counts.

    @property
    def summary(self) -> str:
        """The totals and the advice, without the table."""
        if not self.rows:
            return self._paragraphs()[0]
        lines = text.wrapped(self._paragraphs()[0]) + ["What would gain most:"] * bool(self.advice)
        for number, piece in enumerate(self.advice, 1):
            lines += text.wrapped(piece, f"  {number}. ", 5)
        return "\n".join(lines)

    def __repr__(self) -> str:
        parts = self.summary, "\n".join([*text.table_lines(self._table()), *self._left_out()])
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        return text.as_html(self._paragraphs(), self._table()) + text.as_html(self._left_out())

    def _paragraphs(self) -> list[str]:
        if not self.rows:
            return ["The program has no transform, transpose, band, diagonal or convolution."]
        return [f"On {self.platform}, {self.totals}", *self.advice]

    def _table(self) -> list[tuple[str, ...]]:
        cells = [
            (
                text.short_source(row.source),
                row.operation + f" x{count}" * (count > 1),
                f"{row.dtype}[{','.join(map(str, row.shape))}]",
                row.action,
                row.reason,
            )
            for row, count in self.printed
        ]
        return [("source", "operation", "operand", "action", "reason"), *cells] if cells else []

    def _left_out(self) -> list[str]:
        count = len(self.rows) - sum(count for _, count in self.printed)
        return [f"`rows` has {text.counted(count, 'more row')}, of less weight."] * bool(count)


def report_of(program: Any, compiled: Compiled, target: Target) -> Report:
    decisions = [_as_run(x, target) for x in (*compiled.decisions, *foreign_decisions(program))]
    before, after = list(passes_of(program)), list(passes_of(compiled.jaxpr))
    totals = Totals(
        transforms=sum(x.runs for x in before if x.is_transform),
        banded=sum(x.runs for x in decisions if x.action == BANDED),
        kernels=0 if target.no_kernels else sum(x.runs for x in after if x.is_native),
        bytes_before=sum(x.bytes for x in before),
        bytes_after=sum(x.bytes for x in after),
    )
    rows = tuple(map(_row, decisions))
    advice = advice_for(decisions, after if totals.kernels and totals.transforms else [])
    return Report(target.platform, rows, totals, advice, _printed(rows, decisions))


def _as_run(decision: Decision, target: Target) -> Decision:
    if decision.action == "native" and target.no_kernels:
        decision = decision._replace(action="xla", reason=target.no_kernels)
    # A function such as jnp.fft.fft has no line of the user's, so the current call stands in.
    if not source_line(decision.traceback):
        decision = decision._replace(traceback=source_info_util.current().traceback)
    return decision


def _row(decision: Decision) -> Row:
    x, source = decision.operand, source_line(decision.traceback)
    return Row(source, decision.operation, x.shape, x.dtype, decision.action, str(decision.reason))


def _printed(rows: Sequence[Row], decisions: Sequence[Decision]) -> list[tuple[Row, int]]:
    """Counts equal rows. It keeps all that fall short, and the weightiest of those that succeed."""
    counts = collections.Counter(rows)
    weights: collections.Counter[Row] = collections.Counter()
    kept = set()
    for row, decision in zip(rows, decisions, strict=True):
        if row.action in ("native", "fused", BANDED) and not isinstance(decision.reason, Advised):
            weights[row] += decision.runs * bytes_of(decision.operand)
        elif not decision.is_trivial:
            kept.add(row)
    kept.update(row for row, _ in weights.most_common(_MAX_PRINTED_SUCCESSES))
    return [(row, count) for row, count in counts.items() if row in kept]
