"""Writes the tables and charts of the README and the docs from the raw files in results/."""

import argparse
import os
import re
import sys
from pathlib import Path

from harness import raw
from reports import charts
from reports.sections import SECTIONS

PAGES = ("README.md", "docs/benchmarks.md", "docs/benchmark-cases.md")
BLOCK = re.compile(r"(<!-- (table|chart): (\S+) -->\n).*?(<!-- end -->)", re.S)


def chart_path(root: Path, chart: str) -> Path:
    return root / "docs" / "images" / f"{chart}.png"


def filled(root: Path, page: Path, machines: raw.Machines) -> str:
    def fill(block: re.Match[str]) -> str:
        start, kind, name, end = block.groups()
        if kind == "table":
            text = SECTIONS[name](machines)
        elif charts.panels_of(machines, name):
            link = Path(os.path.relpath(chart_path(root, name), page.parent)).as_posix()
            text = f"![{charts.CHARTS[name][1]}]({link})"
        else:
            return start + end
        return f"{start}\n{text}\n\n{end}"

    return BLOCK.sub(fill, page.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say what is out of date")
    parser.add_argument(
        "--root", type=Path, default=Path(__file__).parents[1], help="the checkout to work on"
    )
    options = parser.parse_args()
    root: Path = options.root
    files = sorted((root / "benchmarks" / "results").glob("*.json"))
    machines = {path.stem: raw.load(path) for path in files}
    failures = [
        f"{stem}, {failure}"
        for stem, results in machines.items()
        for suite, record in results["suites"].items()
        for failure in raw.failures(suite, record)
    ]
    if failures:
        sys.exit("\n".join(["Results with failed cases cannot be published:", *failures]))

    pages = {root / name: filled(root, root / name, machines) for name in PAGES}
    pages = {path: text for path, text in pages.items() if text != path.read_text()}
    images = {chart_path(root, name): charts.panels_of(machines, name) for name in charts.CHARTS}
    stale = [*pages, *(path for path in images if not charts.is_current(path, images[path]))]
    if options.check:
        if stale:
            names = ", ".join(path.name for path in stale)
            sys.exit(f"Out of date: {names}. Run python benchmarks/publish.py.")
        return
    for path, text in pages.items():
        path.write_text(text)
    for path, panels in images.items():
        if panels:
            charts.draw(path, panels)
        else:
            path.unlink(missing_ok=True)
    print(f"Changed: {', '.join(path.name for path in stale) or 'nothing'}.")


if __name__ == "__main__":
    main()
