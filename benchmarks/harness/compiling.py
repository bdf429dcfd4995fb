"""Compiles all that a case runs, so that many cases can compile at once before any is timed."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from harness.case import Case, Function, Shape

_PERIOD = 1_000_003
_TABLE = jax.ShapeDtypeStruct((_PERIOD,), np.float32)


@dataclass(frozen=True)
class Compiled:
    make_inputs: Function  # Makes the case's inputs from the noise table.
    contenders: dict[str, Function]
    bytes_per_call: int  # The most that a contender allocates, for its result and temporaries.
    distance: Function  # Gives each array's relative distance from XLA's result.
    make_copy_source: Function | None  # Makes the copy's input from the noise table.
    copy: Function | None


@functools.cache
def noise_table() -> jax.Array:
    return jnp.asarray(np.random.default_rng(0).standard_normal(_PERIOD, np.float32))


def make_inputs(case: Case, table: jax.Array) -> list[Any]:
    """Makes a case's inputs by repeating the noise table, which is much faster than drawing them.

    The table's length is prime, so that the rows of an input differ.
    """
    shifts = itertools.count(0, 100_003)

    def noise(shape: Shape, dtype: str) -> jax.Array:
        values = jnp.roll(table, next(shifts))
        values = 50 * abs(values) if dtype == "uint8" else values
        values = values + 1j * values[::-1] if dtype.startswith("complex") else values
        return jnp.resize(values.astype(dtype), shape)

    return list(case.inputs(noise))


def input_types(case: Case) -> list[Any]:
    return jax.eval_shape(functools.partial(make_inputs, case), _TABLE)


def _leaf_distance(actual: jax.Array, expected: jax.Array) -> jax.Array:
    if not jnp.issubdtype(expected.dtype, jnp.inexact):
        return jnp.any(actual != expected).astype(jnp.float32)
    wide = jnp.promote_types(expected.dtype, jnp.float32)
    actual, expected = actual.astype(wide).ravel(), expected.astype(wide).ravel()
    return jnp.linalg.norm(actual - expected) / jnp.linalg.norm(expected)


def _distances(actual: Any, expected: Any) -> list[jax.Array]:
    return jax.tree.leaves(jax.tree.map(_leaf_distance, actual, expected))


def compiled_for(function: Function, *types: Any) -> Any:
    return jax.jit(function).lower(*types).compile()


def total_bytes(types: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(types))


def temporary_bytes(executable: Any) -> int:
    return executable.memory_analysis().temp_size_in_bytes


@functools.cache
def _copy_of(length: int) -> tuple[Function, Function]:
    # The identity permutation is cudaMemcpyAsync, or memcpy on all threads.
    copy = compiled_for(jaxops.transpose, jax.ShapeDtypeStruct((length,), np.float32))
    return compiled_for(lambda table: jnp.resize(table, (length,)), _TABLE), copy


def compile_case(case: Case) -> Compiled:
    with jax.enable_x64(case.x64):
        inputs = input_types(case)
        functions = {"XLA": case.xla, "jaxops": case.jaxops, **case.rivals}
        contenders = {name: compiled_for(function, *inputs) for name, function in functions.items()}
        result = contenders["XLA"].out_info
        source = copy = None
        if case.read_share is not None:
            moved = case.read_share * total_bytes(inputs) + total_bytes(result)
            source, copy = _copy_of(math.ceil(moved / 2 / 64) * 16)
        return Compiled(
            compiled_for(functools.partial(make_inputs, case), _TABLE),
            contenders,
            total_bytes(result) + max(map(temporary_bytes, contenders.values())),
            compiled_for(_distances, result, result),
            source,
            copy,
        )
