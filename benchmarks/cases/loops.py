"""Round trips in a fori_loop: what a transform and its inverse cost in the steady state."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxops
from cases.shapes import random_shape, with_random_factors
from harness.case import Case, Function, Shape, case_name, is_double, random_inputs, tolerance_of
from harness.machine import THREADS
from peers import planned, unplanned

F32, F64, C64, C128 = "float32", "float64", "complex64", "complex128"

# Each entry has the number of trailing axes that are transformed, the shape and the dtype.
_CHOSEN: list[tuple[int, Shape, str]] = [
    (1, (1024,), C64),
    (1, (1000,), F64),
    (1, (4096,), F32),
    (1, (10007,), C64),
    (1, (16384,), C128),
    (1, (65536,), C64),
    (1, (100000,), F32),
    (1, (262144,), F64),
    (1, (1 << 20,), C64),
    (1, (64, 256), C64),
    (1, (64, 256), C128),
    (1, (512, 256), F32),
    (1, (512, 1024), C64),
    (1, (3000, 400), C64),
    (1, (256, 1000), F64),
    (1, (128, 1009), C128),
    (1, (256, 8192), F32),
    (2, (32, 32), C64),
    (2, (64, 64), F64),
    (2, (128, 128), F32),
    (2, (256, 256), C64),
    (2, (384, 384), C64),
    (2, (384, 384), C128),
    (2, (512, 512), C64),
    (2, (512, 512), F32),
    (2, (257, 331), F32),
    (2, (1000, 1000), C64),
    (2, (1024, 1024), F64),
    (2, (32, 64, 64), C64),
    (2, (8, 240, 320), F32),
    (3, (16, 16, 16), C128),
    (3, (32, 32, 32), F32),
    (3, (33, 35, 39), F64),
    (3, (64, 64, 64), C128),
    (3, (96, 96, 96), F32),
    (3, (128, 128, 128), C64),
    (3, (4, 48, 48, 48), F64),
]


def _drawn(seed: int) -> tuple[int, Shape, str]:
    rng, rank, batch_axes = np.random.default_rng(seed), 1 + seed % 3, seed % 2
    shape = random_shape(rng, batch_axes + rank, 10 ** rng.uniform(3.3, 6))
    axes = tuple(range(batch_axes, len(shape)))
    return rank, with_random_factors(rng, shape, axes), (C64, F32, F64, C128)[seed % 4]


def round_trips(rank: int, shape: Shape, dtype: str, iterations: int, gpu: bool) -> Case:
    real, axes = dtype in (F32, F64), tuple(range(len(shape) - rank, len(shape)))
    forward, inverse = ("rfftn", "irfftn") if real else ("fftn", "ifftn")

    def loop(library: object) -> Function:
        def step(_: jax.Array, x: jax.Array) -> jax.Array:
            # Each trip reads the one before, so nothing can be hoisted. The barriers keep a
            # compiler from cancelling a transform against its inverse.
            spectrum = lax.optimization_barrier(getattr(library, forward)(x, axes=axes))
            return lax.optimization_barrier(
                getattr(library, inverse)(spectrum, shape[-rank:], axes)
            )

        # The trip count is static, so that a GPU need not report back after each trip.
        return lambda x: lax.fori_loop(0, iterations, step, x)

    # The peers loop in Python, which on a GPU would time only the launches.
    trips = (forward, inverse, axes, iterations)
    rivals = {} if gpu else planned.round_trips(*trips) | unplanned.round_trips(*trips)
    return Case(
        case_name(f"{'r' * real}fft{('', '2', 'n')[rank - 1]}", shape, dtype),
        random_inputs(dtype, shape),
        loop(jaxops.fft),
        loop(jnp.fft),
        rivals,
        tolerance_of(dtype) * iterations,
        read_share=None,
        iterations=iterations,
        x64=is_double(dtype),
    )


def suite(gpu: bool) -> list[Case]:
    """Lists the loops. Their sizes are the same on every device, but their trip counts differ."""
    points_per_call = 60_000_000 if gpu else 2_000_000
    # A call copies its input and wakes its threads once. Many cores need more trips to hide that.
    fewest = 4 if gpu else max(4, THREADS)

    def trips(shape: Shape) -> int:
        return min(max(points_per_call // math.prod(shape), fewest), 200)

    return [
        round_trips(rank, shape, dtype, trips(shape), gpu)
        for rank, shape, dtype in [*_CHOSEN, *map(_drawn, range(6))]
    ]
