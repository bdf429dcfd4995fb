"""How the CPU kernels scale with cores. It needs Linux, to set a process's affinity."""

import argparse
import os

from harness import raw
from reports import tables
from studies.variants import run_on_cpu, side_by_side

SUITES = ("movement", "fft", "dct", "convolution")
ONE_OF_EACH_KIND = r"band tril|T 4096|T reverse|1920|fft 4194304|^rfft2|dctn 2048|by 257"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default=ONE_OF_EACH_KIND, help="an expression that picks cases")
    raw.add_output_option(parser)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    counts = [2**power for power in range(len(cores).bit_length())]
    arguments = [*SUITES, "--no-peers", "--match", options.match]
    record = side_by_side({str(count): run_on_cpu(arguments, cores[:count]) for count in counts})
    raw.save(options.output or raw.path_of("cpu"), "threads", record)
    print("Milliseconds per call by number of threads, with XLA's in brackets.\n")
    print(tables.variants(record["cases"]))


if __name__ == "__main__":
    main()
