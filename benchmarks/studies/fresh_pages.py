"""What fresh pages add to a CPU call, on both sides of the size from which glibc maps them."""

import argparse

from harness import raw
from reports import tables
from studies.variants import run_on_cpu, side_by_side


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    raw.add_output_option(parser)
    options = parser.parse_args()
    warm = ["around-32-mib", "--no-peers"]
    default = [*warm, "--default-allocator"]
    record = side_by_side(
        {
            "Warm": run_on_cpu(warm),
            "Default allocator": run_on_cpu(default),
            "Default, without huge pages": run_on_cpu(default, JAXOPS_HUGE_PAGES="0"),
        }
    )
    del record["allocator"]
    raw.save(options.output or raw.path_of("cpu"), "fresh-pages", record)
    print("Milliseconds per call, with XLA's in brackets.\n")
    print(tables.variants(record["cases"]))


if __name__ == "__main__":
    main()
