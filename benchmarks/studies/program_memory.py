"""Reads from each compiled program how much memory XLA sets aside for its temporaries."""

import jax

from cases.suites import select
from harness import machine, raw
from harness.case import Case
from harness.compiling import compiled_for, input_types, temporary_bytes

SUITES = ("programs", "field-programs", "idioms")


def _megabytes(case: Case) -> raw.Row:
    with jax.enable_x64(case.x64):
        types, functions = input_types(case), {"jaxops": case.jaxops, "XLA": case.xla}
        return {
            name: temporary_bytes(compiled_for(f, *types)) / 1e6 for name, f in functions.items()
        }


def measure(match: str) -> dict[str, raw.Record]:
    cases = (case for suite in SUITES for case in select(suite, machine.on_gpu(), match).cases)
    rows = {case.name: _megabytes(case) for case in cases}
    return {"program-memory": {"unit": "MB", "cases": rows}}
