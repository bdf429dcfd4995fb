"""Times jaxops beside its peers on JAX's default device, and writes a table and a chart."""

import argparse
import json
import os
import platform
import re
from pathlib import Path

# PyTorch needs GPU memory too.
os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.5")

import jax

import peers
import report
from measure import measure
from suites import SUITES

CHARTED = ("movement", "fft", "dct", "convolution")


def hardware() -> str:
    if peers.ON_GPU:
        return jax.devices()[0].device_kind
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else platform.processor()}, {peers.THREADS} threads"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default")
    parser.add_argument("--match", default="", help="only the cases that match this expression")
    parser.add_argument("--no-peers", action="store_true", help="only jaxops, XLA and the copy")
    parser.add_argument("--output", type=Path, default=Path("benchmark-results"))
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"suites must be among {', '.join(SUITES)}, got {', '.join(unknown)}")
    jax.config.update("jax_enable_x64", True)
    if not options.no_peers:
        peers.load()

    results: dict[str, report.Timings] = {}
    text = [f"{hardware()}; {peers.versions()}. Milliseconds per call."]
    print(text[0])
    for suite in options.suites or SUITES:
        chosen = [
            case for case in SUITES[suite](peers.ON_GPU) if re.search(options.match, case.name)
        ]
        if chosen:
            results[suite] = {case.name: measure(case) for case in chosen}
            text.append(f"\n## {suite}\n\n{report.table(results[suite])}")
            print(text[-1], flush=True)
    if not results:
        parser.error(f"--match must match a case, got {options.match!r}")

    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "results.md").write_text("\n".join(text) + "\n")
    (options.output / "results.json").write_text(json.dumps(results, indent=1))
    charted = [suite for suite in results if suite in CHARTED] or list(results)
    merged = {case: row for suite in charted for case, row in results[suite].items()}
    report.chart(merged, hardware(), options.output / "chart.png")
    print(f"\nWrote results.md, results.json and chart.png to {options.output}")


if __name__ == "__main__":
    main()
