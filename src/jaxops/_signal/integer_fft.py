"""The primitive that convolves integers or booleans exactly, by FFT.

Each integer is cut into digits that are short enough for a convolution of them in float64 to round
to the true sums. The sums are shifted to their places and added, as in long multiplication. The
result equals the direct sum's, overflow included. The primitive's XLA form is the direct sum, since
a platform may lack float64.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.operation import Operation, Result, leading_axes_kept
from jaxops._signal.direct_sum import direct_sum
from jaxops._signal.fftconvolve import Mode, Window, by_fft

# An FFT convolution's error is at most a few dozen roundings of the product of its operands' norms.
# The result therefore rounds to the exact sums if that product needs at most this many of float64's
# 53 bits.
_EXACT_BITS = 45


def _by_digits(a: jax.Array, b: jax.Array, windows: tuple[Window, ...], mode: Mode) -> jax.Array:
    bits = 1 if a.dtype == np.bool_ else jnp.iinfo(a.dtype).bits
    digit_bits = max(int(_EXACT_BITS - math.log2(a.size * b.size) / 2) // 2, 1)
    shifts = range(0, bits, digit_bits)

    def digit(x: jax.Array, shift: int) -> jax.Array:
        mask = (1 << min(digit_bits, bits - shift)) - 1
        return ((x.astype(np.int64) >> shift) & mask).astype(np.float64)

    def partial_product(first: int, second: int) -> jax.Array:
        sums = by_fft(digit(a, first), digit(b, second), windows, mode, "native")
        return sums.round().astype(np.int64) << (first + second)

    products = (partial_product(i, j) for i in shifts for j in shifts if i + j < bits)
    return functools.reduce(jnp.add, products).astype(a.dtype)


def _over_batch(
    convolve: Callable[..., jax.Array], a: jax.Array, b: jax.Array, **params: Any
) -> jax.Array:
    """Maps `convolve` over the leading axes, which `vmap` has added."""
    mapped: Callable[..., jax.Array] = functools.partial(convolve, **params)
    for _ in range(a.ndim - len(params["windows"])):
        mapped = jax.vmap(mapped)
    return mapped(a, b)


def _shape(a: Any, b: Any, *, windows: tuple[Window, ...], mode: Mode) -> Result:
    return leading_axes_kept(a, a.ndim - len(windows), [window.length for window in windows])


class _With64BitTypes(Operation):
    """An operation that is lowered with 64-bit types, even if the user's program has none."""

    def _lower(self, *arguments: Any, **params: Any) -> Sequence[Any]:
        with jax.enable_x64(True):
            return super()._lower(*arguments, **params)


convolve_integers = _With64BitTypes(
    "convolve_integers",
    label="correlate",
    shape=_shape,
    xla=lambda a, b, *, windows, mode: _over_batch(direct_sum, a, b, windows=windows),
    composed=lambda *avals, **params: functools.partial(_over_batch, _by_digits, **params),
)
