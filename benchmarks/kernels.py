"""Profiles programs: each kernel's time beside a copy of its bytes, and what is left to XLA."""

import argparse
import functools
import re
import runpy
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
from jaxops._profiling import events
from jaxops._profiling.events import ProfileError
from jaxops._profiling.profile import Profile, compiled_for_profiling, profile_of, typical
from jaxops._reports.text import short_source
from reports import tables

PROFILED_CALLS, COPIES = 3, 10
# A loader returns a function and its arguments. It runs with `jax_enable_x64` as the user set it.
Loader = Callable[[], tuple[Function, Sequence[Any]]]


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
    return typical([sum(times[i : i + each]) for i in range(0, len(times), each)], machine.on_gpu())


def profile(function: Function, arguments: Sequence[Any]) -> Profile:
    compiled = compiled_for_profiling(jax.jit(function).lower(*arguments), machine.on_gpu())
    call = functools.partial(compiled, *jax.device_put(arguments))
    jax.block_until_ready(call())
    if not machine.on_gpu():
        memory = compiled.memory_analysis()
        allocator.touch_spare_blocks(memory.temp_size_in_bytes + memory.output_size_in_bytes)
    return profile_of(compiled, call, machine.on_gpu(), PROFILED_CALLS)


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def report(profiled: Profile, longest: int) -> str:
    module, costs, call = profiled

    def cells(name: str) -> list[str]:
        instruction, (runs, milliseconds) = module.instructions[name], costs[name]
        return [
            name,
            instruction.description,
            " ".join(instruction.arrays[:3]),
            short_source(module.source(instruction)),
            f"{profiled.share([name]):.0%}",
            str(runs),
            _number(milliseconds / runs),
        ]

    def beside_a_copy(name: str) -> list[str]:
        size = module.bytes_moved(module.instructions[name])
        copy, (runs, milliseconds) = copy_milliseconds(size), costs[name]
        return [_number(size / 1e6), _number(copy), tables.ratio(milliseconds / runs / copy)]

    header = ["Does", "Result", "Source", "Share", "Runs", "ms a run"]
    kernels = [cells(name) + beside_a_copy(name) for name in profiled.kernels]
    others = list(map(cells, profiled.left_to_xla))
    native = profiled.share(profiled.kernels)
    parts = [
        f"A call takes {_number(call)} ms under the profiler. Its operations take "
        f"{_number(profiled.total)} ms: {native:.0%} in jaxops' kernels, and "
        f"{1 - native:.0%} left to XLA."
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
    allocator.keep_memory_warm()
    found = {argument: list(programs(argument)) for argument in options.programs}
    if unknown := [argument for argument in found if not found[argument]]:
        parser.error(f"there is no case, suite or file for {', '.join(unknown)}")

    print(f"{machine.hardware()}.")
    x64, failures = jax.config.values["jax_enable_x64"], []
    for title, load in (program for named in found.values() for program in named):
        jax.config.update("jax_enable_x64", x64)
        try:
            print(f"\n## {title}\n\n{report(profile(*load()), options.longest)}", flush=True)
        except ProfileError as error:
            failures.append(f"{title}: {error}")
    if failures:
        sys.exit("\n".join(["These programs could not be profiled:", *failures]))


if __name__ == "__main__":
    main()
