"""The primitive for convolution along one axis.

Its result is a window of the full convolution of its operands, either of which may be reversed.
Other axes broadcast, or are summed. The transpose with respect to either operand is again a
convolution of this form.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.interpreters import ad

from jaxops._core.operation import Operation, Result, mapped_axes_aligned
from jaxops._fourier import xla_fft
from jaxops._fourier.fast_length import next_fast_len

# Each axis longer than 1 may need one of the 16 loops that kMaxBatchAxes allows in the CUDA
# kernels. The loop over blocks takes another.
_MAX_LONG_AXES = 15

# The XLA form rescales a filter whose largest value is below this.
_TINY = 2**-20


@dataclasses.dataclass(frozen=True)
class Convolution:
    axis: int
    offset: int
    length: int
    period: int = 0  # If the period is not 0, the convolution is circular with that period.
    reversed: tuple[bool, bool] = (False, False)
    summed: tuple[int, ...] = ()  # The summed axes stay in the result, with a size of 1.

    def transposed(self, index: int, operands: Sequence[Any]) -> "Convolution":
        """Returns the convolution that computes the cotangent of `operands[index]`.

        That convolution takes the result's cotangent and the other operand.
        """
        own, other = operands[index].shape, operands[1 - index].shape
        flips, other_flips = self.reversed[index], self.reversed[1 - index]
        n, m = own[self.axis], other[self.axis]
        return dataclasses.replace(
            self,
            offset=self.length - n + self.offset if flips else m - 1 - self.offset,
            length=n,
            reversed=(flips, other_flips == flips),
            summed=tuple(
                i for i, size in enumerate(own) if i != self.axis and size == 1 != other[i]
            ),
        )


def _shape(a: Any, b: Any, *, convolution: Convolution) -> Result:
    shape = [m if n == 1 else n for n, m in zip(a.shape, b.shape, strict=True)]
    if (long_axes := sum(size != 1 for size in shape)) > _MAX_LONG_AXES:
        raise ValueError(
            f"fftconvolve: at most {_MAX_LONG_AXES} axes may be longer than 1, got {long_axes}"
        )
    sources: list[int | None] = list(range(a.ndim))
    for axis in (convolution.axis, *convolution.summed):
        shape[axis], sources[axis] = convolution.length if axis == convolution.axis else 1, None
    return Result(tuple(shape), tuple(sources), summed=convolution.summed)


def _each_part(x: jax.Array, change: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """Applies `change` to the real and the imaginary part of `x` separately.

    A complex division would square a tiny divisor, which would underflow.
    """
    return lax.complex(change(x.real), change(x.imag)) if x.dtype.kind == "c" else change(x)


def _xla(a: jax.Array, b: jax.Array, *, convolution: Convolution) -> jax.Array:
    axis, offset, length = convolution.axis, convolution.offset, convolution.length
    full = a.shape[axis] + b.shape[axis] - 1
    size = convolution.period or next_fast_len(full, real=True)
    forward, inverse = (
        (xla_fft.fftn, xla_fft.ifftn) if a.dtype.kind == "c" else (xla_fft.rfftn, xla_fft.irfftn)
    )
    operands = [a, b]
    # Products of two tiny spectra would underflow, so a tiny filter is scaled up first.
    short = int(b.shape[axis] <= a.shape[axis])
    peak = abs(operands[short]).max((axis, *convolution.summed), keepdims=True)
    scale = jnp.where((peak > 0) & (peak < _TINY), peak, 1)
    operands[short] = _each_part(operands[short], lambda part: part / scale)
    first, second = (
        forward(jnp.flip(x, axis) if flips else x, [axis], [size])
        for x, flips in zip(operands, convolution.reversed, strict=True)
    )
    result = inverse((first * second).sum(convolution.summed, keepdims=True), [axis], [size])
    result = _each_part(result, lambda part: part * scale)
    if convolution.period:
        result, offset = jnp.roll(result, -offset, axis), 0
    widths = [
        (-offset, offset + length - size, 0) if i == axis else (0, 0, 0) for i in range(a.ndim)
    ]
    return lax.pad(result, np.zeros((), result.dtype), widths)


def _attributes(convolution: Convolution) -> dict[str, Any]:
    return {
        "axis": np.int64(convolution.axis),
        "offset": np.int64(convolution.offset),
        "period": np.int64(convolution.period),
        "reverse_a": convolution.reversed[0],
        "reverse_b": convolution.reversed[1],
    }


def _batch(
    operands: Sequence[jax.Array],
    mapped: Sequence[int | None],
    *,
    convolution: Convolution,
    **params: Any,
) -> tuple[jax.Array, int]:
    moved, place = mapped_axes_aligned(operands, mapped)
    axis, *summed = (i + (i >= place) for i in (convolution.axis, *convolution.summed))
    shifted = dataclasses.replace(convolution, axis=axis, summed=tuple(summed))
    return convolve(*moved, convolution=shifted, **params), place


def _transpose_rule(
    cotangent: jax.Array, *operands: Any, convolution: Convolution, **params: Any
) -> list[Any]:
    index = 0 if ad.is_undefined_primal(operands[0]) else 1
    avals = [x.aval if ad.is_undefined_primal(x) else x for x in operands]
    transposed = convolution.transposed(index, avals)
    pulled = convolve(cotangent, operands[1 - index], convolution=transposed, **params)
    return [None, pulled] if index else [pulled, None]


def _without_broadcasts(
    a: jax.Array, b: jax.Array, *, convolution: Convolution, **params: Any
) -> jax.Array:
    whole = dataclasses.replace(convolution, summed=())
    shape = list(_shape(a, b, convolution=whole).shape)
    operands = []
    for x in (a, b):
        shape[whole.axis] = x.shape[whole.axis]
        operands.append(jnp.broadcast_to(x, shape))
    return convolve(*operands, convolution=whole, **params).sum(convolution.summed, keepdims=True)


convolve = Operation(
    "convolve",
    label="fftconvolve",
    shape=_shape,
    xla=_xla,
    attributes=_attributes,
    batch=_batch,
    expand=_without_broadcasts,
)
convolve.define_bilinear(_transpose_rule)
