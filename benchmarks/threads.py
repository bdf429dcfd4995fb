"""How the CPU kernels scale with cores. XLA sizes its pool by the process's affinity (Linux)."""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from report import Timings

SUITES = ("movement", "fft", "dct", "convolution")
ONE_OF_EACH_KIND = r"band tril|T 4096|T reverse|1920|fft 4194304|^rfft2|dctn|by 257"


def timings_on(cores: list[int], match: str) -> Timings:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).with_name("run.py")
        subprocess.run(
            [sys.executable, script, *SUITES, "--match", match, "--no-peers", "--output", folder],
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
            preexec_fn=functools.partial(os.sched_setaffinity, 0, cores),
            stdout=subprocess.DEVNULL,
            check=True,
        )
        suites = json.loads(Path(folder, "results.json").read_text())
    return {case: row for timings in suites.values() for case, row in timings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default=ONE_OF_EACH_KIND, help="an expression that picks cases")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    counts = [2**power for power in range(len(cores).bit_length())]
    results = {count: timings_on(cores[:count], options.match) for count in reversed(counts)}

    print("Milliseconds per call by number of threads, with XLA's in brackets.\n")
    print(f"| case | {' | '.join(map(str, counts))} |\n|---|{'--:|' * len(counts)}")
    for case in results[1]:
        rows = (results[count][case] for count in counts)
        print(f"| {case} |", *(f"{row['jaxops']:.3g} ({row['XLA']:.3g}) |" for row in rows))


if __name__ == "__main__":
    main()
