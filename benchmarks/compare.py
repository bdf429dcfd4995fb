"""Compares two raw files, such as two versions' on one machine, over the cases that both have."""

import argparse
from pathlib import Path

from harness import raw
from reports import ratios, tables


def compare(old: raw.Rows, new: raw.Rows) -> list[str] | None:
    """Returns a suite's cells in the table, or None if the two runs share no case.

    Each time is taken relative to XLA's in the same run, which cancels a machine's drift.
    """
    pairs = {
        case: (before, after)
        for case in old
        if (before := ratios.speedup(old[case])) and (after := ratios.speedup(new.get(case, {})))
    }
    if not pairs:
        return None
    means = [ratios.capped_mean(side) for side in zip(*pairs.values(), strict=True)]
    changes = {case: after / before - 1 for case, (before, after) in pairs.items()}
    worst = min(changes, key=changes.__getitem__)
    change = f"{means[1] / means[0] - 1:+.1%}"
    return [worst, f"{changes[worst]:+.0%}", str(len(pairs)), *map(tables.ratio, means), change]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    options = parser.parse_args()
    for path in (options.old, options.new):
        if not path.is_file():
            parser.error(f"there is no file {path}")
    old, new = raw.load(options.old)["suites"], raw.load(options.new)["suites"]
    rows = [
        [suite, *cells]
        for suite in old
        if suite in new and new[suite]["unit"] == "ms"
        if (cells := compare(old[suite]["cases"], new[suite]["cases"]))
    ]
    print("Speed relative to XLA.\n")
    header = ["Suite", "Worst change", "By", "Cases", "Old mean", "New mean", "Change"]
    print(tables.markdown(header, rows, labels=2))


if __name__ == "__main__":
    main()
