"""The compiler's temporaries per device for a 512^3 transform, in input shards. Nothing is run."""

import argparse
import functools
import json
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from harness import machine, raw
from jaxops import distributed
from reports import tables

SIDE = 512


def temporary_shards(
    function: Callable[..., jax.Array], x: jax.ShapeDtypeStruct, devices: int
) -> float:
    memory = jax.jit(function, out_shardings=x.sharding).lower(x).compile().memory_analysis()
    return memory.temp_size_in_bytes / (x.size * x.dtype.itemsize / devices)  # type: ignore[union-attr]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "devices", type=int, choices=[4, 8, 16, 32, 64], help="how many to simulate"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, and save nothing")
    raw.add_options(parser)
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", options.devices)

    rows = 2 ** (int(math.log2(options.devices)) // 2)
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (rows, -1)), ("x", "y"))
    results: raw.Rows = {}
    for layout, spec in (("slabs", jax.P(("x", "y"))), ("pencils", jax.P("x", "y"))):
        for name in ("fftn", "ifftn", "rfftn", "irfftn"):
            shape = (SIDE, SIDE, SIDE // 2 + 1 if name == "irfftn" else SIDE)
            dtype = jnp.float32 if name == "rfftn" else jnp.complex64
            x = jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(mesh, spec))
            ours = functools.partial(getattr(distributed, name), mesh=mesh, spec=spec)
            results[f"{name}, {layout}, {options.devices} devices"] = {
                "jaxops": temporary_shards(ours, x, options.devices),
                "jnp.fft": temporary_shards(getattr(jnp.fft, name), x, options.devices),
            }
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
