"""Times jaxops beside its peers on JAX's default device, and merges the times into a raw file."""

import argparse
import os
import re
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from cases.suites import ON_REQUEST, SUITES
from harness import allocator, machine, raw
from harness.case import Case
from harness.compiling import compile_case
from harness.measure import measure
from peers import installed, planned
from reports import tables


def run_suite(cases: list[Case], with_peers: bool) -> raw.Record:
    """A case that fails is recorded as such, and the others still run."""
    wanted = {peer for case in cases for peer in case.peers if with_peers}
    installed.load(wanted)
    with ThreadPoolExecutor(machine.THREADS) as pool:
        compiled = [pool.submit(compile_case, case) for case in cases]
    rows, failed = {}, {}
    for case in cases:
        try:
            # Taking it off the list frees its plans before the next case runs.
            rows[case.name], distance = measure(case, compiled.pop(0).result())
        except Exception as error:
            traceback.print_exc()
            failed[case.name] = f"{type(error).__name__}: {error}"[:300]
            continue
        if not distance <= case.tolerance:
            failed[case.name] = f"jaxops is {distance:.2g} from XLA, over {case.tolerance:.2g}"
    return raw.Record(
        hardware=machine.hardware(),
        versions=machine.versions() | installed.versions(wanted),
        unit="ms",
        cases=rows,
        failed=failed,
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--match", default="", help="only the cases that match this expression")
    parser.add_argument("--no-peers", action="store_true", help="only jaxops, XLA and the copy")
    parser.add_argument(
        "--default-allocator", action="store_true", help="leave malloc to map large blocks afresh"
    )
    parser.add_argument(
        "--planning-seconds",
        type=float,
        default=planned.planning_seconds,
        help="FFTW's limit for each plan",
    )
    raw.add_output_option(parser)
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"suites must be among {', '.join(SUITES)}, got {', '.join(unknown)}")
    # PyTorch needs GPU memory too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.5")
    warm = not options.default_allocator and allocator.keep_memory_warm()
    planned.planning_seconds = options.planning_seconds
    output = options.output or raw.path_of(machine.name())

    chosen = {
        suite: [c for c in SUITES[suite](machine.on_gpu()) if re.search(options.match, c.name)]
        for suite in options.suites or [suite for suite in SUITES if suite not in ON_REQUEST]
    }
    if not any(chosen.values()):
        parser.error(f"no case of those suites runs on this device and matches {options.match!r}")

    print(f"{machine.hardware()}. Milliseconds; saving to {output}.")
    failures: list[str] = []
    for suite, cases in chosen.items():
        if not cases:
            continue
        start = time.perf_counter()
        record = run_suite(cases, not options.no_peers)
        if not machine.on_gpu():
            record["allocator"] = "warm" if warm else "default"
        raw.save(output, suite, record, partial=bool(options.match))
        failures += (f"{suite}, {case}: {why}" for case, why in record["failed"].items())
        print(f"\n## {suite} ({time.perf_counter() - start:.0f} s)\n")
        print(tables.timings(record["cases"]), flush=True)
    if failures:
        sys.exit("\n".join(["These cases failed:", *failures]))


if __name__ == "__main__":
    main()
