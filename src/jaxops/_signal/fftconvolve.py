"""Implements `fftconvolve`, with the convolution primitive along one axis and FFTs along others."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops._core.arguments import IMPLEMENTATIONS, Implementation, as_array, as_axes, check_choice
from jaxops._core.marks import fused
from jaxops._core.sharding import require_unsharded
from jaxops._fourier.along_axes import resize
from jaxops._fourier.fast_length import next_fast_len
from jaxops._fourier.fft import Kind, Transform, fourier
from jaxops._fourier.fft_arguments import inexact_dtype
from jaxops._signal.convolve import Convolution, convolve

Mode = Literal["full", "same", "valid", "causal", "circular"]

# A filter with more taps does not fit a block of the convolution primitive. Transforms of whole
# lines are then faster than cutting the filter into segments.
MAX_BLOCKED_REAL_TAPS = 4096


class Window(NamedTuple):
    """The part of the full convolution that is wanted along one axis."""

    axis: int
    offset: int
    length: int


def fftconvolve(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: Mode = "full",
    axes: int | Sequence[int] | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Convolves two arrays by FFT, as `scipy.signal.fftconvolve` does.

    The axes that are not convolved broadcast, in every mode. The result has the promoted dtype of
    the inputs; half precision is computed in float32. Two integer or boolean inputs are convolved
    in JAX's default float, which is float64 if 64-bit types are enabled.

    Args:
        in1: the signal.
        in2: the filter, of the same rank.
        mode: ``"full"``; ``"same"``, the centre of the full result, of ``in1``'s length;
            ``"valid"``, the part that needs no padding; ``"causal"``, the start of the full result,
            of ``in1``'s length; or ``"circular"``, which wraps around that length and refuses a
            longer ``in2``.
        axes: the axes to convolve; by default all.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> x, taps = jnp.array([1.0, 2, 3]), jnp.array([1.0, 1])
        >>> jaxops.fftconvolve(x, taps, "causal").round().tolist()
        [1.0, 3.0, 5.0]
    """
    check_choice("fftconvolve", mode, "mode", get_args(Mode))
    check_choice("fftconvolve", implementation, "implementation", IMPLEMENTATIONS)
    a, b = as_array("fftconvolve", in1, "in1"), as_array("fftconvolve", in2, "in2")
    return by_fft(a, b, checked_windows("fftconvolve", a, b, mode, axes), mode, implementation)


def checked_windows(
    name: str, a: jax.Array, b: jax.Array, mode: Mode, axes: Any
) -> tuple[Window, ...]:
    """Returns the window of each convolved axis, or raises if the shapes do not suit the mode."""
    shapes = f"shapes {a.shape} and {b.shape}"
    if a.ndim != b.ndim:
        raise ValueError(f"{name}: in1 and in2 must have the same rank, got {shapes}")
    listed: Any = (
        range(a.ndim) if axes is None else (axes,) if isinstance(axes, int | np.integer) else axes
    )
    chosen = sorted(as_axes(name, listed, a.ndim))
    if a.ndim and not chosen:
        raise ValueError(f"{name}: axes must name at least one axis, got {axes}")
    for axis, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)):
        if axis not in chosen and n != m and 1 not in (n, m):
            raise ValueError(
                f"{name}: axis {axis} is not convolved, so it must broadcast, got {shapes}"
            )
    sizes = [(a.shape[axis], b.shape[axis]) for axis in chosen]
    if not all(isinstance(size, int) for pair in sizes for size in pair):
        raise ValueError(f"{name}: the convolved axes must have static lengths, got {shapes}")
    if mode == "valid" and len({n > m for n, m in sizes if n != m and min(n, m) > 1}) > 1:
        raise ValueError(
            f"{name}: mode 'valid' needs one input to be at least as long as the other on "
            f"every convolved axis, got {shapes}"
        )
    if mode == "circular" and any(m > n for n, m in sizes):
        raise ValueError(f"{name}: mode 'circular' needs in2 no longer than in1, got {shapes}")
    return tuple(_window(axis, mode, *pair) for axis, pair in zip(chosen, sizes, strict=True))


