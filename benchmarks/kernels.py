"""Profiles programs: each kernel's time beside a copy of its bytes, and what is left to XLA."""

import argparse
import functools
import os
import re
import runpy
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import jaxops
from cases.suites import SUITES, select
from harness import allocator, machine
from harness.case import Function
from harness.compiling import make_inputs, noise_table
from profiles import events, hlo
from profiles.costs import Cost, charge
from profiles.events import ProfileError
from reports import tables

PROFILED_CALLS, COPIES = 3, 10
# A loader returns a function and its arguments. It runs with `jax_enable_x64` as the user set it.
Loader = Callable[[], tuple[Function, Sequence[Any]]]


def _typical(times: Sequence[float]) -> float:
    """Summarises repeated times as the suites do: the median on a GPU, and the best on a CPU."""
    return statistics.median(times) if machine.on_gpu() else min(times)


@functools.cache
def copy_milliseconds(size: int) -> float:
    """Profiles a copy that reads and writes `size` bytes in all."""
    # The identity permutation is cudaMemcpyAsync, or memcpy on all threads.
    call = functools.partial(jax.jit(jaxops.transpose), jnp.ones(max(size // 8, 2), "float32"))
    jax.block_until_ready(call())
    copies, _ = events.record(call, machine.on_gpu(), COPIES)
    if len(copies) % COPIES:
        raise ProfileError(f"{COPIES} copies of {size} bytes left {len(copies)} events")
    times, each = [copy.end - copy.start for copy in copies], len(copies) // COPIES
    return _typical([sum(times[i : i + each]) for i in range(0, len(times), each)])


def profile(
    function: Function, arguments: Sequence[Any]
) -> tuple[hlo.Module, dict[str, Cost], float]:
    """Returns the compiled module, its instructions' costs, and the milliseconds of a call."""
    compiled = jax.jit(function).lower(*arguments).compile()
    module = hlo.Module(compiled.as_text() or "")
    call = functools.partial(compiled, *jax.device_put(arguments))
    jax.block_until_ready(call())
    if not machine.on_gpu():
        memory: Any = compiled.memory_analysis()
        allocator.touch_spare_blocks(memory.temp_size_in_bytes + memory.output_size_in_bytes)
    recorded = [events.record(call, machine.on_gpu()) for _ in range(PROFILED_CALLS)]
    calls = [charge(module, call_events, machine.on_gpu()) for call_events, _ in recorded]
    costs = {
        name: Cost(cost.runs, _typical([c[name].milliseconds for c in calls if name in c]))
        for name, cost in calls[-1].items()
    }
    return module, costs, _typical([milliseconds for _, milliseconds in recorded])


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def report(module: hlo.Module, costs: dict[str, Cost], call: float, longest: int) -> str:
    total = sum(cost.milliseconds for cost in costs.values())
    ours = {kernel.name for kernel in module.kernels()}
    ranked = sorted(filter(None, costs), key=lambda name: -costs[name].milliseconds)

    def cells(name: str) -> list[str]:
        instruction, (runs, milliseconds) = module.instructions[name], costs[name]
        return [
            name,
            instruction.target or instruction.op_name.rpartition("/")[2] or instruction.opcode,
            " ".join(instruction.arrays[:3]),
            module.source(instruction),
            f"{milliseconds / total:.0%}",
            str(runs),
            _number(milliseconds / runs),
        ]

    def beside_a_copy(name: str) -> list[str]:
        size = module.bytes_moved(module.instructions[name])
        copy, (runs, milliseconds) = copy_milliseconds(size), costs[name]
        return [_number(size / 1e6), _number(copy), tables.ratio(milliseconds / runs / copy)]

    header = ["Does", "Result", "Source", "Share", "Runs", "ms a run"]
    kernels = [cells(name) + beside_a_copy(name) for name in ranked if name in ours]
    others = [cells(name) for name in ranked if name not in ours]
    native = sum(costs[name].milliseconds for name in ours & costs.keys())
    parts = [
        f"A call takes {_number(call)} ms under the profiler. Its operations take "
        f"{_number(total)} ms: {native / total:.0%} in jaxops' kernels, and "
        f"{1 - native / total:.0%} left to XLA."
    ]
    if kernels:
        parts.append(
            tables.markdown(["Kernel", *header, "MB", "Copy, ms", "Kernel / copy"], kernels, 4)
        )
    if others:
        parts.append(tables.markdown(["Left to XLA", *header], others[:longest], 4))
    return "\n\n".join(parts)


def _users_program(path: Path, name: str) -> tuple[Function, Sequence[Any]]:
    sys.path.insert(0, str(path.parent))  # The file may import its neighbours, as a script may.
    names = runpy.run_path(str(path))
    if not callable(names.get(name)):
        sys.exit(f"{path} defines no function {name!r}.")
    match names[name]():
        case (function, (*arguments,)) if callable(function):
            return jaxops.accelerate(function), arguments
    sys.exit(f"{path}:{name} must return a function and a tuple of its arguments.")


def _benchmark(suite: str, name: str) -> tuple[Function, Sequence[Any]]:
    selection = select(suite, machine.on_gpu(), f"^{re.escape(name)}$")
    if not selection.cases:
        raise ProfileError((selection.skipped | selection.failed)[name])
    (case,) = selection.cases
    jax.config.update("jax_enable_x64", case.x64)
    return case.jaxops, jax.jit(functools.partial(make_inputs, case))(noise_table())


def programs(argument: str) -> Iterator[tuple[str, Loader]]:
    """Yields the title and the loader of each program that a command-line argument names."""
    file, _, function = argument.rpartition(":")
    if file.endswith(".py"):
        if Path(file).is_file():
            yield argument, functools.partial(_users_program, Path(file), function)
        return
    for suite, cases in SUITES.items():
        for case in cases(machine.on_gpu()):
            if argument in (suite, case.name):
                yield f"{suite}: {case.name}", functools.partial(_benchmark, suite, case.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "programs",
        nargs="+",
        help="a benchmark's case, a whole suite, or file.py:function, where the function takes "
        "nothing and returns the function to accelerate and a tuple of its arguments",
    )
    parser.add_argument(
        "--longest", type=int, default=8, help="how many of XLA's operations to list"
    )
    options = parser.parse_args()
    # A CUDA graph would be profiled as one instruction, so XLA must launch each kernel by itself.
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_enable_command_buffer="
    allocator.keep_memory_warm()
    found = {argument: list(programs(argument)) for argument in options.programs}
    if unknown := [argument for argument in found if not found[argument]]:
        parser.error(f"there is no case, suite or file for {', '.join(unknown)}")

    print(f"{machine.hardware()}.")
    x64, failures = jax.config.values["jax_enable_x64"], []
    for title, load in (program for named in found.values() for program in named):
        jax.config.update("jax_enable_x64", x64)
        try:
            print(f"\n## {title}\n\n{report(*profile(*load()), options.longest)}", flush=True)
        except ProfileError as error:
            failures.append(f"{title}: {error}")
    if failures:
        sys.exit("\n".join(["These programs could not be profiled:", *failures]))


if __name__ == "__main__":
    main()
