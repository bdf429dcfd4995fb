"""The stopwatch that the examples share."""

import time
from collections.abc import Callable
from typing import Any

import jax


def timed(function: Callable[..., Any], *arguments: Any, repeats: int = 3) -> tuple[Any, float]:
    """Returns the result and the best time in milliseconds, not counting the call that compiles."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        seconds.append(time.perf_counter() - start)
    return result, 1e3 * min(seconds[1:])


def compare(what: str, ours: float, theirs: float, peer: str = "jax.numpy") -> None:
    device = jax.devices()[0].device_kind
    print(
        f"{what} on {device}: jaxops {ours:.2f} ms, {peer} {theirs:.2f} ms ({theirs / ours:.2f}x)"
    )
