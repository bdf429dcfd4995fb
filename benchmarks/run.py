"""Times jaxops beside its peers on JAX's default device, and merges the times into a raw file."""

import argparse
import faulthandler
import os
import sys
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor

from cases.suites import ON_REQUEST, SUITES, select
from harness import allocator, machine, raw
from harness.case import Case
from harness.compiling import Compiled, compile_case
from harness.measure import measure
from peers import installed, planned
from reports import tables

Pending = list[tuple[Case, Future[Compiled]]]
# A case that takes longer than this ends the run with a traceback. The limit is there because XLA's
# own FFTs in JAX 0.11 deadlock on a CPU when every thread of the pool has started one.
MOST_SECONDS = 180


def compile_suites(suites: dict[str, list[Case]]) -> dict[str, Pending]:
    """Compiles every case on all cores, and returns once none is left to disturb a timing."""
    with ThreadPoolExecutor(machine.THREADS) as pool:
        return {
            suite: [(case, pool.submit(compile_case, case)) for case in cases]
            for suite, cases in suites.items()
        }


def time_suite(pending: Pending, with_peers: bool) -> raw.Record:
    """Times a suite's cases. One that fails is recorded as such, and the others still run."""
    wanted = {peer for case, _ in pending for peer in case.peers if with_peers}
    installed.load(wanted)
    rows, failed = {}, {}
    while pending:
        # Taking a case off the list frees its plans before the next one runs.
        case, compiled = pending.pop(0)
        limit = MOST_SECONDS + 4 * planned.planning_seconds
        faulthandler.dump_traceback_later(limit, exit=True, file=2)
        try:
            rows[case.name], distance = measure(case, compiled.result())
        except Exception as error:
            traceback.print_exc()
            failed[case.name] = f"{type(error).__name__}: {error}"[:300]
            continue
        finally:
            faulthandler.cancel_dump_traceback_later()
        if not distance <= case.tolerance:
            failed[case.name] = f"jaxops is {distance:.2g} from XLA, over {case.tolerance:.2g}"
    return raw.Record(unit="ms", cases=rows, versions=installed.versions(wanted), failed=failed)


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
    raw.add_options(parser)
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"suites must be among {', '.join(SUITES)}, got {', '.join(unknown)}")
    # JAX takes only half of a GPU's memory, so that PyTorch has room.
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.5")
    warm = not options.default_allocator and allocator.keep_memory_warm()
    planned.planning_seconds = options.planning_seconds

    start = time.perf_counter()
    chosen = {
        suite: selection
        for suite in options.suites or [suite for suite in SUITES if suite not in ON_REQUEST]
        if any(selection := select(suite, machine.on_gpu(), options.match))
    }
    if not chosen:
        parser.error(f"no case of those suites runs on this device and matches {options.match!r}")
    outputs = {suite: machine.output(suite, options.output, options.commit) for suite in chosen}
    paths = ", ".join(dict.fromkeys(str(output.path) for output in outputs.values()))
    print(f"{machine.hardware()}. Milliseconds; saving to {paths}.", flush=True)
    pending = compile_suites({suite: selection.cases for suite, selection in chosen.items()})
    print(f"Compiled in {time.perf_counter() - start:.0f} s.", flush=True)

    failures: list[str] = []
    for suite, selection in chosen.items():
        start = time.perf_counter()
        record = time_suite(pending[suite], not options.no_peers)
        record["versions"] |= selection.versions
        record["failed"] |= selection.failed
        record["skipped"] = selection.skipped
        if not machine.on_gpu():
            record["allocator"] = "warm" if warm else "default"
        outputs[suite].save(suite, record, partial=bool(options.match))
        failures += raw.failures(suite, record)
        print(f"\n## {suite} ({time.perf_counter() - start:.0f} s)\n")
        print(tables.timings(record["cases"]) + tables.skipped(record), flush=True)
    if failures:
        sys.exit("\n".join(["These cases failed:", *failures]))


if __name__ == "__main__":
    main()
