"""Turns the arguments of NumPy's FFT functions into a `Transform`."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._core.arguments import (
    IMPLEMENTATIONS,
    Implementation,
    as_array,
    as_axes,
    as_integer,
    as_integers,
    check_choice,
)
from jaxops._core.device import device_of
from jaxops._core.marks import fused
from jaxops._fourier.along_axes import apply
from jaxops._fourier.fft import Kind, Transform, fourier


class Family(NamedTuple):
    """The options that a function such as `fft` shares with its forms `fft2` and `fftn`."""

    kind: Kind
    inverse: bool

    def operand_dtype(self, name: str, dtype: np.dtype) -> np.dtype:
        if self.kind == Kind.REAL_TO_HALF and dtype.kind == "c":
            raise ValueError(f"{name}: a must be real, got dtype {dtype}")
        dtype = inexact_dtype(dtype)
        return np.result_type(dtype, np.complex64) if self.kind == Kind.HALF_TO_REAL else dtype

    def transform(
        self, name: str, shape: Sequence[int], s: Any, axes: Any, norm: str | None
    ) -> Transform:
        kind, inverse = self
        axes, lengths = axes_and_lengths(name, shape, s, axes)
        if axes and kind == Kind.HALF_TO_REAL and s is None:
            lengths = (*lengths[:-1], max(2 * (lengths[-1] - 1), 0))
        extents = lengths
        if axes and kind == Kind.REAL_TO_HALF:
            extents = (*lengths[:-1], lengths[-1] // 2 + 1)
        scale = scale_of(name, lengths, norm, inverse)
        return Transform(axes, lengths, extents, kind, kind == Kind.HALF_TO_REAL, inverse, scale)


FFT = Family(Kind.COMPLEX, inverse=False)
IFFT = Family(Kind.COMPLEX, inverse=True)
RFFT = Family(Kind.REAL_TO_HALF, inverse=False)
IRFFT = Family(Kind.HALF_TO_REAL, inverse=True)
HFFT = Family(Kind.HALF_TO_REAL, inverse=False)
IHFFT = Family(Kind.REAL_TO_HALF, inverse=True)

# The keys are the values that describe_plan takes for its argument `function`.
_DESCRIBED = {"fftn": FFT, "ifftn": IFFT, "rfftn": RFFT, "irfftn": IRFFT}

# `real` is jitted because its eager gradient would otherwise copy imaginary zeros from the host.
_real_part = jax.jit(jax.lax.real)


def along_axis(
    name: str,
    family: Family,
    a: Any,
    n: Any,
    axis: Any,
    norm: str | None,
    implementation: Implementation,
) -> jax.Array:
    return along_axes(name, family, a, *one_axis(name, n, axis), norm, implementation)


def one_axis(name: str, n: Any, axis: Any) -> tuple[Any, Any]:
    """Returns the `s` and `axes` that mean the same as a one-axis function's `n` and `axis`."""
    if isinstance(axis, list | tuple):
        raise ValueError(f"{name}: axis must be a single axis, got {axis}")
    s = None if n is None else (as_integer(name, n, "n"),)
    if s is not None and s[0] < 1:
        raise ValueError(f"{name}: n must be positive, got {n}")
    return s, None if axis is None else (as_integer(name, axis, "axis"),)


def along_two_axes(
    name: str,
    family: Family,
    a: Any,
    s: Any,
    axes: Any,
    norm: str | None,
    implementation: Implementation,
) -> jax.Array:
    if len(as_integers(name, axes, "axes")) != 2:
        raise ValueError(f"{name}: axes must name two axes, got {axes}")
    return along_axes(name, family, a, s, axes, norm, implementation)


def along_axes(
    name: str,
    family: Family,
    a: Any,
    s: Any,
    axes: Any,
    norm: str | None,
    implementation: Implementation,
) -> jax.Array:
    x = as_array(name, a, "a")
    dtype = family.operand_dtype(name, x.dtype)
    check_choice(name, implementation, "implementation", IMPLEMENTATIONS)
    transform = family.transform(name, x.shape, s, axes, norm)
    if transform.axes and x.dtype.kind != "c" and x.dtype not in (np.float32, np.float64):
        return _cast_and_transform(x, dtype, transform, implementation)
    x = x if x.dtype == dtype else x.astype(dtype)
    if not transform.axes:
        return (
            _real_part(x)
            if transform.real_output
            else x.astype(np.result_type(dtype, np.complex64))
        )
    return apply(fourier, x, transform, implementation)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _cast_and_transform(
    x: jax.Array, dtype: np.dtype, transform: Transform, implementation: Implementation
) -> jax.Array:
    """Casts integers or half precision and transforms them, in one fused kernel if possible."""
    return fused(lambda x: apply(fourier, x.astype(dtype), transform, implementation), x)


