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


def require_unsharded(name: str, operands: Iterable[Any], acted_on: Sequence[int]) -> None:
    for x in operands:
        for axis, mesh_axes in enumerate(x.sharding.spec):
            if mesh_axes is not None and axis in acted_on:
                advice = ", or for an FFT use jaxops.distributed" if name == "fft" else ""
                raise ValueError(
                    f"{name}: axis {axis} is one that the operation acts on, so it must not be "
                    f"sharded, got {x.sharding.spec}; replicate it with jax.sharding.reshard"
                    + advice
                )


def result_sharding(name: str, operands: Sequence[Any], result: Result) -> Any:
    """Passes the operands' explicit shardings on, and refuses those of an axis that is acted on."""
    passed_on = (*result.sources, *result.summed)
    rank = max(x.ndim for x in operands)
    require_unsharded(name, operands, [axis for axis in range(rank) if axis not in passed_on])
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
    function: Callable[..., jax.Array], result: Any
) -> Callable[..., jax.Array]:
    """Spares `function` from stating the sharding of each step on an explicit mesh."""
    axes = result.sharding.mesh.explicit_axes
    if not axes or jax.sharding.get_abstract_mesh().empty:
        return function
    return jax.sharding.auto_axes(function, axes=axes, out_sharding=result.sharding.spec)


def sharded_as(cotangent: jax.Array, aval: Any) -> jax.Array:
    """A cotangent must have its operand's sharding, even if another operand's was finer."""
    same = jax.typeof(cotangent).sharding.spec == aval.sharding.spec
    return cotangent if same else jax.sharding.reshard(cotangent, aval.sharding)
