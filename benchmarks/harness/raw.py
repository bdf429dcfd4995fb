"""The files of raw results: one for each machine, with one record for each suite."""

import argparse
import json
from pathlib import Path
from typing import NotRequired, TypedDict

FOLDER = Path(__file__).parents[1] / "results"

Row = dict[str, float | None]  # By contender. None marks a peer whose result was wrong.
Rows = dict[str, Row]  # By case.


class Record(TypedDict):
    hardware: str
    versions: dict[str, str]
    unit: str
    allocator: NotRequired[str]  # For CPU timings: "warm" or "default".
    cases: Rows
    failed: NotRequired[dict[str, str]]  # Why, by case.


Results = dict[str, Record]  # By suite.
Machines = dict[str, Results]  # By the name that the docs give the machine.


def add_output_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, help="the JSON file to merge into; by default results/<machine>.json"
    )


def path_of(machine: str) -> Path:
    return FOLDER / f"{machine}.json"


def load(path: Path) -> Results:
    return json.loads(path.read_text()) if path.exists() else {}


def rows_of(results: Results, suite: str) -> Rows:
    return results[suite]["cases"] if suite in results else {}


def _setup(record: Record) -> dict[str, object]:
    return {key: value for key, value in record.items() if key not in ("cases", "failed")}


def _rounded(row: Row) -> Row:
    return {name: value and float(f"{value:.4g}") for name, value in row.items()}


def save(path: Path, suite: str, record: Record, *, partial: bool = False) -> None:
    """Replaces the suite's record. A partial one keeps the other cases if the setup is the same."""
    results = load(path)
    cases = {case: _rounded(row) for case, row in record["cases"].items()}
    failed = record.get("failed", {})
    if partial and (old := results.get(suite)) and _setup(old) == _setup(record):
        failed = {c: why for c, why in old.get("failed", {}).items() if c not in cases} | failed
        cases = old["cases"] | cases
    results[suite] = record.copy()
    results[suite].update({"cases": cases, "failed": failed})
    if not failed:
        del results[suite]["failed"]
    # A run that is killed while it writes must not lose the suites before it.
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(results, indent=1) + "\n")
    draft.replace(path)
