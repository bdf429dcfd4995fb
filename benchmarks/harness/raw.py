"""The files of raw results. Each has one machine and one commit, and a record for each suite."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import NotRequired, TypedDict

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "benchmarks" / "results"

Row = dict[str, float | None]  # Each contender's figure. None marks a peer whose result was wrong.
Rows = dict[str, Row]  # Each case's row.


class Record(TypedDict):
    unit: str
    cases: Rows
    allocator: NotRequired[str]  # The state of malloc in a CPU timing: "warm" or "default".
    versions: NotRequired[dict[str, str]]  # The versions of the other libraries that took part.
    failed: NotRequired[dict[str, str]]  # The reason why each failed case failed.
    skipped: NotRequired[dict[str, str]]  # The missing library of each case that was skipped.


class Origin(TypedDict):
    hardware: str
    commit: str
    versions: dict[str, str]  # The versions of JAX and jaxops.


class Results(TypedDict):
    origin: Origin
    suites: dict[str, Record]


Machines = dict[str, Results]  # The raw files, each under its stem.

# These records change with the compiler. They have a file of their own, so that they can be
# measured again without the single operations.
WHOLE_PROGRAMS = ("libraries", "programs", "field-programs")
OF_THE_COMPILER: tuple[str, ...] = (*WHOLE_PROGRAMS, "idioms", "placement", "planes", "generated")
OF_THE_COMPILER += ("matrix-programs", "lengths", "first-calls", "program-memory", "rewriting")


def stem_of(machine: str, suite: str) -> str:
    """Returns the stem of the file that holds a suite's record for a machine such as "h100"."""
    if suite == "matrix-programs":  # These change with the rules for bands alone.
        return f"{machine}-bands"
    if suite.startswith("banded"):
        return f"{machine}-sweeps"
    if suite in ("filters", "sharded"):
        return f"{machine}-{suite}"
    return f"{machine}-programs" if suite in OF_THE_COMPILER else machine


def load(path: Path) -> Results:
    return json.loads(path.read_text())


def rows_of(results: Results | None, suite: str) -> Rows:
    return results["suites"][suite]["cases"] if results and suite in results["suites"] else {}


def _git(*arguments: str) -> str:
    command = ["git", "-C", str(ROOT), *arguments]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()


def current_commit() -> str:
    """Names the checkout's commit, with "-dirty" if more than results and docs have changed."""
    try:
        changes = _git("status", "--porcelain", "-uno", ":!benchmarks/results", ":!docs", ":!*.md")
        return _git("rev-parse", "--short=7", "HEAD") + "-dirty" * bool(changes)
    except (OSError, subprocess.CalledProcessError):
        sys.exit("git cannot name this checkout's commit, so name it with --commit.")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, help="the JSON file to merge into; by default one in results/"
    )
    parser.add_argument("--commit", help="the commit that is measured; by default git's HEAD")


def _rounded(row: Row) -> Row:
    return {name: value and float(f"{value:.4g}") for name, value in row.items()}


def _merged(old: Record, new: Record) -> Record:
    """Adds to a record those cases of an older one that were not run again."""
    rerun = {*new["cases"], *new.get("failed", {}), *new.get("skipped", {})}

    def kept(reasons: dict[str, str]) -> dict[str, str]:
        return {case: why for case, why in reasons.items() if case not in rerun}

    merged = new.copy()
    merged["cases"] = old["cases"] | new["cases"]
    merged["versions"] = old.get("versions", {}) | new.get("versions", {})
    merged["failed"] = kept(old.get("failed", {})) | new.get("failed", {})
    merged["skipped"] = kept(old.get("skipped", {})) | new.get("skipped", {})
    return merged


class Output:
    """A raw file that a run saves into. A file of another origin is refused before any timing."""

    def __init__(self, path: Path, origin: Origin) -> None:
        self.path, self.origin = path, origin
        self._load()

    def _load(self) -> Results:
        if not self.path.exists():
            return Results(origin=self.origin, suites={})
        results = load(self.path)
        if results.get("origin") != self.origin:
            sys.exit(
                f"A raw file holds one machine and one commit, and {self.path} holds another.\n"
                f"  The file: {results.get('origin')}\n  This run: {self.origin}\n"
                "Delete the file to start afresh, or name another with --output."
            )
        return results

    def save(self, suite: str, record: Record, *, partial: bool = False) -> None:
        """Replaces a suite's record. A partial one keeps the other cases of the same allocator."""
        results, record = self._load(), record.copy()
        record["cases"] = {case: _rounded(row) for case, row in record["cases"].items()}
        old = results["suites"].get(suite)
        if partial and old and old.get("allocator") == record.get("allocator"):
            record = _merged(old, record)
        for key in ("versions", "failed", "skipped"):
            if key in record and not record[key]:
                del record[key]
        results["suites"][suite] = record
        # A run that is killed while it writes must not lose the suites before it.
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".tmp")
        draft.write_text(json.dumps(results, indent=1) + "\n")
        draft.replace(self.path)


def failures(suite: str, record: Record) -> list[str]:
    return [f"{suite}, {case}: {why}" for case, why in record.get("failed", {}).items()]
