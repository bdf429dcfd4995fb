"""Defines the banded primitives that are one custom call each.

common/banded/banded.h says what each computes. Each takes packed matrices, and any other operands
have the same rank. Only the matrices may broadcast. The primitives that have no derivative rule
here are used only inside other primitives, whose rules cover them. The optional parameter `whole`
keeps a GPU from cutting a long sweep (see recurrences.py).
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.interpreters import ad

from jaxops._banded import xla_sweeps
from jaxops._banded.band import Band, outer, product, shared_axes, symmetric_product, with_diagonal
from jaxops._core.operation import Operation, Result, leading_axes_kept
from jaxops._core.sharding import with_automatic_sharding

# A matrix that is factorised may have this many diagonals on each side, as in ffi/banded.cc.
MAX_WIDTH = 1 << 14
# The parameters for a native sweep that is not cut, such as one over the partitions of another.
WHOLE = {"whole": True, "implementation": "native"}


def _like_the_other(ab: Any, *others: Any, **params: Any) -> Result:
    x = others[0] if others else ab
    return leading_axes_kept(x, x.ndim - 2, x.shape[-2:])._replace(dtype=x.dtype)


def _attributes(band: Band, **params: Any) -> dict[str, Any]:
    return {
        "lower": np.int64(band.lower),
        "upper": np.int64(band.upper),
        "transposed": band.transposed,
        "unit_diagonal": band.unit_diagonal,
    }


def over_batch(b: jax.Array, ab: jax.Array) -> jax.Array:
    """Broadcasts `b` over the batch axes of the matrices `ab`.

    The result is sharded like the matrices, so that its cotangent does not have to be gathered.
    """
    shape = (*lax.broadcast_shapes(ab.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    own, other = jax.typeof(b).sharding, jax.typeof(ab).sharding
    if shape == b.shape or not any(other.spec):
        return jnp.broadcast_to(b, shape)
    partitions = [mine or theirs for mine, theirs in zip(own.spec, other.spec, strict=True)]
    sharding = other.update(spec=other.spec.update(partitions=partitions))
    return lax.broadcast_in_dim(b, shape, range(b.ndim), out_sharding=sharding)


def define(
    name: str, label: str, xla: Any, shape: Callable[..., Result] = _like_the_other, **rules: Any
) -> Operation:
    """Returns the primitive ``jaxops_banded_<name>``, with the rules that banded operations share.

    The primitive's second operand, if it has one, must already have the shape of the whole batch.
    """

    def batch(
        operands: Sequence[jax.Array], mapped: Sequence[int | None], **params: Any
    ) -> tuple[jax.Array, int]:
        pairs = zip(operands, mapped, strict=True)
        moved = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
        moved[1:2] = [over_batch(x, moved[0]) for x in moved[1:2]]
        return operation(*moved, **params), 0

    def expand(ab: jax.Array, x: jax.Array, **params: Any) -> jax.Array:
        return operation(jnp.broadcast_to(ab, (*x.shape[:-2], *ab.shape[-2:])), x, **params)

    operation = Operation(
        f"banded_{name}",
        label=label,
        shape=shape,
        xla=xla,
        attributes=_attributes,
        batch=batch,
        expand=expand,
        **rules,
    )
    return operation


def _lu_shape(ab: Any, *, band: Band) -> Result:
    return leading_axes_kept(ab, ab.ndim - 2, (band.width + band.lower + 2, ab.shape[-1]))._replace(
        dtype=ab.dtype
    )


def _inverse_shape(factors: Any, *, band: Band) -> Result:
    return leading_axes_kept(factors, factors.ndim - 2, (band.width + 1, factors.shape[-1]))


def _reflect_shape(rows: Any, b: Any, *, band: Band) -> Result:
    size, columns = b.shape[-2:]
    return leading_axes_kept(b, b.ndim - 2, (2 * band.width + 1 + columns, size + band.width))


lu = define("lu", "solve_banded", xla_sweeps.lu, _lu_shape)
lu_apply = define("lu_apply", "solve_banded", xla_sweeps.lu_apply)
inverse = define("inverse", "solve_banded", None, _inverse_shape)
reflect = define("reflect", "solve_banded", None, _reflect_shape)
matmul = define("matmul", "matmul_banded", product)
triangular = define("triangular", "solve_triangular_banded", xla_sweeps.triangular)
cholesky = define("cholesky", "cholesky_banded", xla_sweeps.cholesky)
cholesky_tangent = define("cholesky_tangent", "cholesky_banded", xla_sweeps.cholesky_tangent)
# Only second derivatives need the symmetric product, so it has no kernel. It is still a primitive,
# because if JAX differentiated its loop, the derivative would store an array for each diagonal.
_symmetric = define(
    "symmetric_product",
    "cholesky_banded",
    symmetric_product,
    composed=lambda *avals, band: functools.partial(symmetric_product, band=band),
)


def _transpose_matmul(
    cotangent: jax.Array, ab: Any, x: Any, *, band: Band, **params: Any
) -> list[Any]:
    if ad.is_undefined_primal(x):
        return [None, matmul(ab, cotangent, band=band.flipped(), **params)]
    summed = tuple(shared_axes(ab.aval, x))
    pair = (x, cotangent) if band.transposed else (cotangent, x)
    return [
        *with_automatic_sharding(lambda a, b: [outer(a, b, band, summed)], [ab.aval])(*pair),
        None,
    ]


def _transpose_symmetric(
    cotangent: jax.Array, ab: Any, x: Any, *, band: Band, **params: Any
) -> list[Any]:
    if ad.is_undefined_primal(x):
        return [None, _symmetric(ab, cotangent, band=band.flipped(), **params)]
    pair = (cotangent, x) if band.transposed else (x, cotangent)
    whole = _symmetric(*pair, band=Band(band.lower, band.upper, transposed=True), **params)
    return [whole.sum(shared_axes(ab.aval, x), keepdims=True), None]


def residual_change(
    change: Any, x: jax.Array, given: Any, multiply: Callable[..., jax.Array]
) -> jax.Array:
    """Returns ``given - multiply(change, x)``, the right-hand side of a solve's tangent.

    `change` is the tangent of the matrix and `given` that of the right-hand side. Either may be
    `ad.Zero`.
    """
    if isinstance(change, ad.Zero):
        return given
    return -multiply(change, x) if isinstance(given, ad.Zero) else given - multiply(change, x)


def _triangular_jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, band: Band, **params: Any
) -> tuple[Any, Any]:
    def multiply(change: jax.Array, x: jax.Array) -> jax.Array:
        change = with_diagonal(change, band, jnp.zeros_like) if band.unit_diagonal else change
        return matmul(change, x, band=Band(band.lower, band.upper, band.transposed), **params)

    x = triangular(*primals, band=band, **params)
    return x, triangular(
        primals[0], residual_change(tangents[0], x, tangents[1], multiply), band=band, **params
    )


def _transposed_by_flipping(operation: Operation) -> Callable[..., list[Any]]:
    def transpose(
        cotangent: jax.Array, ab: jax.Array, b: Any, *, band: Band, **params: Any
    ) -> list[Any]:
        return [None, operation(ab, cotangent, band=band.flipped(), **params)]

    return transpose


def _cholesky_jvp(
    primals: Sequence[Any], tangents: Sequence[Any], **params: Any
) -> tuple[Any, Any]:
    factor = cholesky(*primals, **params)
    return factor, cholesky_tangent(factor, *tangents, **params)


def _cholesky_tangent_jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, band: Band, **params: Any
) -> tuple[Any, Any]:
    """Differentiates `cholesky_tangent` by the rule for a linear solve.

    That rule applies because the tangent X of a factor L solves ``L X^H + X L^H = dA``.
    """

    x = cholesky_tangent(*primals, band=band, **params)
    right = residual_change(
        tangents[0], x, tangents[1], functools.partial(_symmetric, band=band, **params)
    )
    return x, cholesky_tangent(primals[0], right, band=band, **params)


_symmetric.define_bilinear(_transpose_symmetric)
matmul.define_bilinear(_transpose_matmul)
triangular.define_jvp(_triangular_jvp, _transposed_by_flipping(triangular))
cholesky.define_jvp(_cholesky_jvp)
cholesky_tangent.define_jvp(_cholesky_tangent_jvp, _transposed_by_flipping(cholesky_tangent))
