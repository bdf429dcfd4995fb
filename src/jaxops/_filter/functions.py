"""Implements `lfilter`, `sosfilt` and `sosfiltfilt`, which check and arrange a cascade's arrays."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, as_array, as_integer, check_choice
from jaxops._core.padding import padded
from jaxops._core.sharding import require_unsharded
from jaxops._filter.cascade import MAX_STATE_SIZE, Cascade, apply_cascade
from jaxops._fourier.fft_arguments import inexact_dtype
from jaxops._signal.direct_sum import direct_sum
from jaxops._signal.fftconvolve import Window
from jaxops._signal.spectral import as_lines

PadType = Literal["odd", "even", "constant"]


def lfilter(
    b: ArrayLike | Sequence[complex],
    a: ArrayLike | Sequence[complex],
    x: ArrayLike,
    axis: int = -1,
    zi: ArrayLike | None = None,
    *,
    implementation: Implementation = None,
) -> Any:
    """Filters signals with the transfer function ``b / a``, as `scipy.signal.lfilter` does.

    Args:
        b: the numerator's coefficients.
        a: the denominator's coefficients. Both are divided by ``a[0]``, which must not be zero.
        x: the signals.
        axis: the axis of time.
        zi: the initial state. It has the shape of ``x``, but ``max(len(a), len(b)) - 1`` elements
            along ``axis``. Its other axes may have a size of 1.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Returns:
        The filtered signals, or if ``zi`` is given, a pair of them and the final state.

    Example:
        >>> jaxops.signal.lfilter([1.0], [1.0, -0.5], jnp.array([4.0, 0, 0])).tolist()
        [4.0, 2.0, 1.0]
    """
    x, axis = as_lines("lfilter", x, axis, implementation)
    numerator, denominator = _polynomial(b, "b"), _polynomial(a, "a")
    if (known := _known(a)) is not None and known.flat[0] == 0:
        raise ValueError(f"lfilter: a[0] must not be zero, got a={known}")
    order = max(numerator.size, denominator.size) - 1
    if denominator.size > 1:
        _check_state_size("lfilter", order)
    if zi is not None:
        zi, shape = _state("lfilter", zi, axis), (*x.shape[:axis], order, *x.shape[axis + 1 :])
        fits = zi.ndim == x.ndim and zi.shape[axis] == order
        if not fits or any(n not in (1, m) for n, m in zip(zi.shape, shape, strict=True)):
            raise ValueError(f"lfilter: zi must have shape {shape}, got {zi.shape}")
    y, final = _lfilter(numerator, denominator, x, zi, axis, implementation)
    return y if zi is None else (y, final)


def sosfilt(
    sos: ArrayLike,
    x: ArrayLike,
    axis: int = -1,
    zi: ArrayLike | None = None,
    *,
    implementation: Implementation = None,
) -> Any:
    """Filters signals with a cascade of second-order sections, as `scipy.signal.sosfilt` does.

    Args:
        sos: one row ``[b0, b1, b2, a0, a1, a2]`` for each section. A row is divided by its ``a0``,
            which must not be zero.
        x: the signals.
        axis: the axis of time.
        zi: the initial state. It has one entry for each section, with the shape of ``x`` but 2
            elements along ``axis``.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Returns:
        The filtered signals, or if ``zi`` is given, a pair of them and the final state.

    Example:
        >>> jaxops.signal.sosfilt([[1.0, 1, 0, 1, -0.5, 0]], jnp.array([4.0, 0, 0])).tolist()
        [4.0, 6.0, 3.0]
    """
    x, axis = as_lines("sosfilt", x, axis, implementation)
    sections = _sections("sosfilt", sos)
    if zi is not None:
        zi = _state("sosfilt", zi, axis + 1)
        if zi.shape != (shape := (len(sections), *x.shape[:axis], 2, *x.shape[axis + 1 :])):
            raise ValueError(f"sosfilt: zi must have shape {shape}, got {zi.shape}")
    y, final = _sosfilt(sections, x, zi, axis, implementation)
    return y if zi is None else (y, final)


def sosfiltfilt(
    sos: ArrayLike,
    x: ArrayLike,
    axis: int = -1,
    padtype: PadType | None = "odd",
    padlen: int | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Filters signals forwards and then backwards, as `scipy.signal.sosfiltfilt` does.

    Args:
        sos: the sections, as `sosfilt` takes them.
        x: the signals, which must be longer than their padding.
        axis: the axis of time.
        padtype: how to extend the signals at both ends: ``"odd"``, ``"even"``, ``"constant"``, or
            None not to.
        padlen: the samples to add at each end. The default is three times the number of taps.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.
    """
    name = "sosfiltfilt"
    x, axis = as_lines(name, x, axis, implementation)
    sections, known = _sections(name, sos), _known(sos)
    check_choice(name, padtype, "padtype", (*get_args(PadType), None))
    if known is not None and (known.reshape(-1, 6)[:, 3:].sum(1) == 0).any():
        raise ValueError(f"{name}: a section has a pole at z = 1, and so has no steady state")
    if padtype is None:
        padlen = 0
    elif padlen is not None and (padlen := as_integer(name, padlen, "padlen")) < 0:
        raise ValueError(f"{name}: padlen must not be negative, got {padlen}")
    elif padlen is None and known is not None:
        padlen = int(_default_padding(known.reshape(-1, 6), np))
    if x.shape[axis] <= (most := _room_for(padlen, sections)):
        raise ValueError(
            f"{name}: the signals must be longer than padlen, which is {most}, got "
            f"{x.shape[axis]} samples"
        )
    return _sosfiltfilt(sections, x, axis, padtype, padlen, implementation)


