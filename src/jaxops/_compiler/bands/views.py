"""Follows a matrix through the operations that only move it: transposes, reshapes, broadcasts."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands.matrix import Matrix


def permutation_of(eqn: JaxprEqn) -> tuple[int, ...] | None:
    if eqn.primitive.name == "jaxops_transpose" and not eqn.params["conjugate"]:
        return tuple(eqn.params["axes"])
    return tuple(map(int, eqn.params["permutation"])) if eqn.primitive is lax.transpose_p else None


def axis_sources(eqn: JaxprEqn) -> list[int | None] | None:
    """Returns, for each axis of the result, the operand's axis that it is, if it is one."""
    name, new = eqn.primitive.name, eqn.outvars[0].aval.shape
    if (permutation := permutation_of(eqn)) is not None:
        return list(permutation)
    if name == "broadcast_in_dim":
        places = {int(place): i for i, place in enumerate(eqn.params["broadcast_dimensions"])}
        return [places.get(axis) for axis in range(len(new))]
    if name == "squeeze" or (name == "reshape" and eqn.params["dimensions"] is None):
        old = eqn.invars[0].aval.shape
        axes = {(math.prod(old[:axis]), size): axis for axis, size in enumerate(old)}
        return [axes.get((math.prod(new[:axis]), size)) for axis, size in enumerate(new)]
    return None


def viewed(eqn: JaxprEqn, m: Matrix) -> Matrix | None:
    """Returns the operand as the same matrices, if the equation is such an operation."""
    if (sources := axis_sources(eqn)) is None:
        return None
    row, column = (None if axis is None else sources[axis] for axis in m.axes)
    is_lost = any(
        varies and axis is None for varies, axis in zip(m.varies, (row, column), strict=True)
    )
    if is_lost and eqn.primitive.name != "broadcast_in_dim":
        return None
    return Matrix(eqn.invars[0], row, column, m.rows, m.columns)


def with_batch_of(eqn: JaxprEqn, m: Matrix, inner: Matrix, packed: jax.Array) -> jax.Array:
    """Does to the batch axes of the packed operand what the equation does to them."""
    own = packed.shape[len(inner.batch) :]
    if eqn.primitive.name in ("squeeze", "reshape"):
        return packed.reshape(*m.batch, *own)
    sources = axis_sources(eqn) or []
    places = {sources[axis]: place for place, axis in enumerate(m.batch_axes)}
    targets = [places[axis] for axis in inner.batch_axes]
    packed = jnp.moveaxis(packed, np.argsort(targets).tolist(), range(len(targets)))
    axes = [*sorted(targets), *range(len(m.batch), len(m.batch) + len(own))]
    return lax.broadcast_in_dim(packed, (*m.batch, *own), axes)
