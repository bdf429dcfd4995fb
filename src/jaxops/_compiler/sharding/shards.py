"""What a device does to its shards where an equation cannot run on them as it was written."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._compiler.sharding.distributing import planned
from jaxops._compiler.sharding.labels import Labels
from jaxops._compiler.sharding.meshes import Grid, Names, is_coarser
from jaxops._compiler.sharding.steps import Step
from jaxops._distributed.collectives import all_gather_p, all_reduce_p, shard_index_p
from jaxops._distributed.problem import Layout
from jaxops._distributed.running import run_plan
from jaxops._fourier.along_axes import resize


def start_of(names: Names, size: int) -> jax.Array:
    """Returns where this device's shard starts, along an axis of which each has `size` elements."""
    return shard_index_p.bind(names=names) * np.int32(size) if names else jnp.zeros((), np.int32)


def indices(shape: Sequence[int], axis: int, names: Names) -> jax.Array:
    """Returns each element's index along that axis of the whole array."""
    return lax.broadcasted_iota(np.int32, shape, axis) + start_of(names, shape[axis])


def can_slice(grid: Grid, shape: Sequence[int], old: Layout, new: Layout) -> bool:
    """Whether a device can slice its new shard from its old one, with the padding in its place."""
    sizes = zip(grid.padded_shape(shape, old), grid.padded_shape(shape, new), old, strict=True)
    return is_coarser(old, new) and all(a == b or not names for a, b, names in sizes)


def converted(
    grid: Grid, shape: Sequence[int], old: Layout, new: Layout, x: jax.Array
) -> jax.Array:
    """Changes a shard's layout: by slicing if it can, else by exchanges, else by gathering."""
    if not can_slice(grid, shape, old, new) and (plan := planned(grid, (shape, shape), old, new)):
        return run_plan(x, *plan, shape)
    for axis, (size, before, after) in enumerate(zip(shape, old, new, strict=True)):
        if not can_slice(grid, [size], (before,), (after,)):
            whole = x.shape[axis] * grid.shards(before)
            x = all_gather_p.bind(x, names=before, axis=axis, size=whole)
            x, old = lax.slice_in_dim(x, 0, size, axis=axis), (*old[:axis], (), *old[axis + 1 :])
    local = grid.local_shape(shape, new)
    added = [after[len(before) :] for before, after in zip(old, new, strict=True)]
    x = resize(x, [n * grid.shards(names) for n, names in zip(local, added, strict=True)])
    starts = list(map(start_of, added, local))
    return lax.dynamic_slice(x, starts, local, allow_negative_indices=False) if any(added) else x


def without_padding(eqn: Any, labels: Labels, step: Step, position: int, x: jax.Array) -> jax.Array:
    """Fills an operand's padding, along the axes that are reduced, with the neutral element."""
    for axis, names in enumerate(step.operands[position]):
        if set(names) & set(step.reduced):
            is_inside = indices(x.shape, axis, names) < eqn.invars[position].aval.shape[axis]
            x = lax.select(is_inside, x, lax.full_like(x, _identity(labels.combiner, x.dtype)))
    return x


def _identity(combiner: str, dtype: np.dtype) -> Any:
    if combiner == "add" or dtype.kind == "b":
        return combiner == "min"
    if jnp.issubdtype(dtype, np.integer):
        return jnp.iinfo(dtype).max if combiner == "min" else jnp.iinfo(dtype).min
    return np.inf if combiner == "min" else -np.inf


def scattered(
    eqn: Any, step: Step, x: jax.Array, places: jax.Array, updates: jax.Array
) -> jax.Array:
    """Runs a scatter whose array is sharded where it is indexed, or whose updates are sharded."""
    params = eqn.params
    named = params["dimension_numbers"].scatter_dims_to_operand_dims
    is_point = eqn.primitive is lax.scatter_p and places.ndim == 1 and not updates.ndim
    if is_point and len(named) == x.ndim:
        # A selection fuses with its neighbours, as where a solver sets the mode of wavenumber 0.
        flags = (
            indices(x.shape, axis, step.results[0][axis]) == places[i]
            for i, axis in enumerate(named)
        )
        return jnp.where(functools.reduce(jnp.logical_and, flags), updates, x)
    if any(step.results[0][axis] for axis in named):
        starts = jnp.stack([start_of(step.results[0][axis], x.shape[axis]) for axis in named])
        places = places.astype(np.int64 if places.dtype.itemsize > 4 else np.int32)
        places = places - starts.astype(places.dtype)
        params = params | {"mode": lax.GatherScatterMode.FILL_OR_DROP}
    if not step.reduced:
        return eqn.primitive.bind(x, places, updates, **params)
    # The padding of sharded indices repeats some of them.
    params = params | {"unique_indices": False, "indices_are_sorted": False}
    own = eqn.primitive.bind(jnp.zeros_like(x), places, updates, **params)
    return x + all_reduce_p.bind(own, names=step.reduced, combiner="add")
