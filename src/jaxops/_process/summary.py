"""The report that `python -m jaxops --report` prints at exit."""

import collections
from typing import Any

from jax.extend import source_info_util

from jaxops._compiler.decisions import is_library_file, source_line
from jaxops._compiler.driver import Compiled
from jaxops._compiler.target import Target
from jaxops._reports import text
from jaxops._reports.advice import advice_for
from jaxops._reports.foreign import foreign_decisions
from jaxops._reports.report import Totals, report_of

_MAX_FUNCTIONS = 20


class ProcessReport:
    """Collects a few lines on each function, and keeps no program alive."""

    def __init__(self) -> None:
        # For each function: the totals and the first advice of its largest compilation.
        self._functions: dict[str, tuple[Totals, str]] = {}
        self._compilations: collections.Counter[str] = collections.Counter()
        self._others = 0

    def add(self, name: str, program: Any, forms: dict[Target, Compiled]) -> None:
        if forms:
            target, compiled = next(iter(forms.items()))
            report = report_of(program, compiled, target)
            totals, advice = report.totals, report.advice
        else:
            totals, advice = Totals(), advice_for(list(foreign_decisions(program)), [])
        if not (totals.is_accelerated or advice):
            self._others += 1
            return
        title, is_outside_jit = _title(name, program)
        if is_outside_jit and totals.transforms == 1:
            advice = ["It runs by itself. Jit the function around it, so that more can fuse."]
        self._compilations[title] += 1
        known = self._functions.get(title)
        if known is None or known[0].bytes_before < totals.bytes_before:
            self._functions[title] = totals, next(iter(advice), "")

    def __str__(self) -> str:
        ranked = sorted(self._functions.items(), key=lambda item: -item[1][0].bytes_before)
        count = sum(totals.is_accelerated for _, (totals, _) in ranked)
        lines = [f"jaxops accelerated {text.counted(count, 'function')}."]
        for title, (totals, advice) in ranked[:_MAX_FUNCTIONS]:
            times = self._compilations[title]
            title += f", the largest of {times} compilations" * (times > 1)
            outcome = f"accelerated; {totals}" if totals.is_accelerated else "not accelerated."
            lines += text.wrapped(f"{title}: {outcome}", "- ", 2)
            lines += text.wrapped(advice and f"Held back most: {advice}", "  ", 2)
        if smaller := ranked[_MAX_FUNCTIONS:]:
            lines.append(f"{text.counted(len(smaller), 'smaller function')} not listed.")
        if self._others:
            lines.append(f"{text.counted(self._others, 'other program')} had nothing to gain.")
        return "\n".join(lines)


def _title(name: str, program: Any) -> tuple[str, bool]:
    """Names a program by its definition, or if it is JAX's own, by its call. Also says which."""
    info = program.jaxpr.debug_info
    name = name.removeprefix("jit(").removesuffix(")") if name.startswith("jit(") else name
    if info.func_filename and not is_library_file(info.func_filename):
        return f"{name} ({text.short_source(f'{info.func_filename}:{info.func_lineno}')})", False
    call = source_line(source_info_util.current().traceback)
    return name + f" (called at {text.short_source(call)})" * bool(call), True
