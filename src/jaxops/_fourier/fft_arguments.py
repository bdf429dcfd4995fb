"""Turns the arguments of NumPy's FFT functions into a `Transform`."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxops._core.arguments import (
    Implementation,
    as_array,
    as_axes,
    as_integer,
    as_integers,
    check_choice,
    check_implementation,
)
from jaxops._fourier.along_axes import apply
from jaxops._fourier.fft import Gpu, Kind, Transform, fourier

# The kind of each family of functions, and whether it is an inverse.
_FAMILIES = {
    "fft": (Kind.COMPLEX, False),
    "ifft": (Kind.COMPLEX, True),
    "rfft": (Kind.REAL_TO_HALF, False),
    "irfft": (Kind.HALF_TO_REAL, True),
    "hfft": (Kind.HALF_TO_REAL, False),
    "ihfft": (Kind.REAL_TO_HALF, True),
}


def along_axis(
    name: str, a: Any, n: Any, axis: Any, norm: str | None, implementation: Implementation
) -> jax.Array:
    return along_axes(name, a, *one_axis(name, n, axis), norm, implementation)


def one_axis(name: str, n: Any, axis: Any) -> tuple[Any, Any]:
    """`n` and `axis` as `s` and `axes`."""
    if isinstance(axis, list | tuple):
        raise ValueError(f"{name}: axis must be a single axis, got {axis}")
    s = None if n is None else (as_integer(name, n, "n"),)
    if s is not None and s[0] < 1:
        raise ValueError(f"{name}: n must be positive, got {n}")
    return s, None if axis is None else (as_integer(name, axis, "axis"),)


def along_two_axes(
    name: str, a: Any, s: Any, axes: Any, norm: str | None, implementation: Implementation
) -> jax.Array:
    if len(as_integers(name, axes, "axes")) != 2:
        raise ValueError(f"{name}: axes must name two axes, got {axes}")
    return along_axes(name, a, s, axes, norm, implementation)


def along_axes(
    name: str, a: Any, s: Any, axes: Any, norm: str | None, implementation: Implementation
) -> jax.Array:
    x = as_array(name, a, "a")
    dtype = operand_dtype(name, x.dtype)
    x = x if x.dtype == dtype else x.astype(dtype)
    check_implementation(name, implementation, x)
    transform = transform_of(name, x.shape, s, axes, norm)
    if not transform.axes:
        is_real = transform.kind == Kind.REAL_TO_HALF
        return x if is_real else x.astype(np.result_type(dtype, np.complex64))
    return apply(fourier, x, transform, implementation)


def describe_plan(
    function: str,
    a: jax.Array | np.ndarray | jax.ShapeDtypeStruct,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    platform: str = "cpu",
) -> str:
    """Says which passes the native code makes for a transform. Needs no GPU.

    The text is for people, and may change. ``64@8`` is a length of 64 at a stride of 8.

    Args:
        function: ``"fftn"``, ``"ifftn"``, ``"rfftn"`` or ``"irfftn"``.
        a: its input; only the shape and dtype matter.
        s: as for that function, as are ``axes`` and ``norm``.
        platform: ``"cpu"``, or ``"cuda"`` for an H100.

    Example:
        >>> print(jaxops.fft.describe_plan("rfftn", jnp.ones((4, 64, 64, 8)), axes=(1, 2)))
        passes over memory: 2; temporary elements: 0
        input -> output: lines real-to-half 64@8 x2048
        output -> output: lines complex 64@264 x1056
    """
    check_choice("describe_plan", function, "function", ("fftn", "ifftn", "rfftn", "irfftn"))
    check_choice("describe_plan", platform, "platform", ("cpu", "cuda"))
    if not hasattr(a, "dtype"):
        raise TypeError(f"describe_plan: a must have a shape and a dtype, got {a!r}")
    x = jax.ShapeDtypeStruct(
        a.shape, operand_dtype(function, jax.dtypes.canonicalize_dtype(a.dtype))
    )
    transform = transform_of(function, x.shape, s, axes, norm)
    if not transform.axes or 0 in (*x.shape, *transform.lengths):
        return "nothing to transform"
    return transform.describe(x, Gpu() if platform == "cuda" else None)


def inexact_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype in which JAX computes with `dtype`, but never less than single precision."""
    return dtype if dtype.kind == "c" else np.dtype("f8" if dtype.itemsize == 8 else "f4")


def operand_dtype(name: str, dtype: np.dtype) -> np.dtype:
    kind, _ = _family(name)
    if kind == Kind.REAL_TO_HALF and dtype.kind == "c":
        raise ValueError(f"{name}: a must be real, got dtype {dtype}")
    dtype = inexact_dtype(dtype)
    return np.result_type(dtype, np.complex64) if kind == Kind.HALF_TO_REAL else dtype


def axes_and_lengths(
    name: str, shape: Sequence[int], s: Any, axes: Any
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """NumPy's defaults for `s` and `axes`."""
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


def transform_of(name: str, shape: Sequence[int], s: Any, axes: Any, norm: str | None) -> Transform:
    kind, inverse = _family(name)
    axes, lengths = axes_and_lengths(name, shape, s, axes)
    if axes and kind == Kind.HALF_TO_REAL and s is None:
        lengths = (*lengths[:-1], max(2 * (lengths[-1] - 1), 0))
    extents = lengths
    if axes and kind == Kind.REAL_TO_HALF:
        extents = (*lengths[:-1], lengths[-1] // 2 + 1)
    scale = scale_of(name, lengths, norm, inverse)
    return Transform(axes, lengths, extents, kind, kind == Kind.HALF_TO_REAL, inverse, scale)


def scale_of(name: str, lengths: Sequence[int], norm: str | None, inverse: bool) -> float:
    check_choice(name, norm, "norm", (None, "backward", "ortho", "forward"))
    size = max(math.prod(lengths), 1)
    if norm == "ortho":
        return 1 / math.sqrt(size)
    return 1 / size if inverse != (norm == "forward") else 1.0


def _family(name: str) -> tuple[Kind, bool]:
    return _FAMILIES[name.removeprefix("distributed.").rstrip("2n")]
