"""Handles the shardings that JAX keeps in types, on explicit meshes and inside shard_map."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np


class Result(NamedTuple):
    """The description of a result that a shape rule returns.

    Axis numbers refer to the first operand. Any other operand has its batch axes at the same
    positions.
    """

    shape: tuple[int, ...]
    # Each axis of the result has the operands' axis that passes through to it untouched, or None.
    sources: tuple[int | None, ...]
    dtype: np.dtype | None = None  # None stands for the first operand's dtype.
    summed: tuple[int, ...] = ()


def vary_alike(operands: Sequence[jax.Array]) -> list[jax.Array]:
    """Inside shard_map, marks all operands as varying over each mesh axis that any varies over."""
    varying = [jax.typeof(x).mat.varying for x in operands]
    union = frozenset().union(*varying)
    return [
        x if axes == union else jax.lax.pcast(x, tuple(sorted(union - axes, key=str)), to="varying")
        for x, axes in zip(operands, varying, strict=True)
    ]


def require_unsharded(
    name: str, operands: Iterable[Any], acted_on: Sequence[int], advice: str = ""
) -> None:
    for x in operands:
        for axis, mesh_axes in enumerate(x.sharding.spec):
            if mesh_axes is not None and axis in acted_on:
                raise ValueError(
                    f"{name}: axis {axis} is one that the operation acts on, so it must not be "
                    f"sharded, got {x.sharding.spec}; replicate it with jax.sharding.reshard"
                    + (f", or {advice}" if advice else "")
                )


def result_sharding(name: str, operands: Sequence[Any], result: Result, advice: str) -> Any:
    """Returns the result's explicit sharding, or raises if an axis that is acted on is sharded."""
    passed_on = (*result.sources, *result.summed)
    rank = max(x.ndim for x in operands)
    require_unsharded(
        name, operands, [axis for axis in range(rank) if axis not in passed_on], advice
    )
    partitions: dict[int | None, Any] = {}
    for x in operands:
        for axis, mesh_axes in enumerate(x.sharding.spec):
            if mesh_axes is not None and partitions.setdefault(axis, mesh_axes) != mesh_axes:
                raise ValueError(
                    f"{name}: the operands must shard axis {axis} alike, got {partitions[axis]!r} "
                    f"and {mesh_axes!r}; match them with jax.sharding.reshard"
                )
    sharding = next(
        (x.sharding for x in operands if not x.sharding.mesh.empty), operands[0].sharding
    )
    spec = sharding.spec.update(partitions=[partitions.get(axis) for axis in result.sources])
    return sharding.update(spec=spec)


def with_automatic_sharding(
    function: Callable[..., Sequence[jax.Array]], results: Sequence[Any]
) -> Callable[..., Sequence[jax.Array]]:
    """Wraps `function` so that on an explicit mesh it need not state the sharding of each step."""
    mesh = results[0].sharding.mesh
    if not mesh.explicit_axes:
        return function
    specs = [result.sharding.spec for result in results]

    def automatic(*operands: jax.Array) -> Sequence[jax.Array]:
        # The caller may not have set a mesh, so the one in the arrays' types is used.
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(
                lambda *xs: list(function(*xs)), axes=mesh.explicit_axes, out_sharding=specs
            )(*operands)

    return automatic


def sharded_as(derivative: jax.Array, aval: Any) -> jax.Array:
    """Gives a tangent or cotangent the sharding of the value that it belongs to."""
    actual, wanted = jax.typeof(derivative).sharding, aval.sharding
    # A NumPy operand has no mesh. Its cotangent keeps its sharding, as it does in JAX's own
    # products.
    if not wanted.mesh.explicit_axes or actual == wanted:
        return derivative
    return jax.sharding.reshard(derivative, wanted)
