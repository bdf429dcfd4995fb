"""Checks the arguments of a distributed transform, and runs its plan inside shard_map."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from jaxops._core.arguments import Implementation, as_array, check_implementation
from jaxops._distributed.planner import plan
from jaxops._distributed.problem import Layout, Problem, State
from jaxops._fourier.along_axes import resize
from jaxops._fourier.fft import Kind, Transform, fourier
from jaxops._fourier.fft_arguments import Family


def mesh_axes_of(entry: Any) -> tuple[Any, ...]:
    """Returns the names of the mesh axes in one entry of a PartitionSpec."""
    return () if entry is None else tuple(entry) if isinstance(entry, tuple | list) else (entry,)


def _layout_of(name: str, what: str, spec: Any, mesh: Any, shape: Sequence[int]) -> Layout:
    """Checks a spec and returns its layout, without mesh axes of size 1, which split nothing."""
    if not isinstance(spec, PartitionSpec):
        raise TypeError(f"{name}: {what} must be a PartitionSpec, got {spec!r}")
    if len(spec) > len(shape):
        raise ValueError(f"{name}: {what} must have at most {len(shape)} entries, got {spec}")
    entries = [*spec, *[None] * (len(shape) - len(spec))]
    layout = [mesh_axes_of(entry) for entry in entries]
    names = sum(layout, ())
    if len(set(names)) < len(names) or not set(names) <= set(mesh.shape):
        raise ValueError(
            f"{name}: {what} must name distinct axes of the mesh {tuple(mesh.shape)}, got {spec}"
        )
    for axis, (size, mesh_axes) in enumerate(zip(shape, layout, strict=True)):
        shards = math.prod(mesh.shape[mesh_axis] for mesh_axis in mesh_axes)
        if size % shards:
            advice = "; distributed.best_spectrum_spec finds a spectrum_spec that does" * (
                what != "spec"
            )
            raise ValueError(
                f"{name}: {what} must split each axis evenly, got {spec}, which cuts axis "
                f"{axis} of shape {tuple(shape)} into {shards}{advice}"
            )
    return tuple(tuple(a for a in mesh_axes if mesh.shape[a] > 1) for mesh_axes in layout)


def plan_transform(
    name: str,
    transform: Transform,
    x: Any,
    mesh: Any,
    start: tuple[str, Any],
    goal: tuple[str, Any] | None,
) -> tuple[State, ...]:
    """Checks a distributed transform, and returns the states of its plan.

    `start` and `goal` each hold an argument's name, for error messages, and its PartitionSpec.
    """
    if not isinstance(mesh, Mesh | AbstractMesh):
        raise TypeError(f"{name}: mesh must be a jax.sharding.Mesh, got {mesh!r}")
    out_shape = transform.result(x).shape
    if not transform.axes or not all(isinstance(n, int) and n > 0 for n in (*x.shape, *out_shape)):
        raise ValueError(
            f"{name}: needs an axis to transform and static, positive sizes, got axes "
            f"{transform.axes} and shapes {x.shape} and {out_shape}"
        )
    transform.check_limits(name, x)
    first = _layout_of(name, *start, mesh, x.shape)
    last = goal and _layout_of(name, *goal, mesh, out_shape)
    if goal and last and sorted(sum(first, ())) != sorted(sum(last, ())):
        raise ValueError(
            f"{name}: spec and spectrum_spec must use the same mesh axes, got "
            f"{start[1]} and {goal[1]}"
        )
    half = transform.axes[-1]
    states = plan(
        Problem(
            tuple(mesh.shape.items()),
            x.shape,
            out_shape,
            transform.axes,
            half if transform.kind == Kind.REAL_TO_HALF else None,
            half if transform.kind == Kind.HALF_TO_REAL else None,
            first,
            last,
        )
    )
    if states is None:
        raise ValueError(
            f"{name}: to transform a sharded axis, its shards must be able to move to another "
            f"axis and end up splitting evenly, got shape {x.shape} with {start[1]} on "
            f"mesh {dict(mesh.shape)}"
        )
    return states


def _exchange(x: jax.Array, before: Layout, after: Layout) -> jax.Array:
    """Takes a shard from one layout to the next, by one all-to-all over the mesh axes that move."""
    gained = [new[len(old) :] for old, new in zip(before, after, strict=True)]
    lost = [old[len(new) :] for old, new in zip(before, after, strict=True)]
    group = sum(gained, ())
    sizes = {name: lax.axis_size(name) for name in group}

    def labels(mesh_axes: Sequence[tuple[str, ...]]) -> list[str | int]:
        result: list[str | int] = []
        for axis, names in enumerate(mesh_axes):
            result += [*names, axis]
        return result

    def shards(names: tuple[str, ...]) -> int:
        return math.prod(sizes[name] for name in names)

    pieces = [-(-size // shards(names)) for size, names in zip(x.shape, gained, strict=True)]
    x = resize(x, [piece * shards(names) for piece, names in zip(pieces, gained, strict=True)])
    sent, wire = labels(gained), [*group, *range(x.ndim)]
    x = x.reshape([sizes[label] if isinstance(label, str) else pieces[label] for label in sent])
    x = x.transpose([sent.index(label) for label in wire]).reshape(-1, *pieces)
    x = lax.all_to_all(x, group, 0, 0, tiled=True).reshape(*sizes.values(), *pieces)
    x = x.transpose([wire.index(label) for label in labels(lost)])
    return x.reshape([piece * shards(names) for piece, names in zip(pieces, lost, strict=True)])


def _restricted(transform: Transform, axes: set[int], scale: float) -> Transform:
    chosen = [i for i, axis in enumerate(transform.axes) if axis in axes]
    has_half = transform.axes[-1] in axes
    return dataclasses.replace(
        transform,
        axes=tuple(transform.axes[i] for i in chosen),
        lengths=tuple(transform.lengths[i] for i in chosen),
        out_extents=tuple(transform.out_extents[i] for i in chosen),
        kind=transform.kind if has_half else Kind.COMPLEX,
        real_output=transform.real_output and has_half,
        scale=scale,
    )


@functools.lru_cache(maxsize=256)
def _program(
    transform: Transform,
    shape: tuple[int, ...],
    states: tuple[State, ...],
    mesh: Any,
    specs: tuple[PartitionSpec, PartitionSpec],
    implementation: Implementation,
) -> Callable[[jax.Array], jax.Array]:
    def on_shard(x: jax.Array) -> jax.Array:
        previous, extents = State(states[0].layout, ()), list(shape)
        for state in states:
            if state.layout != previous.layout:
                x = _exchange(x, previous.layout, state.layout)
                # An axis that is no longer split drops the padding that made it divisible.
                x = resize(
                    x,
                    [
                        n if split else whole
                        for n, whole, split in zip(x.shape, extents, state.layout, strict=True)
                    ],
                )
            if axes := set(state.done) - set(previous.done):
                part = _restricted(transform, axes, 1.0 if previous.done else transform.scale)
                x = fourier(x, transform=part, implementation=implementation)
                for axis in axes:
                    extents[axis] = x.shape[axis]
            previous = state
        return x

    def distributed_fft(x: jax.Array) -> jax.Array:
        if mesh.are_all_axes_explicit:
            x = jax.sharding.reshard(x, NamedSharding(mesh, specs[0]))
        return jax.shard_map(on_shard, mesh=mesh, in_specs=specs[0], out_specs=specs[1])(x)

    return jax.jit(distributed_fft)


def run(
    name: str,
    family: Family,
    x: Any,
    s: Any,
    axes: Any,
    norm: str | None,
    mesh: Any,
    spec: Any,
    spectrum_spec: Any,
    implementation: Implementation,
) -> jax.Array:
    x = as_array(name, x)
    x = x.astype(family.operand_dtype(name, x.dtype))
    check_implementation(name, implementation, x)
    transform = family.transform(name, x.shape, s, axes, norm)
    signal = ("spec", spec)
    spectrum = (
        ("the spectrum's spec", spec) if spectrum_spec is None else ("spectrum_spec", spectrum_spec)
    )
    start, goal = (spectrum, signal) if transform.inverse else (signal, spectrum)
    states = plan_transform(name, transform, x, mesh, start, goal)
    return _program(transform, x.shape, states, mesh, (start[1], goal[1]), implementation)(x)