def _window(axis: int, mode: Mode, n: int, m: int) -> Window:
    if mode == "full":
        return Window(axis, 0, n + m - 1 if n and m else 0)
    if mode == "valid":
        return Window(axis, min(n, m) - 1, abs(n - m) + 1 if n and m else 0)
    return Window(axis, (m - 1) // 2 if mode == "same" else 0, n)


# This jit is not inlined, because an eager gradient would then run step by step and copy constants
# from the host.
@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def by_fft(
    a: jax.Array,
    b: jax.Array,
    windows: tuple[Window, ...],
    mode: Mode,
    implementation: Implementation,
) -> jax.Array:
    has_floats = any(jnp.issubdtype(x.dtype, jnp.inexact) for x in (a, b))
    dtype = jnp.result_type(a, b) if has_floats else jnp.result_type(float)
    working = inexact_dtype(dtype)
    if 0 in (*a.shape, *b.shape):
        # The product of the cropped operands is empty. It serves only to broadcast the other axes
        # and their shardings.
        lengths = {window.axis: window.length for window in windows}
        cropped = [[0 if i in lengths else n for i, n in enumerate(x.shape)] for x in (a, b)]
        like = resize(a.astype(dtype), cropped[0]) * resize(b.astype(dtype), cropped[1])
        return resize(like, [lengths.get(axis, size) for axis, size in enumerate(like.shape)])
    if mode == "causal":
        for axis, _, length in windows:
            b = jax.lax.slice_in_dim(b, 0, min(length, b.shape[axis]), axis=axis)

    # An axis on which one operand has a single tap needs no convolution, only a broadcast product.
    needed = [
        window
        for window in windows
        if sorted((a.shape[window.axis], b.shape[window.axis])) != [1, window.length]
    ]
    require_unsharded("fftconvolve", map(jax.typeof, (a, b)), [window.axis for window in needed])
    blocked = _blocked_window(a, b, needed, working)

    def run(a: jax.Array, b: jax.Array) -> jax.Array:
        operands = a.astype(working), b.astype(working)
        return _convolve(*operands, needed, blocked, mode == "circular", implementation).astype(
            dtype
        )

    return fused(run, a, b) if needed and not blocked else run(a, b)


def _blocked_window(
    a: jax.Array, b: jax.Array, windows: list[Window], dtype: np.dtype
) -> Window | None:
    """Returns the outermost window whose filter fits a block of the primitive, or else None."""
    max_taps = MAX_BLOCKED_REAL_TAPS // (1 if dtype.kind != "c" and len(windows) == 1 else 2)
    return next(
        (w for w in windows if min(a.shape[w.axis], b.shape[w.axis], w.length) <= max_taps), None
    )


def _convolve(
    a: jax.Array,
    b: jax.Array,
    windows: list[Window],
    blocked: Window | None,
    circular: bool,
    implementation: Implementation,
) -> jax.Array:
    """Runs the primitive along `blocked`, between Fourier transforms along all other axes."""
    is_real = a.dtype.kind != "c"
    others = [window for window in windows if window is not blocked]

    def multiply(a: jax.Array, b: jax.Array) -> jax.Array:
        if blocked is None:
            return a * b
        convolution = Convolution(*blocked, period=blocked.length if circular else 0)
        return convolve(a, b, convolution=convolution, implementation=implementation)

    if not others:
        return multiply(a, b)
    axes, offsets, out_extents = zip(*others, strict=True)
    lengths = tuple(
        w.length if circular else _transform_length(w, a.shape[w.axis], b.shape[w.axis])
        for w in others
    )
    if any(offsets):
        # Rolling an input rolls the result. That brings the window to the start, so that the
        # inverse transform only has to crop the end.
        a, b = sorted((a, b), key=lambda x: -np.prod([x.shape[axis] for axis in axes]))
        padded = dict(zip(axes, lengths, strict=True))
        b = resize(b, [padded.get(axis, size) for axis, size in enumerate(b.shape)])
        b = jnp.roll(b, [-offset for offset in offsets], axes)

    bins = (*lengths[:-1], lengths[-1] // 2 + 1) if is_real else lengths
    there, back = (Kind.REAL_TO_HALF, Kind.HALF_TO_REAL) if is_real else (Kind.COMPLEX,) * 2
    transform = functools.partial(
        Transform, axes, lengths, keeps_subnormals=True, label="fftconvolve"
    )
    forward = transform(bins, there, False, False, 1.0)
    inverse = transform(out_extents, back, is_real, True, 1 / math.prod(lengths))
    spectra = (fourier(x, transform=forward, implementation=implementation) for x in (a, b))
    return fourier(multiply(*spectra), transform=inverse, implementation=implementation)


def _transform_length(window: Window, n: int, m: int) -> int:
    """Returns the least fast, even FFT length at which nothing wraps around onto the window."""
    least = max(n, m, window.offset + window.length, n + m - 1 - window.offset)
    return 2 * next_fast_len((least + 1) // 2, real=True)
