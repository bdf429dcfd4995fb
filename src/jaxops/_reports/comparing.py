"""compare."""

import collections
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._accelerate import calling
from jaxops._accelerate.calling import Function
from jaxops._accelerate.functions import check_callable, mark_for
from jaxops._compiler import lowering
from jaxops._compiler.frontend.preparing import prepared
from jaxops._core import versions
from jaxops._core.marks import Mark, marked
from jaxops._profiling.events import ProfileError
from jaxops._profiling.profile import Profile, compiled_for_profiling, profile_of, typical
from jaxops._reports.comparison import Comparison, Leftover
from jaxops._reports.difference import difference

# The forms take turns for this many seconds, but for no fewer or more rounds than these.
_SECONDS, _FEWEST_ROUNDS, _MOST_ROUNDS = 1.0, 3, 200
_MAX_LEFTOVERS, _LEAST_SHARE = 5, 0.01


def compare(f: Function, *, large_convolutions: bool = False) -> Callable[..., Comparison]:
    """Returns a function that takes the arguments of ``f``, and runs it with jaxops and without.

    Both forms are jitted, and run several times. The result has these fields:

    - ``difference``: the largest ``max|a - b| / max|b|`` over the results, where ``b`` is the plain
      one. It is infinite if the two differ in where they have NaNs or infinities.
    - ``plain_seconds`` and ``accelerated_seconds``: the time of a call, once it is compiled.

    It prints those, the times of the first calls, the share of the time in jaxops' kernels, and the
    longest operations that are left to XLA. The arguments stay as they are.

    Args:
        f: as for `accelerate`, as is ``large_convolutions``. It may be accelerated already.

    Example:
        >>> comparison = jaxops.compare(lambda x: jnp.fft.ifft(2 * jnp.fft.fft(x)))(jnp.ones(64))
        >>> comparison.difference < 1e-6
        True
    """
    check_callable("compare", f)
    mark = mark_for("compare", large_convolutions)

    def compared(*args: Any, **kwargs: Any) -> Comparison:
        if versions.is_transforming() or jax.config.jax_disable_jit:
            raise TypeError("compare: it cannot time under jit, grad, vmap or disable_jit")
        start = time.perf_counter()
        jaxpr, arrays = calling.trace_apart(f, args, kwargs)
        tracing = time.perf_counter() - start
        _check_can_run(jaxpr, arrays)
        arrays = [jax.device_put(x) if isinstance(x, np.ndarray) else x for x in arrays]
        return _comparison(jaxpr, jax.block_until_ready(arrays), calling.name_of(f), mark, tracing)

    return compared


def _check_can_run(jaxpr: Any, arrays: Sequence[Any]) -> None:
    if any(isinstance(x, jax.ShapeDtypeStruct) for x in arrays):
        raise TypeError("compare: it runs f, so it needs arrays, got a jax.ShapeDtypeStruct")
    if any(isinstance(x, jax.Ref) for x in (*arrays, *jaxpr.consts)):
        raise TypeError("compare: it runs f many times, so f must not use a jax.Ref from outside")
    if not jaxpr.out_avals:
        raise ValueError("compare: f computes no array, so there is nothing to compare")


class _Form(NamedTuple):
    lowered: Any
    call: Callable[[], Any]
    results: Sequence[Any]
    first_seconds: float


def _first_call(function: Function, arrays: Sequence[Any]) -> _Form:
    start = time.perf_counter()
    lowered = jax.jit(function).lower(*arrays)
    call = functools.partial(lowered.compile(), *arrays)
    results = jax.block_until_ready(call())
    return _Form(lowered, call, results, time.perf_counter() - start)


def _comparison(
    jaxpr: Any, arrays: Sequence[Any], name: str, mark: Mark, tracing: float
) -> Comparison:
    with lowering.setting(lowering.is_suspended):
        plain = _first_call(functools.partial(calling.run, jaxpr), arrays)
    fast = _first_call(marked(lambda *xs: calling.run(prepared(jaxpr), *xs), mark, name), arrays)
    device = min(fast.results[0].devices(), key=str)
    gpu = device.platform == "gpu"
    plain_seconds, fast_seconds = (typical(x, gpu) for x in _times([plain.call, fast.call]))
    comparison = functools.partial(
        Comparison,
        max(map(difference, fast.results, plain.results)),
        plain_seconds,
        fast_seconds,
        device.device_kind,
        tracing + plain.first_seconds,
        tracing + fast.first_seconds,
    )
    try:
        compiled = compiled_for_profiling(fast.lowered, gpu)
        jax.block_until_ready(compiled(*arrays))
        profile = profile_of(compiled, functools.partial(compiled, *arrays), gpu, repeats=1)
    except (ProfileError, RuntimeError) as error:  # JAX allows only one profiler at a time.
        return comparison(native_share=None, why_no_profile=str(error))
    return comparison(profile.share(profile.kernels), _leftovers(profile))


def _times(calls: Sequence[Callable[[], Any]]) -> list[list[float]]:
    """Times the calls in turns, so that a change in the machine's load meets them all."""
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + _SECONDS
    for done in range(_MOST_ROUNDS):
        if done >= _FEWEST_ROUNDS and time.perf_counter() > end:
            break
        for call, seconds in zip(calls, times, strict=True):
            start = time.perf_counter()
            jax.block_until_ready(call())
            seconds.append(time.perf_counter() - start)
    return times


def _leftovers(profile: Profile) -> list[Leftover]:
    alike = collections.defaultdict(list)
    for name in profile.left_to_xla:
        instruction = profile.module.instructions[name]
        result = " ".join(instruction.arrays[:1])
        alike[instruction.description, result, profile.module.source(instruction)].append(name)
    ranked = sorted(
        (Leftover(profile.share(names), *key) for key, names in alike.items()), reverse=True
    )
    return [x for x in ranked[:_MAX_LEFTOVERS] if x.share >= _LEAST_SHARE]
