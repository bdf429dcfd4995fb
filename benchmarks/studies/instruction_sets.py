"""The loops beside FFTW and MKL, with every contender held to one x86 instruction set."""

import argparse

from harness import machine, raw
from reports import tables
from studies.variants import run_on_cpu

SETTINGS = {
    "avx512": {"JAXOPS_ISA": "avx512"},
    "avx2": {
        "JAXOPS_ISA": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instruction_set", choices=SETTINGS)
    raw.add_output_option(parser)
    options = parser.parse_args()
    record = run_on_cpu(["loops"], (), **SETTINGS[options.instruction_set])
    suite = f"loops-{machine.THREADS}-{options.instruction_set}"
    raw.save(options.output or raw.path_of("cpu"), suite, record)
    print(tables.timings(record["cases"], scale=1e3))


if __name__ == "__main__":
    main()
