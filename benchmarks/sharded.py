"""Times unedited programs on eight CPU devices: a sharded grid, and ensembles of eight members."""

import argparse
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

import jaxops
from cases import field_programs, programs
from cases.sharded import forces
from harness import allocator, compiling, machine, raw
from harness.case import Case
from harness.timing import Contender, seconds_per_call
from reports import tables

DEVICES, SIDE = 8, 128
Calls = dict[str, Callable[[], Any]]


def _calls(function: Callable[..., Any], arguments: Sequence[Any], suffix: str = "") -> Calls:
    forms = {"XLA": function, "jaxops": jaxops.accelerate(function)}
    compiled = {name: compiling.compiled_for(form, *arguments) for name, form in forms.items()}
    return {name + suffix: functools.partial(x, *arguments) for name, x in compiled.items()}


def _grids(mesh: Any) -> Iterator[tuple[str, Callable[[], Calls]]]:
    density = np.random.default_rng(0).standard_normal((SIDE,) * 3, np.float32)
    for name, spec in (("slabs", jax.P(("x", "y"))), ("pencils", jax.P("x", "y"))):
        x = jax.device_put(density, jax.NamedSharding(mesh, spec))
        yield f"forces of {SIDE}^3, {name}", functools.partial(_calls, forces, [x])


def _ensemble(case: Case, mesh: Any) -> Calls:
    with jax.enable_x64(case.x64):
        member = compiling.make_inputs(case, compiling.noise_table())
        whole = jax.tree.map(lambda x: np.stack([x] * DEVICES), member)
        sharded = jax.device_put(whole, jax.NamedSharding(mesh, jax.P(("x", "y"))))
        function = jax.vmap(case.xla)
        return _calls(function, sharded) | _calls(function, jax.device_put(whole), ", one device")


def _row(calls: Calls) -> raw.Row:
    results = (jax.tree.leaves(jax.device_get(calls[name]())) for name in ("jaxops", "XLA"))
    for ours, theirs in zip(*results, strict=True):
        difference = np.linalg.norm((ours - theirs).astype(complex).ravel())
        assert difference <= 2e-2 * np.linalg.norm(theirs.astype(complex).ravel())
    contenders = {
        name: Contender(call, jax.block_until_ready, "XLA") for name, call in calls.items()
    }
    return {name: 1e3 * seconds for name, seconds in seconds_per_call(contenders).items()}


def cases() -> dict[str, Callable[[], Calls]]:
    """Returns a function for each case, which compiles its contenders."""
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (4, 2)), ("x", "y"))
    whole = (*programs.suite(False), *field_programs.suite(False))
    return dict(_grids(mesh)) | {x.name: functools.partial(_ensemble, x, mesh) for x in whole}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="only the cases that match this expression")
    raw.add_options(parser)
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    allocator.keep_memory_warm()
    output = machine.output("sharded", options.output, options.commit)
    rows: raw.Rows = {}
    for name, calls in cases().items():
        if re.search(options.match, name):
            rows[name] = _row(calls())
            output.save("sharded", raw.Record(unit="ms", cases=rows), partial=bool(options.match))
    print(tables.sharded(rows))


if __name__ == "__main__":
    main()
