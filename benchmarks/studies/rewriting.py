"""Measures how long `accelerate` takes to rewrite long programs."""

import re
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

import jaxops
from harness import raw

STEPS: dict[str, Callable[[Array], Array]] = {
    "a spectral step": lambda x: jnp.fft.irfft(jnp.fft.rfft(x, axis=0, norm="ortho") ** 2, axis=0),
    "nothing but FFTs": jnp.fft.fft,
    "masks and transposes": lambda x: jaxops.tril(x.T),
}
SIZES = (10_000, 40_000)


def added_seconds(step: Callable[[Array], Array], equations: int) -> float:
    x = jax.ShapeDtypeStruct((8, 8), "float32")
    count = equations // len(jax.make_jaxpr(step)(x).eqns)

    @jax.jit
    def program(x: Array) -> Array:
        for _ in range(count):
            x = step(x)
        return x

    def seconds(function: Callable[[Array], Array]) -> float:
        start = time.perf_counter()
        jax.jit(function).lower(x)
        return time.perf_counter() - start

    program.trace(x)  # JAX keeps this trace, so it counts for neither.
    return seconds(jaxops.accelerate(program)) - seconds(lambda x: program(x))


def measure(match: str) -> dict[str, raw.Record]:
    rows: raw.Rows = {
        name: {f"{size:,}": added_seconds(step, size) for size in SIZES}
        for name, step in STEPS.items()
        if re.search(match, name)
    }
    return {"rewriting": raw.Record(unit="s", cases=rows)}
