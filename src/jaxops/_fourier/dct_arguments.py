"""Turns the arguments of SciPy's DCT and DST functions into a `Dct`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._core.arguments import Implementation, as_array, as_integer, check_implementation
from jaxops._fourier.along_axes import apply
from jaxops._fourier.dct import TRANSPOSED_TYPE, Dct, trigonometric
from jaxops._fourier.fft_arguments import axes_and_lengths, inexact_dtype, one_axis, scale_of

_MAX_LENGTH_LOG2 = 29  # This limit matches kMaxLength in cuda/fourier/dct.cu.


class Family(NamedTuple):
    """The options that a function such as `dct` shares with its form for several axes, `dctn`."""

    sine: bool
    inverse: bool


DCT, IDCT = Family(sine=False, inverse=False), Family(sine=False, inverse=True)
DST, IDST = Family(sine=True, inverse=False), Family(sine=True, inverse=True)


def along_axis(
    name: str, family: Family, x: Any, type: Any, n: Any, axis: Any, *options: Any
) -> jax.Array:
    axis = as_integer(name, axis, "axis")  # SciPy refuses axis=None, though jax.numpy.fft takes it.
    return along_axes(name, family, x, type, *one_axis(name, n, axis), *options)


def along_axes(
    name: str,
    family: Family,
    x: Any,
    type: Any,
    s: Any,
    axes: Any,
    norm: str | None,
    orthogonalize: bool | None,
    implementation: Implementation,
) -> jax.Array:
    x = as_array(name, x)
    x = x.astype(inexact_dtype(x.dtype))
    check_implementation(name, implementation, x)
    transform = dct_of(name, family, x.shape, type, s, axes, norm, orthogonalize)
    return apply(trigonometric, x, transform, implementation) if transform.axes else x


def dct_of(
    name: str,
    family: Family,
    shape: Sequence[int],
    type: Any,
    s: Any,
    axes: Any,
    norm: str | None,
    orthogonalize: bool | None = None,
) -> Dct:
    type = as_integer(name, type, "type")
    if type not in TRANSPOSED_TYPE:
        raise ValueError(f"{name}: type must be 1, 2, 3 or 4, got {type}")
    sine, inverse = family
    type = TRANSPOSED_TYPE[type] if inverse else type
    s, axes = ((value,) if isinstance(value, int | np.integer) else value for value in (s, axes))
    axes, lengths = axes_and_lengths(name, shape, s, axes)
    if type == 1 and not sine and 1 in lengths:
        raise ValueError(f"{name}: type 1 needs 2 or more points on each axis, got {lengths}")
    if max(lengths, default=0) > 2**_MAX_LENGTH_LOG2:
        raise ValueError(
            f"{name}: each length must be at most 2**{_MAX_LENGTH_LOG2}, got {lengths}"
        )

    # A DCT or DST is the Fourier transform of a symmetric extension of its input, and is normalised
    # by the length of that extension.
    extra = 0 if type != 1 else 1 if sine else -1
    scale = scale_of(name, [2 * (length + extra) for length in lengths], norm, inverse)
    in_edges = out_edges = (1.0, 1.0)
    if norm == "ortho" if orthogonalize is None else orthogonalize:
        up, down = math.sqrt(2), math.sqrt(0.5)
        if type == 1 and not sine:
            in_edges, out_edges = (up, up), (down, down)
        elif type == 2:
            out_edges = (1.0, down) if sine else (down, 1.0)
        elif type == 3:
            in_edges = (1.0, up) if sine else (up, 1.0)
    return Dct(axes, lengths, lengths, type, sine, scale, in_edges, out_edges)
