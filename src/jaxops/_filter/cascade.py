"""The primitives of a recursive filter, which is a cascade of sections.

common/filter/filter.h describes the coefficients and the state. Like the signal, they lie along the
cascade's axis. All operands have one rank and dtype, and their other axes broadcast.

The tangent is a primitive of its own, so that its transpose can be the gradient's kernel. Forward
mode and higher derivatives use `_tangent_by_sections`, which JAX can differentiate again.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.interpreters import ad

from jaxops._banded.band import sum_over, window
from jaxops._core.operation import Operation, Result, mapped_axes_aligned
from jaxops._core.padding import padded

# A cascade may have this many elements of state, as in ffi/filter.cc.
MAX_STATE_SIZE = 1 << 18

Pair = Sequence[jax.Array]  # A signal and a state.


@dataclasses.dataclass(frozen=True)
class Cascade:
    axis: int
    order: int  # The order of each section.
    transposed: bool = False


def _resized(shape: Sequence[Any], axis: int, size: Any) -> tuple[Any, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _whole_shape(operands: Sequence[Any], index: int, axis: int) -> tuple[Any, ...]:
    """Returns the shape that an operand has once it is broadcast over the batch."""
    batch = lax.broadcast_shapes(*(_resized(x.shape, axis, 1) for x in operands))
    return _resized(batch, axis, operands[index].shape[axis])


def _broadcast(operands: Sequence[jax.Array], axis: int) -> list[jax.Array]:
    return [jnp.broadcast_to(x, _whole_shape(operands, i, axis)) for i, x in enumerate(operands)]


def _scan(
    coefficients: jax.Array, x: jax.Array, state: jax.Array, *, cascade: Cascade
) -> list[jax.Array]:
    """The XLA form, which takes one step of all sections at a time."""
    axis, order = cascade.axis, cascade.order
    coefficients, x, state = _broadcast([coefficients, x, state], axis)
    if cascade.transposed:
        plain = functools.partial(_scan, coefficients, cascade=Cascade(axis, order))
        return list(jax.vjp(plain, jnp.zeros_like(x), jnp.zeros_like(state))[1]([x, state]))
    coefficients, x, state = (jnp.moveaxis(y, axis, 0) for y in (coefficients, x, state))
    count = state.shape[0] // order

    def step(states: jax.Array, sample: jax.Array) -> tuple[jax.Array, jax.Array]:
        advanced = []
        for own, z in zip(jnp.split(coefficients, count), jnp.split(states, count), strict=True):
            b, a = own[: order + 1], own[order + 1 :]
            y = b[:1] * sample + z[:1]
            advanced.append(b[1:] * sample + padded(z, 0, -1, order) - a * y)
            sample = y
        return jnp.concatenate(advanced), sample[0]

    state, y = lax.scan(step, state, x[:, None])
    return [jnp.moveaxis(y, 0, axis), jnp.moveaxis(state, 0, axis)]


def _section_tangent(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array], cascade: Cascade, **params: Any
) -> Pair:
    """Returns the tangent of one section.

    A change of the coefficients acts as an extra input, which passes only through the poles.
    """
    (coefficients, x, state), (change, dx, dstate) = primals, tangents
    run = functools.partial(apply_cascade, cascade=cascade, **params)
    axis, order, length = cascade.axis - x.ndim, cascade.order, x.shape[cascade.axis]
    a = window(coefficients, order + 1, order, axis)
    one = jnp.ones_like(window(a, 0, 1, axis))
    poles = jnp.concatenate([padded(one, axis, 0, order + 1), a], axis)
    db = window(change, 0, order + 1, axis)
    da = padded(window(change, order + 1, order, axis), axis, 1, order + 1)

    def correlated(taps: jax.Array, signal: jax.Array) -> jax.Array:
        size = signal.shape[axis] - order
        return sum_over(
            order + 1, lambda k: window(taps, k, 1, axis) * window(signal, k, size, axis)
        )

    def convolved(taps: jax.Array, signal: jax.Array) -> jax.Array:
        return correlated(jnp.flip(taps, axis), padded(signal, axis, order, length + 2 * order))

    if cascade.transposed:
        # In direct form II, the state holds the samples that precede the poles' output.
        inner = padded(run(poles, x, state)[0], axis, 0, length + order)
        inner += padded(state, axis, length, length + order)
        dy, dfinal = run(coefficients, dx - correlated(da, inner), dstate)
        return dy + correlated(db, inner), dfinal
    extra = convolved(db, x) - convolved(da, run(coefficients, x, state)[0])
    dy, dfinal = run(coefficients, dx, dstate)
    extra_y, extra_final = run(poles, window(extra, 0, length, axis), jnp.zeros_like(state))
    return dy + extra_y, dfinal + extra_final + window(extra, length, order, axis)


def _tangent_by_sections(*operands: jax.Array, cascade: Cascade, **params: Any) -> list[jax.Array]:
    """Takes a cascade's operands and their tangents. A tangent of zero may have a length of 1."""
    coefficients, x, state, change, dx, dstate = operands
    axis, count = cascade.axis, state.shape[cascade.axis] // cascade.order
    dx, dstate = padded(dx, axis, 0, x.shape[axis]), padded(dstate, axis, 0, state.shape[axis])
    split = [jnp.split(y, count, axis) for y in (coefficients, state, change, dstate)]
    direction, finals = -1 if cascade.transposed else 1, []
    for own, z, own_change, dz in list(zip(*split, strict=True))[::direction]:
        dx, final = _section_tangent((own, x, z), (own_change, dx, dz), cascade, **params)
        x = apply_cascade(own, x, z, cascade=cascade, **params)[0]
        finals.append(final)
    return [dx, jnp.concatenate(finals[::direction], axis)]


