"""Cuts a GPU's long sweeps into partitions: substitution, Cholesky's method and its derivatives.

Each of them carries a small state along a lower triangle, column by column. The state is what the
finished columns subtract from the next `width` rows. Once every partition's incoming state is
known, the partitions can run in parallel:

- Substitution and the tangent of the factor are linear. A first run finds each partition's outgoing
  state, and a prefix sum joins those. Their transposes give the sweeps that run backwards.
- The factor's states are Schur complements, which come from the reduced system of partitions.py.

A joined state has other rounding errors than the partition before it, and an ill-conditioned
matrix can magnify the difference. So each result's backward error is checked, and the result is
refined if necessary. If that fails too, it is computed again in a single sweep.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._banded import kernels, planning
from jaxops._banded.band import (
    Band,
    by_rows,
    product,
    symmetric_product,
    with_diagonal,
    without_corners,
)
from jaxops._banded.partitions import (
    gathered,
    reduce_to_separators,
    split_matrices,
    split_sides,
    times,
)
from jaxops._core.padding import padded

Linear = Callable[[Array], Array]

_MAX_CORRECTIONS = 3


def _band_of(packed: Array, transposed: bool = False) -> Band:
    return Band(packed.shape[-2] - 1, 0, transposed)


def _as_lower(ab: Array, band: Band) -> Array:
    """Returns a lower triangle with zeros in its corners, or the transpose of an upper one."""
    ab, plain = ab[..., : band.width + 1, :], Band(band.lower, band.upper)
    return by_rows(ab, plain) if band.upper else without_corners(ab, plain)


def _packed_like(lower: Array, band: Band) -> Array:
    """Undoes `_as_lower`."""
    return by_rows(lower, _band_of(lower)) if band.upper else lower


def _extended(lower: Array, length: int) -> Array:
    """Splits triangles into partitions, and appends `width` columns of the identity to each.

    A sweep leaves its outgoing state, negated, in the results for those columns.
    """
    width, count = lower.shape[-2] - 1, -(-lower.shape[-1] // length)
    partitions = split_matrices(lower, 0, count, length)
    identity = jnp.eye(width + 1, 1, dtype=lower.dtype)
    return jnp.concatenate(
        [partitions, jnp.broadcast_to(identity, (*partitions.shape[:-1], width))], -1
    )


def _merged(partitions: Array, size: int) -> Array:
    """Undoes `_extended`."""
    own = partitions[..., : 1 - partitions.shape[-2]]
    return lax.collapse(own.swapaxes(-3, -2), -2)[..., :size]


def _unpacked(columns: Array) -> Array:
    """Returns the lower triangle of the diagonal block that `width` packed columns hold."""
    row = np.arange(columns.shape[-1])
    return gathered(columns.mT, row - row[:, None]).mT


def _packed(block: Array, size: int) -> Array:
    """Returns `size` packed columns that are zero but for the lower triangle of a leading block."""
    width = block.shape[-1]
    return padded(
        gathered(block.mT, np.arange(width)[:, None] + np.arange(width + 1)).mT, -1, 0, size
    )


def _transitions(partitions: Array) -> list[Array]:
    """Returns, for spans of 1, 2, 4, ... partitions, the matrices that carry a state across them.

    Entry p of each array is for the span that ends with partition p.
    """
    *batch, count, diagonals, size = partitions.shape
    units = jnp.eye(size, diagonals - 1, dtype=partitions.dtype)
    units = jnp.broadcast_to(units, (*batch, count, *units.shape))
    solved = kernels.triangular(partitions, units, band=_band_of(partitions), **kernels.WHOLE)
    spans = [solved[..., 1 - diagonals :, :]]
    while 2 ** len(spans) < count:
        earlier = padded(spans[-1], -3, 2 ** (len(spans) - 1), count)
        spans.append(lax.optimization_barrier(times(spans[-1], earlier)))
    return spans


def _incoming(outgoing: Array, spans: list[Array], carry: Callable[[Array, Array], Array]) -> Array:
    """Returns the partitions' incoming states, given the outgoing ones from states of zero."""
    count = outgoing.shape[-3]
    for level, span in enumerate(spans):
        # The barrier stops XLA from fusing the levels, which would repeat the earlier ones' work.
        carried = carry(span, padded(outgoing, -3, 2**level, count))
        outgoing = lax.optimization_barrier(outgoing + carried)
    return padded(outgoing, -3, 1, count)


