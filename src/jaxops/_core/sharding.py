"""The shardings in the types of operands and results: explicit meshes, and shard_map's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np


class Result(NamedTuple):
    """What a shape rule returns. Further operands share the first one's batch axes by position."""

    shape: tuple[int, ...]
    # For each axis, the axis of the operands that passes through to it untouched, if any.
    sources: tuple[int | None, ...]
    dtype: np.dtype | None = None  # The first operand's unless given.
    summed: tuple[int, ...] = ()


def vary_alike(operands: Sequence[jax.Array]) -> list[jax.Array]:
    """Inside shard_map, marks every operand as varying over the mesh axes that any does."""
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
    """Passes the operands' explicit shardings on, and refuses those of an axis that is acted on."""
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
    """Spares `function` from stating the sharding of each step on an explicit mesh."""
    mesh = results[0].sharding.mesh
    if not mesh.explicit_axes:
        return function
    specs = [result.sharding.spec for result in results]

    def automatic(*operands: jax.Array) -> Sequence[jax.Array]:
        # The caller need not have set a mesh: the operands' types bring their own.
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(
                lambda *xs: list(function(*xs)), axes=mesh.explicit_axes, out_sharding=specs
            )(*operands)

    return automatic


def sharded_as(derivative: jax.Array, aval: Any) -> jax.Array:
    """Gives a tangent or cotangent the sharding of the value that it belongs to."""
    actual, wanted = jax.typeof(derivative).sharding, aval.sharding
    # A NumPy array has no mesh. As in a product of arrays, its cotangent is left as it is.
    if not wanted.mesh.explicit_axes or actual == wanted:
        return derivative
    return jax.sharding.reshard(derivative, wanted)