def describe_plan(
    function: str,
    a: jax.Array | np.ndarray | jax.ShapeDtypeStruct,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    platform: str = "cpu",
) -> str:
    """Returns a description of the native code's passes for a transform. It needs no GPU.

    The text is for people, and may change. ``64@8`` is a length of 64 at a stride of 8. On a GPU,
    a large batch of small planes runs as one fused kernel instead, unless the call names its
    implementation.

    Args:
        function: ``"fftn"``, ``"ifftn"``, ``"rfftn"`` or ``"irfftn"``.
        a: that function's input; only the shape and dtype matter.
        s: as for that function, as are ``axes`` and ``norm``.
        platform: ``"cpu"``, or ``"cuda"`` for this process's GPU, or an H100 if it has none.

    Example:
        >>> print(jaxops.fft.describe_plan("rfftn", jnp.ones((4, 64, 64, 8)), axes=(1, 2)))
        passes over memory: 2; temporary elements: 0
        input -> output: lines real-to-half 64@8 x2048
        output -> output: lines complex 64@264 x1056
    """
    check_choice("describe_plan", function, "function", tuple(_DESCRIBED))
    check_choice("describe_plan", platform, "platform", ("cpu", "cuda"))
    x = _described_operand(_DESCRIBED[function], a)
    transform = transform_of(function, x.shape, s, axes, norm)
    transform.check_limits("describe_plan", x)
    if not transform.axes or 0 in (*x.shape, *transform.lengths):
        return "nothing to transform"
    return transform.describe(x, device_of(platform))


def _described_operand(family: Family, a: Any) -> jax.ShapeDtypeStruct:
    if not (hasattr(a, "shape") and hasattr(a, "dtype")):
        raise TypeError(f"describe_plan: a must have a shape and a dtype, got {a!r}")
    if not (jax.dtypes.issubdtype(a.dtype, np.number) or a.dtype == np.bool_):
        raise TypeError(f"describe_plan: a must be numeric, got dtype {a.dtype}")
    shape = as_integers("describe_plan", a.shape, "the shape of a")
    if min(shape, default=0) < 0:
        raise ValueError(f"describe_plan: a must have no negative size, got shape {shape}")
    dtype = family.operand_dtype("describe_plan", jax.dtypes.canonicalize_dtype(a.dtype))
    return jax.ShapeDtypeStruct(shape, dtype)


def transform_of(
    function: str, shape: Sequence[int], s: Any, axes: Any, norm: str | None
) -> Transform:
    """Returns the `Transform` that the function of this name applies to an array of `shape`."""
    return _DESCRIBED[function].transform(function, shape, s, axes, norm)


def inexact_dtype(dtype: np.dtype) -> np.dtype:
    """Returns the dtype in which JAX computes with `dtype`, but at least single precision."""
    return dtype if dtype.kind == "c" else np.dtype("f8" if dtype.itemsize == 8 else "f4")


def axes_and_lengths(
    name: str, shape: Sequence[int], s: Any, axes: Any
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Checks `s` and `axes`, and returns the axes and their lengths with NumPy's defaults."""
    s = None if s is None else as_integers(name, s, "s")
    if axes is None:
        if s is not None and len(s) > len(shape):
            raise ValueError(f"{name}: s must have at most {len(shape)} entries, got {s}")
        axes = range(0 if s is None else len(shape) - len(s), len(shape))
    axes = as_axes(name, axes, len(shape))
    if s is None:
        s = (-1,) * len(axes)
    if len(s) != len(axes):
        raise ValueError(f"{name}: s and axes must be equally long, got s={s} and axes={axes}")
    if any(length < 1 and length != -1 for length in s):
        raise ValueError(f"{name}: each entry of s must be positive or -1, got {s}")
    lengths = tuple(shape[axis] if n == -1 else n for axis, n in zip(axes, s, strict=True))
    if not all(isinstance(length, int) for length in lengths):
        raise ValueError(f"{name}: the transformed axes must have static lengths, got {lengths}")
    return axes, lengths


def scale_of(name: str, lengths: Sequence[int], norm: str | None, inverse: bool) -> float:
    check_choice(name, norm, "norm", (None, "backward", "ortho", "forward"))
    # A larger size is refused later, by `check_size`.
    size = min(max(math.prod(lengths), 1), sys.maxsize)
    if norm == "ortho":
        return 1 / math.sqrt(size)
    return 1 / size if inverse != (norm == "forward") else 1.0