def _known(value: Any) -> np.ndarray | None:
    """Returns the coefficients as a NumPy array, or None if they are traced."""
    is_traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(value))
    return None if is_traced else np.asarray(jax.device_get(value))


def _polynomial(value: Any, what: str) -> jax.Array:
    array = as_array("lfilter", value, what)
    if array.ndim > 1 or not isinstance(array.size, int) or array.size == 0:
        raise ValueError(
            f"lfilter: {what} must be a vector of one or more coefficients, got shape "
            f"{array.shape}; use jax.vmap for a batch of filters"
        )
    return array.reshape(-1)


def _sections(name: str, sos: Any) -> jax.Array:
    array = as_array(name, sos, "sos")
    is_static = isinstance(array.size, int)
    if array.ndim > 2 or array.shape[-1:] != (6,) or not is_static or array.size == 0:
        raise ValueError(
            f"{name}: sos must have shape (sections, 6) with one or more sections, got "
            f"{array.shape}; use jax.vmap for a batch of filters"
        )
    if (known := _known(sos)) is not None and not known[..., 3].all():
        raise ValueError(f"{name}: a[0] of a section, sos[:, 3], must not be zero, got {known}")
    _check_state_size(name, array.size // 3)
    return array.reshape(-1, 6)


def _check_state_size(name: str, size: int) -> None:
    if size > MAX_STATE_SIZE:
        raise ValueError(f"{name}: the order must be at most {MAX_STATE_SIZE}, got {size}")


def _state(name: str, zi: Any, axis: int) -> jax.Array:
    state = as_array(name, zi, "zi")
    require_unsharded(name, [jax.typeof(state)], [axis])
    return state


def _promoted(*arrays: Any) -> list[Any]:
    dtype = inexact_dtype(jnp.result_type(*(x for x in arrays if x is not None)))
    return [None if x is None else x.astype(dtype) for x in arrays]


def _normalised(coefficients: jax.Array, leading: jax.Array) -> jax.Array:
    return coefficients / jnp.where(leading == 0, jnp.nan, leading)


def _along(values: jax.Array, axis: int, rank: int) -> jax.Array:
    """Returns the values along one axis of an array whose other axes have a size of 1."""
    return values.reshape([values.size if i == axis else 1 for i in range(rank)])


def _apply(
    rows: jax.Array, x: jax.Array, state: Any, axis: int, implementation: Implementation
) -> list[jax.Array]:
    """Applies the sections that `rows` holds, each as b followed by a of the same length."""
    order = rows.shape[1] // 2 - 1
    b, leading, a = lax.split(rows, (order + 1, 1, order), 1)
    coefficients = _along(_normalised(jnp.concatenate([b, a], 1), leading), axis, x.ndim)
    state = _along(jnp.zeros(a.shape, x.dtype), axis, x.ndim) if state is None else state
    return apply_cascade(
        coefficients, x, state, cascade=Cascade(axis, order), implementation=implementation
    )


def _without_feedback(b: jax.Array, x: jax.Array, zi: Any, axis: int) -> list[jax.Array]:
    """Filters by a direct sum, in which no sample waits for another, and a NaN does not last."""
    length, total = x.shape[axis], x.shape[axis] + b.size - 1
    convolve = functools.partial(direct_sum, b, windows=[Window(0, 0, total)])
    for _ in range(x.ndim - 1):
        convolve = jax.vmap(convolve)
    if length:
        full = jnp.moveaxis(convolve(jnp.moveaxis(x, axis, -1)), -1, axis)
    else:
        full = padded(x, axis, 0, total)
    full = full if zi is None else full + padded(zi, axis, 0, total)
    return list(lax.split(full, (length, b.size - 1), axis))


@functools.partial(jax.jit, static_argnums=(4, 5))
def _lfilter(
    b: jax.Array, a: jax.Array, x: jax.Array, zi: Any, axis: int, implementation: Implementation
) -> list[jax.Array]:
    b, a, x, zi = _promoted(b, a, x, zi)
    if a.size == 1:
        return _without_feedback(_normalised(b, a), x, zi, axis)
    row = jnp.concatenate([padded(y, 0, 0, max(a.size, b.size)) for y in (b, a)])
    return _apply(row[None], x, zi, axis, implementation)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _sosfilt(
    sos: jax.Array, x: jax.Array, zi: Any, axis: int, implementation: Implementation
) -> tuple[jax.Array, jax.Array]:
    sos, x, zi = _promoted(sos, x, zi)
    state = None if zi is None else lax.collapse(jnp.moveaxis(zi, 0, axis), axis, axis + 2)
    y, final = _apply(sos, x, state, axis, implementation)
    final = final.reshape(*x.shape[:axis], len(sos), 2, *x.shape[axis + 1 :])
    return y, jnp.moveaxis(final, axis, 0)


def _default_padding(sos: Any, xp: Any) -> Any:
    """Returns SciPy's default for padlen. `xp` is NumPy, or `jax.numpy` for traced sections."""
    return 3 * (2 * len(sos) + 1 - xp.minimum((sos[:, 2] == 0).sum(), (sos[:, 5] == 0).sum()))


def _room_for(padlen: int | None, sos: jax.Array) -> int:
    """Returns padlen, or if that depends on traced sections, the most that it can be."""
    return 3 * (2 * len(sos) + 1) if padlen is None else padlen


def _steady_state(sos: jax.Array) -> jax.Array:
    """Returns the state that the sections settle in for an input of ones."""
    b0, b1, b2, a0, a1, a2 = _normalised(sos, sos[:, 3:4]).T
    outputs = jnp.cumprod((b0 + b1 + b2) / (a0 + a1 + a2))
    inputs = jnp.concatenate([jnp.ones_like(outputs[:1]), outputs[:-1]])
    return jnp.stack([outputs - b0 * inputs, b2 * inputs - a2 * outputs], 1)


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _sosfiltfilt(
    sos: jax.Array,
    x: jax.Array,
    axis: int,
    padtype: PadType | None,
    padlen: int | None,
    implementation: Implementation,
) -> jax.Array:
    sos, x = _promoted(sos, x)
    room = _room_for(padlen, sos)
    steady = _along(_steady_state(sos), axis, x.ndim)
    part = functools.partial(lax.slice_in_dim, axis=axis)

    def within_padlen(padding: jax.Array) -> jax.Array:
        # Past a traced padlen, the padding repeats its last sample. That leaves a filter in the
        # steady state, so the result is the same as with the shorter padding.
        if padlen is not None:
            return padding
        reach = _default_padding(sos, jnp)
        last = lax.dynamic_slice_in_dim(padding, reach - 1, 1, axis)
        return jnp.where(_along(jnp.arange(room), axis, x.ndim) < reach, padding, last)

    def beyond_the_start(signal: jax.Array) -> jax.Array:
        end, inner = part(signal, 0, 1), part(signal, 1, room + 1)
        if padtype == "constant":
            return jnp.repeat(end, room, axis)
        return within_padlen(2 * end - inner if padtype == "odd" else inner)

    def after_padding(padding: jax.Array, signal: jax.Array) -> list[jax.Array]:
        """Filters the padding from its far end, and then the signal, which is thus never copied."""
        state = steady * (part(padding, room - 1, room) if room else part(signal, 0, 1))
        _, state = _apply(sos, jnp.flip(padding, axis), state, axis, implementation)
        return _apply(sos, signal, state, axis, implementation)

    y, state = after_padding(beyond_the_start(x), x)
    tail, _ = _apply(sos, beyond_the_start(jnp.flip(x, axis)), state, axis, implementation)
    return jnp.flip(after_padding(within_padlen(tail), jnp.flip(y, axis))[0], axis)
