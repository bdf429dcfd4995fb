"""Implements `stft` and `istft`, with librosa's arguments."""

import dataclasses
import functools
import numbers
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops._core.arguments import (
    IMPLEMENTATIONS,
    Implementation,
    as_array,
    as_integer,
    check_choice,
    check_size,
)
from jaxops._core.padding import padded
from jaxops._core.sharding import require_unsharded
from jaxops._fourier.fft_arguments import inexact_dtype
from jaxops._signal import frames
from jaxops._signal.scaling import scale_samples
from jaxops._signal.stft import Framing, apply
from jaxops._signal.windows import as_window

PadMode = Literal["constant", "reflect", "edge"]


def stft(
    y: ArrayLike,
    *,
    n_fft: int = 2048,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = "hann",
    center: bool = True,
    pad_mode: PadMode = "constant",
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the short-time Fourier transform, as `librosa.stft` does.

    The result has the shape ``[..., frequency, frame]``.

    Args:
        y: real signals, of shape ``[..., sample]``.
        n_fft: the length of a frame, which has ``n_fft // 2 + 1`` frequencies.
        hop_length: the number of samples from one frame to the next; by default
            ``win_length // 4``.
        win_length: the length of the window, which is centred in the frame; by default ``n_fft``.
        window: what `scipy.signal.get_window` takes, a function of the length, or an array of
            ``win_length`` points, which may be traced and differentiated.
        center: whether frame ``t`` is centred on sample ``t * hop_length``, or starts there.
        pad_mode: what lies beyond the ends if ``center``: ``"constant"`` zeros, the signal
            mirrored by ``"reflect"``, or its ``"edge"`` repeated.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.signal.stft(jnp.ones((2, 16000)), n_fft=400, hop_length=160).shape
        (2, 201, 101)
    """
    x = as_array("stft", y, "y", min_rank=1)
    if x.dtype.kind == "c":
        raise ValueError(f"stft: y must be real, got dtype {x.dtype}")
    check_choice("stft", pad_mode, "pad_mode", get_args(PadMode))
    length, hop, win_length = _lengths("stft", n_fft, hop_length, win_length)
    samples, lead = _static("stft", x.shape[-1], "samples"), _lead("stft", center, length)
    if samples + 2 * lead < length or not samples:
        raise ValueError(
            f"stft: y must not be empty, nor shorter than n_fft={length} without center=True, got "
            f"{samples} samples along its last axis"
        )
    count = 1 + (samples + 2 * lead - length) // hop
    check_size("stft", (*x.shape[:-1], length // 2 + 1, count))
    check_choice("stft", implementation, "implementation", IMPLEMENTATIONS)
    require_unsharded("stft", [jax.typeof(x)], [x.ndim - 1])
    framing = Framing(samples, count, length, hop if count > 1 else length, lead, True, False)
    weights = _real_window("stft", window, win_length, inexact_dtype(x.dtype))
    return _stft(x, weights, framing, pad_mode, implementation)


def istft(
    stft_matrix: ArrayLike,
    *,
    hop_length: int | None = None,
    win_length: int | None = None,
    n_fft: int | None = None,
    window: Any = "hann",
    center: bool = True,
    length: int | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the signal whose `stft` is nearest to the given spectra, as `librosa.istft` does.

    The windowed frames are added up, and divided by the sum of the squared windows. Where that sum
    is zero, because the windows leave a gap, nothing is divided and the signal is zero.

    Args:
        stft_matrix: spectra, of shape ``[..., frequency, frame]``.
        hop_length: as for `stft`, as are ``win_length``, ``window``, ``center`` and
            ``implementation``.
        n_fft: the length of a frame; by default ``2 * (frequencies - 1)``. An odd length cannot be
            inferred, and must be given.
        length: the number of samples that the signal is cropped or zero-padded to.

    Example:
        >>> spectra = jaxops.signal.stft(jnp.arange(9.0), n_fft=8)
        >>> abs(jaxops.signal.istft(spectra, length=9)).round().tolist()
        [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]
    """
    x = as_array("istft", stft_matrix, "stft_matrix", min_rank=2)
    bins, count = (
        _static("istft", x.shape[-2], "frequencies"),
        _static("istft", x.shape[-1], "frames"),
    )
    if bins < 1 + (n_fft is None) or not count:
        raise ValueError(
            "istft: stft_matrix must have a frame, and two frequencies unless n_fft=1, got "
            f"shape {x.shape}"
        )
    n_fft, hop, win_length = _lengths(
        "istft", 2 * (bins - 1) if n_fft is None else n_fft, hop_length, win_length
    )
    if bins != n_fft // 2 + 1:
        raise ValueError(
            f"istft: n_fft={n_fft} needs {n_fft // 2 + 1} frequencies along axis -2, got "
            f"shape {x.shape}"
        )
    lead = _lead("istft", center, n_fft)
    samples = (
        n_fft + hop * (count - 1) - 2 * lead
        if length is None
        else as_integer("istft", length, "length")
    )
    if samples < 0:
        raise ValueError(f"istft: length must not be negative, got {length}")
    check_size("istft", (*x.shape[:-2], samples))
    check_choice("istft", implementation, "implementation", IMPLEMENTATIONS)
    require_unsharded("istft", [jax.typeof(x)], [x.ndim - 2, x.ndim - 1])
    # The hop is clamped at a length that already puts every frame but the first beyond the end.
    framing = Framing(samples, count, n_fft, min(hop, samples + n_fft), lead, False, True)
    weights = _real_window("istft", window, win_length, np.finfo(inexact_dtype(x.dtype)).dtype)
    return _istft(x, weights, framing, implementation)


def _static(name: str, size: Any, what: str) -> int:
    if not isinstance(size, int):
        raise ValueError(f"{name}: the number of {what} must be static, got {size}")
    return size


def _lead(name: str, center: Any, length: int) -> int:
    if not isinstance(center, numbers.Integral | np.bool_):
        raise TypeError(f"{name}: center must be a static bool, got {center!r}")
    return length // 2 if center else 0


def _lengths(name: str, n_fft: Any, hop_length: Any, win_length: Any) -> tuple[int, int, int]:
    if (length := as_integer(name, n_fft, "n_fft")) < 1:
        raise ValueError(f"{name}: n_fft must be positive, got {n_fft}")
    window = length if win_length is None else as_integer(name, win_length, "win_length")
    if not 1 <= window <= length:
        raise ValueError(f"{name}: win_length must be from 1 to n_fft={length}, got {win_length}")
    hop = window // 4 if hop_length is None else as_integer(name, hop_length, "hop_length")
    if hop < 1:
        origin = " from its default, win_length // 4" if hop_length is None else ""
        raise ValueError(f"{name}: hop_length must be at least 1, got {hop}{origin}")
    return length, hop, window


def _real_window(name: str, window: Any, size: int, dtype: np.dtype) -> jax.Array:
    weights = as_window(name, window(size) if callable(window) else window, size, dtype)
    if weights.dtype.kind == "c":
        raise ValueError(f"{name}: window must be real, got dtype {weights.dtype}")
    return weights


def _centred(window: jax.Array, length: int, dtype: np.dtype) -> jax.Array:
    return padded(window.astype(dtype), 0, (length - len(window)) // 2, length)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _stft(
    x: jax.Array,
    window: jax.Array,
    framing: Framing,
    pad_mode: PadMode,
    implementation: Implementation,
) -> jax.Array:
    x, lead = x.astype(inexact_dtype(x.dtype)), framing.lead
    if pad_mode != "constant" and lead:
        # For "edge", jnp.pad would slice every axis, and a sharded axis cannot be sliced.
        first, last = (
            jnp.broadcast_to(end, (*x.shape[:-1], lead)) for end in (x[..., :1], x[..., -1:])
        )
        widths = [*[(0, 0)] * (x.ndim - 1), (lead, lead)]
        x = (
            jnp.concatenate([first, x, last], -1)
            if pad_mode == "edge"
            else jnp.pad(x, widths, pad_mode)
        )
        framing = dataclasses.replace(framing, samples=x.shape[-1], lead=0)
    return apply(
        x, _centred(window, framing.length, x.dtype), framing=framing, implementation=implementation
    )


@functools.partial(jax.jit, static_argnums=(2, 3))
def _istft(
    x: jax.Array, window: jax.Array, framing: Framing, implementation: Implementation
) -> jax.Array:
    """Overlap-adds the windowed frames, and divides by the sum of the squared windows.

    Away from the ends of the signal, that sum repeats with each hop. So the window is divided by it
    beforehand, and only the ends are corrected afterwards.
    """
    x = x.astype(np.result_type(inexact_dtype(x.dtype), np.complex64))
    real, length, hop, count = np.finfo(x.dtype), framing.length, framing.hop, framing.frames
    window, overlaps = _centred(window, length, real.dtype), min(-(-length // hop), count)
    edge = (overlaps - 1) * hop
    squares = jnp.broadcast_to(window * window, (overlaps, length))
    sums = frames.overlap_add(squares, edge + length, min(hop, length), 0)
    sums = jnp.where(sums > real.tiny, sums, 1)
    if overlaps == count:
        usual, ends = jnp.ones_like(window), [(0, sums)]
    else:
        usual = jnp.resize(sums[edge : edge + hop], (length,))
        ends = [(0, sums[:edge]), (count * hop, sums[edge + hop :])]
    y = apply(x, window / usual * (1 / length), framing=framing, implementation=implementation)
    for position, actual in ends:
        start = position - framing.lead
        first, last = max(-start, 0), min(len(actual), framing.samples - start)
        if first < last:
            factors = (jnp.resize(usual[:hop], actual.shape) / actual)[first:last]
            y = scale_samples(y, factors, start + first)
    return y
