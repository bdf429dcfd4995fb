"""Runs the same CPU cases under settings that each need a process of their own."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import raw


def run_on_cpu(
    arguments: Sequence[str], cores: Sequence[int] = (), **environment: str
) -> raw.Record:
    """Runs run.py, and joins its suites. XLA sizes its pool by the affinity."""
    with tempfile.TemporaryDirectory() as folder:
        script, output = Path(__file__).parents[1] / "run.py", Path(folder, "results.json")
        subprocess.run(
            [sys.executable, script, *arguments, "--output", output],
            env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
            preexec_fn=functools.partial(os.sched_setaffinity, 0, cores) if cores else None,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        first, *others = raw.load(output).values()
    for record in others:
        first["cases"] |= record["cases"]
    return first


def side_by_side(records: dict[str, raw.Record]) -> raw.Record:
    """One record with the last one's setup, whose keys read "<contender>, <variant>"."""
    joined = list(records.values())[-1].copy()
    joined["cases"] = {
        case: {
            f"{name}, {variant}": record["cases"][case][name]
            for variant, record in records.items()
            for name in ("jaxops", "XLA")
        }
        for case in joined["cases"]
    }
    return joined
