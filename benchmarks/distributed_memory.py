"""The compiler's temporaries on each device, in shards of the input. Nothing is run.

The grid grows with the devices, so that each always has 128^3 points.
"""

import argparse
import functools
import json
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from cases.sharded import forces
from harness import machine, raw
from jaxops import distributed
from reports import tables

SIDE = 128


def temporary_shards(function: Callable[..., Any], x: jax.ShapeDtypeStruct, devices: int) -> float:
    memory = jax.jit(function, out_shardings=x.sharding).lower(x).compile().memory_analysis()
    return memory.temp_size_in_bytes / (x.size * x.dtype.itemsize / devices)  # type: ignore[union-attr]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", type=int, choices=[8, 64, 512], help="how many to simulate")
    parser.add_argument("--json", action="store_true", help="print JSON, and save nothing")
    raw.add_options(parser)
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", options.devices)

    rows, side = (
        2 ** (int(math.log2(options.devices)) // 2),
        SIDE * round(options.devices ** (1 / 3)),
    )
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (rows, -1)), ("x", "y"))
    results: raw.Rows = {}
    for layout, spec in (("slabs", jax.P(("x", "y"))), ("pencils", jax.P("x", "y"))):
        forms = {"accelerated forces": (jaxops.accelerate(forces), forces)}
        for name in ("fftn", "irfftn"):
            ours = functools.partial(getattr(distributed, name), mesh=mesh, spec=spec)
            forms[f"distributed.{name}"] = ours, getattr(jnp.fft, name)
        for name, functions in forms.items():
            shape = (side, side, side // 2 + 1 if "irfftn" in name else side)
            dtype = jnp.complex64 if "fftn" in name else jnp.float32
            x = jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(mesh, spec))
            shards = (temporary_shards(function, x, options.devices) for function in functions)
            row: raw.Row = dict(zip(("jaxops", "jnp.fft"), shards, strict=True))
            results[f"{name}, {layout}, {options.devices} devices"] = row
    if options.json:
        print(json.dumps(results))
        return
    origin = machine.origin(options.commit)
    origin["hardware"] = "simulated CPU devices"
    output = raw.Output(options.output or raw.FOLDER / "simulated.json", origin)
    output.save("distributed-memory", raw.Record(unit="shards", cases=results), partial=True)
    print(tables.columns(results))


if __name__ == "__main__":
    main()
