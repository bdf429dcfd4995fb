"""Checks and times one case."""

import functools
import math
import random
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
import peers
from cases import Case, Shape

ROUNDS, BURST_SECONDS = (5, 0.03) if peers.ON_GPU else (9, 0.004)


@functools.cache
def _noise() -> jax.Array:
    return jax.random.normal(jax.random.key(0), (1_000_003,), jnp.float32)


@jax.jit(static_argnums=(1, 2))
def _tile(noise: jax.Array, shape: Shape, dtype: str) -> jax.Array:
    """Repeats a prime number of random values, which is much faster than drawing them all."""
    values = 50 * abs(noise) if dtype == "uint8" else noise
    values = values + 1j * values[::-1] if dtype.startswith("complex") else values
    return jnp.resize(values.astype(dtype), shape)


def make_inputs(case: Case) -> list[jax.Array]:
    inputs = [
        _tile(jnp.roll(_noise(), i), shape, case.dtype) for i, shape in enumerate(case.shapes)
    ]
    return jax.block_until_ready([case.prepare(*inputs)] if case.prepare else inputs)


@jax.jit
def _distance(actual: jax.Array, expected: jax.Array) -> jax.Array:
    if not jnp.issubdtype(expected.dtype, jnp.inexact):
        return jnp.any(actual != expected)
    wide = jnp.promote_types(expected.dtype, jnp.float32)
    actual, expected = actual.astype(wide).ravel(), expected.astype(wide).ravel()
    return jnp.linalg.norm(actual - expected) / jnp.linalg.norm(expected)


def _agree(actual: Any, expected: Any, tolerance: float) -> bool:
    return all(
        ours.shape == theirs.shape and _distance(ours, theirs) <= tolerance
        for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)
    )


def _burst(call: Callable[[], Any], wait: Callable[[Any], Any], count: int) -> float:
    """Seconds per call. A GPU's calls are queued back to back, to hide their launch."""
    start = time.perf_counter()
    for i in range(count):
        result = call()
        if i + 1 == count or not peers.ON_GPU:
            wait(result)
        del result
    return (time.perf_counter() - start) / count


def _wait_for_jax(result: Any) -> None:
    (result if isinstance(result, jax.Array) else jax.tree.leaves(result)[-1]).block_until_ready()


def measure(case: Case) -> dict[str, float]:
    """Milliseconds per call for each contender, and for the first call of jaxops and of XLA.

    A peer whose result is wrong is not timed, and gets infinity.
    """
    inputs = make_inputs(case)
    contenders: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {}
    first_calls, results = {}, {}
    for name, function in (("XLA", case.xla), ("jaxops", case.jaxops)):
        call = functools.partial(jax.jit(function), *inputs)
        start = time.perf_counter()
        results[name] = jax.block_until_ready(call())
        first_calls[f"{name} first call"] = 1e3 * (time.perf_counter() - start)
        contenders[name] = call, _wait_for_jax
    expected = results.pop("XLA")
    if not _agree(results.pop("jaxops"), expected, case.tolerance):
        raise AssertionError(f"{case.name}: jaxops is not within {case.tolerance} of XLA's result")

    wrong = {}
    for peer, function in case.peers.items():
        if peers.is_available(peer):
            call = functools.partial(function, *(peers.from_jax(peer, x) for x in inputs))
            if _agree(peers.to_jax(peer, call()), expected, case.tolerance):
                contenders[peer] = call, functools.partial(lambda peer, _: peers.wait(peer), peer)
            else:
                wrong[peer] = math.inf
    if case.read_share is not None:
        moved = case.read_share * sum(x.nbytes for x in inputs) + expected.nbytes
        source = _tile(_noise(), (math.ceil(moved / 2 / 64) * 16,), "float32")
        # The identity permutation is cudaMemcpyAsync, or memcpy on all threads into huge pages.
        contenders["copy"] = functools.partial(jax.jit(jaxops.transpose), source), _wait_for_jax
    del expected

    counts = {}
    for name, (timed, wait) in contenders.items():
        once = min(_burst(timed, wait, 1) for _ in range(2))
        counts[name] = int(np.clip(BURST_SECONDS / once, 10 if peers.ON_GPU else 1, 500))
    # Timings of microseconds are the noisiest, and the cheapest to repeat.
    rounds = ROUNDS * (5 if once < 1e-4 and not peers.ON_GPU else 1)
    # Contenders take turns, so that a noisy neighbour slows them all alike. The order changes, so
    # that none always follows one that is still releasing its memory.
    order = random.Random(0)
    times = [
        {
            name: _burst(*contenders[name], counts[name])
            for name in order.sample(list(contenders), len(contenders))
        }
        for _ in range(rounds)
    ]
    summary = statistics.median if peers.ON_GPU else min
    best = {name: 1e3 * summary([row[name] for row in times]) for name in contenders}
    return best | wrong | first_calls