def _gradient_by_sections(*operands: jax.Array, cascade: Cascade, **params: Any) -> list[jax.Array]:
    """Takes a cascade's operands and its results' cotangents."""
    coefficients, x, state, *cotangents = _broadcast(operands, cascade.axis)
    tangent = functools.partial(
        _tangent_by_sections, coefficients, x, state, cascade=cascade, **params
    )
    zeros = map(jnp.zeros_like, (coefficients, x, state))
    change, dx, dstate = jax.vjp(tangent, *zeros)[1](cotangents)
    return [dx, dstate, change]


def _define(
    name: str,
    results: Sequence[int],
    xla: Callable[..., Any],
    composed: Callable[..., Any] | None = None,
) -> Operation:
    """Returns a primitive whose results are as long as the operands with the indices `results`."""

    def shape(*operands: Any, cascade: Cascade) -> list[Result]:
        sources = _resized(range(operands[0].ndim), cascade.axis, None)
        dtype = operands[0].dtype
        return [Result(_whole_shape(operands, i, cascade.axis), sources, dtype) for i in results]

    def batch(
        operands: Sequence[jax.Array], mapped: Sequence[int | None], cascade: Cascade, **params: Any
    ) -> tuple[Any, Any]:
        moved, place = mapped_axes_aligned(operands, mapped)
        shifted = dataclasses.replace(cascade, axis=cascade.axis + (cascade.axis >= place))
        return operation(*moved, cascade=shifted, **params), [place] * len(results)

    def expand(*operands: jax.Array, cascade: Cascade, **params: Any) -> Any:
        return operation(*_broadcast(operands, cascade.axis), cascade=cascade, **params)

    def unless_the_kernel_fits(platform: str, *avals: Any, cascade: Cascade) -> Any:
        # The kernels take an operand that is each line's own, or that all lines share.
        fits = all(
            x.shape == _whole_shape(avals, i, cascade.axis) or x.size == x.shape[cascade.axis]
            for i, x in enumerate(avals)
        )
        if fits and not composed:
            return None
        return functools.partial(composed or expand, cascade=cascade, implementation="native")

    operation = Operation(
        name,
        label="filter",
        shape=shape,
        xla=xla,
        attributes=lambda cascade: {
            "axis": np.int64(cascade.axis),
            "order": np.int64(cascade.order),
            "transposed": cascade.transposed,
        },
        batch=batch,
        expand=expand,
        composed=unless_the_kernel_fits,
        several_results=True,
    )
    return operation


def _in_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(function, implementation="xla")


apply_cascade = _define("filter", (1, 2), _scan)
_tangent = _define("filter_tangent", (1, 2), _in_xla(_tangent_by_sections), _tangent_by_sections)
_gradient = _define("filter_gradient", (1, 2, 0), _in_xla(_gradient_by_sections))


def _jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, cascade: Cascade, **params: Any
) -> tuple[Any, Any]:
    results = apply_cascade(*primals, cascade=cascade, **params)
    if isinstance(tangents[0], ad.Zero):
        changes = map(ad.instantiate_zeros, tangents[1:])
        return results, apply_cascade(primals[0], *changes, cascade=cascade, **params)
    # A zero of the signal's size would be stored for the backward pass.
    zero = jnp.zeros((1,) * primals[0].ndim, primals[0].dtype)
    given = [zero if isinstance(x, ad.Zero) else x for x in tangents]
    tangent = _tangent_by_sections if cascade.transposed else _tangent
    return results, tangent(*primals, *given, cascade=cascade, **params)


def _jvp_of(function: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> tuple[Any, Any]:
        given = tuple(map(ad.instantiate_zeros, tangents))
        return jax.jvp(functools.partial(function, **params), tuple(primals), given)

    return jvp


def _unbroadcast(cotangents: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """Sums each linear operand's cotangent to its shape, and returns None for the others."""

    def summed(y: jax.Array, shape: Sequence[Any]) -> jax.Array:
        return y.sum([i for i, size in enumerate(shape) if size != y.shape[i]], keepdims=True)

    return [
        summed(y, x.aval.shape) if ad.is_undefined_primal(x) else None
        for y, x in zip(cotangents, operands, strict=True)
    ]


def _transpose(
    cotangents: Sequence[Any], coefficients: Any, *linear: Any, cascade: Cascade, **params: Any
) -> list[Any]:
    flipped = dataclasses.replace(cascade, transposed=not cascade.transposed)
    given = map(ad.instantiate_zeros, cotangents)
    pulled = apply_cascade(coefficients, *given, cascade=flipped, **params)
    return [None, *_unbroadcast(pulled, linear)]


def _transpose_tangent(cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Any]:
    x, state, change = _gradient(*operands[:3], *map(ad.instantiate_zeros, cotangents), **params)
    return [None] * 3 + _unbroadcast([change, x, state], operands[3:])


def _transpose_gradient(cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Any]:
    x, state, change = map(ad.instantiate_zeros, cotangents)
    pushed = _tangent(*operands[:3], change, x, state, **params)
    return [None] * 3 + _unbroadcast(pushed, operands[3:])


apply_cascade.define_jvp(_jvp, _transpose)
_tangent.define_jvp(_jvp_of(_tangent_by_sections), _transpose_tangent)
_gradient.define_jvp(_jvp_of(_gradient_by_sections), _transpose_gradient)
