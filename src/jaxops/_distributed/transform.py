"""Checks the arguments of a distributed transform, and runs its plan inside shard_map."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from jaxops._core.arguments import Implementation, as_array, check_implementation
from jaxops._distributed.planner import plan
from jaxops._distributed.problem import Layout, Problem, State
from jaxops._distributed.running import order_of, run_plan
from jaxops._fourier.fft import Transform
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
) -> tuple[Problem, tuple[State, ...]]:
    """Checks a distributed transform, and returns its problem and the states of its plan.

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
    sizes = tuple(mesh.shape.items())
    problem = Problem(sizes, x.shape, out_shape, transform.axes, *order_of(transform), first, last)
    states = plan(problem)
    if states is None:
        raise ValueError(
            f"{name}: to transform a sharded axis, its shards must be able to move to another "
            f"axis and end up splitting evenly, got shape {x.shape} with {start[1]} on "
            f"mesh {dict(mesh.shape)}"
        )
    return problem, states


@functools.lru_cache(maxsize=256)
def _program(
    transform: Transform,
    problem: Problem,
    states: tuple[State, ...],
    mesh: Any,
    specs: tuple[PartitionSpec, PartitionSpec],
    implementation: Implementation,
) -> Callable[[jax.Array], jax.Array]:
    def on_shard(x: jax.Array) -> jax.Array:
        return run_plan(x, problem, states, problem.in_shape, transform, implementation)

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
    problem, states = plan_transform(name, transform, x, mesh, start, goal)
    return _program(transform, problem, states, mesh, (start[1], goal[1]), implementation)(x)
