"""Convolves by summing elementwise products, in the operands' own dtype.

XLA's convolution is no substitute: on a GPU it takes no integers, and cuDNN may compute it by FFT.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._signal.fftconvolve import Window

# One pass over the result adds this many terms, which XLA fuses. More would take long to compile.
_TERMS_PER_PASS = 16
# On a CPU, XLA divides a long vector among threads. It vectorises their loops only if the shares
# are equal, which is up to twenty times as fast. So a long result is padded to a multiple of this
# number, which most thread counts divide.
_EVENLY_SHARED = 5040


def direct_sum(a: jax.Array, b: jax.Array, windows: Sequence[Window]) -> jax.Array:
    """Convolves along all axes. The operands have one dtype, and neither is empty."""
    if len(windows) == 1 and (length := windows[0].length) > 8 * _EVENLY_SHARED:
        longer = windows[0]._replace(length=length + -length % _EVENLY_SHARED)
        return _convolve(a, b, [longer])[:length]
    return _convolve(a, b, windows)


def _convolve(a: jax.Array, b: jax.Array, windows: Sequence[Window]) -> jax.Array:
    taps, signal = sorted((a, b), key=lambda x: x.size)
    taps, shape = jnp.flip(taps), tuple(window.length for window in windows)
    # After this padding, result[k] is the sum over j of taps[j] * padded[j + k].
    leads = [m - 1 - window.offset for m, window in zip(taps.shape, windows, strict=True)]
    widths = [
        (lead, m + length - 1 - lead - n, 0)
        for lead, n, m, length in zip(leads, signal.shape, taps.shape, shape, strict=True)
    ]
    padded = lax.pad(signal, np.zeros((), signal.dtype), widths)

    def products(factors: jax.Array, start: Sequence[Any], sizes: Sequence[int]) -> jax.Array:
        terms = factors * lax.dynamic_slice(padded, start, sizes, allow_negative_indices=False)
        # The padding must add nothing, even where it meets an infinite tap.
        for axis, (before, after, _) in enumerate(widths):
            if max(before, after) > 0 and jnp.issubdtype(terms.dtype, jnp.inexact):
                place = lax.broadcasted_iota(int, sizes, axis) + (start[axis] - before)
                terms = jnp.where((place >= 0) & (place < signal.shape[axis]), terms, 0)
        return terms

    def term_of_tap(index: Any) -> jax.Array:
        return products(taps.ravel()[index], _unravelled(index, taps.shape), shape)

    def result_at(index: jax.Array) -> jax.Array:
        return products(taps, _unravelled(index, shape), taps.shape).sum(dtype=taps.dtype)

    # The sum runs as a loop over the results or as a loop over the taps, whichever is shorter.
    if math.prod(shape) * _TERMS_PER_PASS < taps.size:
        return lax.map(_recomputed(result_at), jnp.arange(math.prod(shape))).reshape(shape)
    return _sum_in_passes(term_of_tap, taps.size)


def _unravelled(index: Any, shape: Sequence[int]) -> list[Any]:
    """Returns a flat index as one index per axis. Python integers stay so, for static slices."""
    return [index // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]


def _recomputed(body: Callable[..., Any]) -> Callable[..., Any]:
    """Checkpoints a loop's body, so that its gradient stores no slice for each iteration."""
    return jax.checkpoint(body, prevent_cse=False)


def _sum_in_passes(term: Callable[[Any], jax.Array], count: int) -> jax.Array:
    def one_pass(first: Any, terms: int = _TERMS_PER_PASS) -> jax.Array:
        return functools.reduce(jnp.add, (term(first + i) for i in range(terms)))

    head = (count - 1) % _TERMS_PER_PASS + 1
    total = one_pass(0, head)
    if head == count:
        return total
    add_pass = _recomputed(lambda total, first: (total + one_pass(first), None))
    return lax.scan(add_pass, total, jnp.arange(head, count, _TERMS_PER_PASS))[0]
