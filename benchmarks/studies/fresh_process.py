"""Takes one figure for each contender of a case, each in a new process."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cases.suites import select
from harness import machine, raw
from harness.case import Function
from harness.compiling import input_types

CONTENDERS = ("jaxops", "XLA")


def _ask(module: str, *arguments: str, cold: bool) -> dict[str, Any]:
    """Runs a module that calls `serve`, and returns its answer."""
    path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    with tempfile.TemporaryDirectory() as empty:
        if cold:
            environment |= {
                "JAX_ENABLE_COMPILATION_CACHE": "false",
                "JAXOPS_CACHE_DIR": f"{empty}/jaxops",
                "CUDA_CACHE_PATH": f"{empty}/driver",
            }
        command = [sys.executable, "-P", "-m", module, *arguments]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        return {"failed": f"exit status {process.returncode}: {process.stderr[-300:]}"}
    return json.loads(process.stdout.splitlines()[-1])


def collect(
    module: str, cases: dict[str, tuple[str, str]], unit: str, processes: int, cold: bool = False
) -> raw.Record:
    """Makes a record with a row for each entry of `cases`, which holds a suite and a case's name.

    At most `processes` processes run at once. If `cold` is set, each starts with empty caches.
    """
    with ThreadPoolExecutor(processes) as pool:
        answers = {
            label: {name: pool.submit(_ask, module, *case, name, cold=cold) for name in CONTENDERS}
            for label, case in cases.items()
        }
    record = raw.Record(unit=unit, cases={}, failed={}, skipped={})
    for label, futures in answers.items():
        row = {name: future.result() for name, future in futures.items()}
        for answer in row.values():
            for key in ("failed", "skipped"):
                if key in answer:
                    record[key][label] = answer[key]
        if all("figure" in answer for answer in row.values()):
            record["cases"][label] = {name: answer["figure"] for name, answer in row.items()}
    return record


def serve(figure: Callable[[Function, list[Any]], float]) -> None:
    """Answers `collect` in the new process. `figure` takes a function and its inputs."""
    suite, name, contender = sys.argv[1:]
    selection = select(suite, machine.on_gpu(), f"^{re.escape(name)}$")
    answer: dict[str, Any]
    if selection.cases:
        (case,) = selection.cases
        jax.config.update("jax_enable_x64", case.x64)
        # The inputs are made on the host, so that making them compiles and allocates nothing else.
        ones = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), input_types(case))
        inputs = jax.block_until_ready(jax.device_put(ones))
        answer = {"figure": figure(getattr(case, contender.lower()), inputs)}
    elif selection.skipped:
        answer = {"skipped": selection.skipped[name]}
    else:
        answer = {"failed": selection.failed[name]}
    print(json.dumps(answer))