def _substitution(lower: Array, length: int) -> Linear:
    partitions = _extended(lower, length)
    count, size, spans = partitions.shape[-3], partitions.shape[-1], _transitions(partitions)
    sweep = functools.partial(kernels.triangular, partitions, band=_band_of(lower), **kernels.WHOLE)

    def solve(b: Array) -> Array:
        sides = padded(split_sides(b, count, length), -2, 0, size)
        incoming = _incoming(sweep(sides)[..., length:, :], spans, times)
        x = sweep(sides + padded(incoming, -2, 0, size))
        return lax.collapse(x[..., :length, :], -3, -1)[..., : b.shape[-2], :]

    return solve


def _factor_tangent(factor: Array, length: int) -> Linear:
    """The state is a Hermitian matrix, which a transition multiplies from both sides."""
    partitions = _extended(factor, length)
    count, size, spans = partitions.shape[-3], partitions.shape[-1], _transitions(partitions)
    sweep = functools.partial(
        kernels.cholesky_tangent, partitions, band=_band_of(factor), **kernels.WHOLE
    )

    def carry(span: Array, state: Array) -> Array:
        return times(times(span, state), span.mT.conj())

    def solve(change: Array) -> Array:
        changes = padded(split_sides(change.mT, count, length).mT, -1, 0, size)
        half = _unpacked(sweep(changes)[..., length:])
        incoming = _incoming(half + half.mT.conj(), spans, carry)
        return _merged(sweep(changes + _packed(incoming, size)), change.shape[-1])

    return solve


