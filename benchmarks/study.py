"""Runs the measurements that are no suite, and merges them into a raw file."""

import argparse
import functools
import os
import sys
import time
from collections.abc import Callable

from harness import allocator, machine, raw
from reports import tables
from studies import banded, cpu_settings, filters, first_calls, memory, program_memory, rewriting

# A study takes the expression that picks its cases, and returns its records by name.
Study = Callable[[str], dict[str, raw.Record]]

ON_ANY_DEVICE: dict[str, Study] = {
    "first-calls": first_calls.measure,
    "memory": memory.measure,
    "program-memory": program_memory.measure,
    "banded": banded.measure,
    "filters": filters.measure,
}
ON_THE_CPU: dict[str, Study] = {
    "rewriting": rewriting.measure,
    "fresh-pages": cpu_settings.fresh_pages,
    "threads": cpu_settings.threads,
    "avx512": functools.partial(cpu_settings.instruction_set, "avx512"),
    "avx2": functools.partial(cpu_settings.instruction_set, "avx2"),
}
STUDIES = ON_ANY_DEVICE | ON_THE_CPU


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--match", default="", help="only the cases that match this expression")
    raw.add_options(parser)
    options = parser.parse_args()
    # Several processes share a GPU, so none may claim its memory ahead.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    allocator.keep_memory_warm()
    if machine.on_gpu() and (misplaced := set(options.studies) & set(ON_THE_CPU)):
        parser.error(f"set JAX_PLATFORMS=cpu to run {', '.join(sorted(misplaced))}")
    outputs = {x: machine.output(x, options.output, options.commit) for x in options.studies}

    failures: list[str] = []
    for study in options.studies:
        start = time.perf_counter()
        records = {
            name: record
            for name, record in STUDIES[study](options.match).items()
            if record["cases"] or record.get("failed") or record.get("skipped")
        }
        if not records:
            parser.error(f"no case of {study} matches {options.match!r}")
        print(f"\n## {study} ({time.perf_counter() - start:.0f} s)")
        for name, record in records.items():
            outputs[study].save(name, record, partial=bool(options.match))
            failures += raw.failures(name, record)
            table = tables.columns(record["cases"], tables.figure) + tables.skipped(record)
            print(f"\n{name}, in {record['unit']}:\n\n{table}", flush=True)
    if failures:
        sys.exit("\n".join(["These cases failed:", *failures]))


if __name__ == "__main__":
    main()
