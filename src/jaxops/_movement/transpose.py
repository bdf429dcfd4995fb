"""Implements `transpose` and `matrix_transpose`."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, as_array, as_axes, check_implementation
from jaxops._core.lowering import lower_as
from jaxops._core.operation import Operation, Result
from jaxops._core.partitioning import batched_call, with_unit_axis
from jaxops._movement.bits import on_bits


def transpose(
    x: ArrayLike,
    axes: Sequence[int] | None = None,
    *,
    conjugate: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """Permutes the axes of an array.

    Args:
        x: an array of any rank.
        axes: for each axis of the result, the axis of ``x`` it comes from. Negative axes count
            from the end. By default the axes are reversed.
        conjugate: whether to conjugate complex input in the same pass.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.transpose(jnp.zeros((2, 3, 4)), (-1, 0, 1)).shape
        (4, 2, 3)
    """
    x = as_array("transpose", x)
    check_implementation("transpose", implementation, x)
    order = as_axes("transpose", range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"transpose: axes must permute all {x.ndim} axes of x, got {axes}")
    return permute(x, order, conjugate, implementation)


def matrix_transpose(
    x: ArrayLike, *, conjugate: bool = False, implementation: Implementation = None
) -> jax.Array:
    """Swaps the last two axes of an array.

    Args:
        x: matrices, of shape ``[..., M, N]``.
        conjugate: whether to conjugate complex input in the same pass.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.matrix_transpose(jnp.array([[1 + 2j, 3 - 4j]]), conjugate=True).tolist()
        [[(1-2j)], [(3+4j)]]
    """
    x = as_array("matrix_transpose", x, min_rank=2)
    check_implementation("matrix_transpose", implementation, x)
    return permute(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2), conjugate, implementation)


def permute(
    x: jax.Array, axes: tuple[int, ...], conjugate: bool, implementation: str | None
) -> jax.Array:
    """Transposes `x` as `transpose` does, for arguments that are already checked."""
    conjugate = bool(conjugate) and x.dtype.kind == "c"
    return _transpose(x, axes=axes, conjugate=conjugate, implementation=implementation)


def _shape(x: Any, *, axes: tuple[int, ...], conjugate: bool) -> Result:
    return Result(tuple(x.shape[axis] for axis in axes), axes)


@on_bits
def _xla(x: jax.Array, *, axes: tuple[int, ...], conjugate: bool) -> jax.Array:
    return lax.transpose(jnp.conj(x) if conjugate else x, axes)


def _batch(
    operands: Sequence[jax.Array], mapped: Sequence[int], *, axes: tuple[int, ...], **params: Any
) -> tuple[jax.Array, int]:
    # vmap usually wants the mapped axis in front, and here moving it there is free.
    shifted = (axis + (axis >= mapped[0]) for axis in axes)
    return _transpose(*operands, axes=(mapped[0], *shifted), **params), 0


def _transpose_rule(
    cotangent: jax.Array, x: Any, *, axes: tuple[int, ...], **params: Any
) -> jax.Array:
    return _transpose(cotangent, axes=tuple(map(axes.index, range(len(axes)))), **params)


def _partition(ctx: Any, x: Any, attributes: dict[str, Any], **params: Any) -> Any:
    """Lowers a transpose for XLA's partitioner, which cannot permute the axes of a custom call.

    XLA's own transpose permutes the axes, but the custom call asks for that array in the memory
    order of `x`, so no data moves. The call then changes the layout between two arrays of one
    shape. The CPU backend still makes a copy for this, so explicit shardings, which are known
    already, go through shard_map instead.
    """
    source, target = ctx.avals_in[0].sharding, ctx.avals_out[0].sharding
    if source.mesh.are_all_axes_explicit:
        local = functools.partial(_transpose, **params)
        mapped = jax.shard_map(local, mesh=source.mesh, in_specs=source.spec, out_specs=target.spec)
        return lower_as(lambda x: [mapped(x)], ctx, x)
    axes = params["axes"]
    order = [*axes, len(axes)]
    permuted = stablehlo.transpose(with_unit_axis(x), mlir.dense_int_array(order))
    minor_to_major = [order.index(axis) for axis in reversed(range(len(order)))]
    ctx = ctx.replace(avals_in=ctx.avals_out)
    return batched_call(ctx, "jaxops_relayout", [permuted], attributes, axes, [minor_to_major])


_transpose = Operation(
    "transpose",
    shape=_shape,
    xla=_xla,
    attributes=lambda axes, conjugate: {"axes": np.array(axes, np.int64), "conjugate": conjugate},
    batch=_batch,
    partition=_partition,
)
_transpose.define_linear(_transpose_rule)