def _factor(lower: Array, length: int) -> Array:
    *batch, diagonals, size = lower.shape
    width, count = diagonals - 1, -(-size // length)
    # Behind an interior of the identity matrix, each separator is the start of a partition.
    identity = split_matrices(lower[..., :0], 0, 1, length - width)[..., 0, :, :]
    shifted = split_matrices(jnp.concatenate([identity, lower], -1), 0, count + 1, length)
    reduced = reduce_to_separators(shifted, shifted.mT[..., :0])
    matrix, systems = reduced.matrix, int(np.prod(batch))
    if inner_length := planning.for_factor(matrix.shape[-1], systems, 2 * width - 1).length:
        factor = _factor(matrix, inner_length)
    else:
        factor = kernels.cholesky(matrix, band=_band_of(matrix), **kernels.WHOLE)
    # A separator's pivot block is its Schur complement once the interior after it is put back.
    roots = _unpacked(split_matrices(factor, 0, count + 1, width))
    complements = (times(roots, roots.mT.conj()) + reduced.following)[..., :count, :, :]
    is_replaced = np.add.outer(np.arange(diagonals), np.arange(length + width)) < width
    partitions = jnp.where(
        lax.expand_dims(is_replaced, range(len(batch) + 1)),
        _packed(complements, length + width),
        _extended(lower, length),
    )
    return _merged(kernels.cholesky(partitions, band=_band_of(lower), **kernels.WHOLE), size)


def _transposed(function: Linear) -> Linear:
    return lambda y: jax.linear_transpose(function, y)(y)[0]


def _is_small(residual: Array, scale: Array, width: int, axes: tuple[int, ...]) -> Array:
    """Returns whether each system's residual is within what a single sweep's rounding leaves."""
    eps, tiny = float(jnp.finfo(scale.dtype).eps), float(jnp.finfo(scale.dtype).tiny)
    # A result that dies away underflows, which is harmless only if the system as a whole is far
    # larger. A tiny system therefore never passes.
    is_within = (abs(residual) <= (4 + width) * eps * scale + tiny / eps) & jnp.isfinite(scale)
    largest = scale.max(axes, keepdims=True)
    return is_within.all(axes, keepdims=True) & ((largest == 0) | (largest >= tiny / eps**2))


def _refined(
    start: tuple[Array, Array, Array],
    correction: Callable[[Array, Array], Array],
    checked: Callable[[Array], tuple[Array, Array]],
    in_one_sweep: Callable[[], Array],
) -> Array:
    """Corrects the results until they pass their check, and replaces those that never do.

    Args:
        start: the first results, their residuals, and which of them have passed.
        correction: maps results and their residuals to what should be added to the results.
        checked: maps results to their residuals and to which of them pass.
        in_one_sweep: computes the results without partitions.
    """

    def improve(state: tuple[Any, ...]) -> tuple[Any, ...]:
        x, residual, passes, step = state
        x = jnp.where(passes, x, x + correction(x, residual))
        return x, *checked(x), step + 1

    x, _, passes, _ = lax.while_loop(
        lambda state: ~state[2].all() & (state[3] < _MAX_CORRECTIONS), improve, (*start, 0)
    )
    return lax.cond(passes.all(), lambda: x, lambda: jnp.where(passes, x, in_one_sweep()))


def _from_zero(right: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    zeros = jnp.zeros_like(right)
    return zeros, right, (zeros != 0).any(axes, keepdims=True)


def _checked_sum(right: Array, factor: Array, x: Array, band: Band) -> tuple[Array, Array]:
    """Checks the equation ``symmetric_product(factor, x) == right``, column by column."""
    residual = with_diagonal(right - symmetric_product(factor, x, band=band), band, jnp.real)
    residual = without_corners(residual, band)
    scale = symmetric_product(abs(factor), abs(x), band=band).max(-2, keepdims=True)
    return residual, _is_small(residual, scale, band.width, (-2, -1))


def triangular(ab: Array, b: Array, *, band: Band, length: int) -> Array:
    lower = _as_lower(ab, band)
    used = _band_of(lower, transposed=band.transposed != bool(band.upper))
    lower = with_diagonal(lower, used, jnp.ones_like) if band.unit_diagonal else lower
    forwards = _substitution(lower, length)
    solve = _transposed(forwards) if used.transposed else forwards

    def checked(x: Array) -> tuple[Array, Array]:
        residual, scale = b - product(lower, x, band=used), product(abs(lower), abs(x), band=used)
        return residual, _is_small(residual, scale, band.width, (-2,))

    return _refined(
        _from_zero(b, (-2,)),
        lambda _, residual: solve(residual),
        checked,
        lambda: kernels.triangular(ab, b, band=band, **kernels.WHOLE),
    )


def cholesky_tangent(factor: Array, change: Array, *, band: Band, length: int) -> Array:
    lower, right = _as_lower(factor, band), _as_lower(change, band)
    used, forwards = _band_of(lower, band.transposed), _factor_tangent(lower, length)
    solve = _transposed(forwards) if used.transposed else forwards
    x = _refined(
        _from_zero(right, (-2, -1)),
        lambda _, residual: solve(residual),
        lambda x: _checked_sum(right, lower, x, used),
        lambda: kernels.cholesky_tangent(lower, right, band=used, **kernels.WHOLE),
    )
    return _packed_like(x, band)


def cholesky(ab: Array, *, band: Band, length: int) -> Array:
    """The corrections are steps of Newton's method."""
    lower = _as_lower(ab, band)
    used, first = _band_of(lower), _factor(lower, length)

    def checked(factor: Array) -> tuple[Array, Array]:
        return _checked_sum(lower, factor, factor / 2, used)

    factor = _refined(
        (first, *checked(first)),
        lambda factor, residual: _factor_tangent(factor, length)(residual),
        checked,
        lambda: kernels.cholesky(lower, band=used, **kernels.WHOLE),
    )
    return _packed_like(factor, band)


def _cut_on_a_gpu(
    function: Callable[..., Array], plan: Callable[[int, int, int], planning.Plan]
) -> Callable[..., Any]:
    def composed(platform: str, *avals: Any, band: Band, whole: bool = False) -> Any:
        size, last = avals[0].shape[-1], avals[-1]
        if platform != "cuda" or whole or not isinstance(last.size, int):
            return None
        lines = last.size // size // (1 if function is triangular else band.width + 1)
        length = plan(size, lines, band.width).length
        return functools.partial(function, band=band, length=length) if length else None

    return composed


def define_compositions() -> None:
    """Makes the three primitives lower to this module's functions where that is faster."""
    kernels.triangular.define_composed(_cut_on_a_gpu(triangular, planning.for_substitution))
    kernels.cholesky.define_composed(_cut_on_a_gpu(cholesky, planning.for_checked_factor))
    kernels.cholesky_tangent.define_composed(_cut_on_a_gpu(cholesky_tangent, planning.for_tangent))
