"""Runs a plan on tracers: each kernel as its custom call, and other nodes as JAX's operations."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import source_info_util
from jax.extend.core import JaxprEqn
from jax.extend.core.primitives import copy_p

from jaxops._compiler.codegen.calls import Call, primitive_named
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.ir import nodes, runs
from jaxops._compiler.ir.index_map import (
    IndexMap,
    Movement,
    Shape,
    changed_at,
    long_axes,
    without_ones,
)
from jaxops._compiler.ir.nodes import Node
from jaxops._compiler.schedule.buffers import with_unit_axes
from jaxops._compiler.schedule.plan import Plan
from jaxops._core.marks import OF_THE_COMPILER
from jaxops._fourier.dct import Dct, trigonometric
from jaxops._fourier.fft import fourier
from jaxops._signal import frames

_REDUCTIONS = {lax.add_p: lax.reduce_sum, lax.max_p: lax.reduce_max, lax.min_p: lax.reduce_min}


def emit(
    plan: Plan, calls: Mapping[Kernel, Call], origin: JaxprEqn, *inputs: jax.Array
) -> list[jax.Array]:
    """Each operation gets the source line of its node, or else the line of the one before it."""
    values: dict[Node, Any] = dict(zip(plan.graph.inputs, inputs, strict=True))
    for task in plan.tasks:
        call = calls.get(task) if isinstance(task, Kernel) else None
        if not call and (isinstance(task, Kernel) or task in values):
            continue
        operands = [values[x] for x in (call.inputs if call else task.operands)]
        own = (task if isinstance(task, Node) else calls[task].chain.origin).eqn
        source = (own or origin).source_info
        origin = own or origin
        with source_info_util.user_context(source.traceback, name_stack=source.name_stack):
            if call:
                _run_call(call, operands, values)
            elif isinstance(task, nodes.NativeCall):
                x = _in_own_shape(operands[0], task.operands[0])
                values[task] = _transform(task, x, with_unit_axes(task, plan))
            elif isinstance(task, nodes.Stored):
                # If no kernel reads the value, XLA may treat it as in the original program.
                is_shared = any(isinstance(x, Kernel) for x in plan.readers[task])
                values[task] = lax.optimization_barrier(*operands) if is_shared else operands[0]
            elif isinstance(task, Node):
                values[task] = _in_xla(task, list(map(_in_own_shape, operands, task.operands)))
    return [_in_own_shape(values[x], x) for x in plan.graph.results]


def _in_own_shape(value: Any, node: Node) -> Any:
    """Removes the axes of size 1 with which a call has given its result."""
    is_wider = isinstance(value, jax.Array) and value.ndim > node.ndim
    return lax.reshape(value, node.shape) if is_wider else value


def _transform(node: nodes.NativeCall, x: jax.Array, shape: Shape) -> jax.Array:
    """Runs a plain call, whose result has that shape if none of its own axes has size 1."""
    transform = node.transform
    if shape != node.shape and 1 not in node.shape:
        axes = long_axes(shape)
        sizes = dict(zip(axes, x.shape, strict=True))
        x = lax.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))])
        transform = dataclasses.replace(transform, axes=tuple(axes[i] for i in transform.axes))
    operation = trigonometric if isinstance(transform, Dct) else fourier
    return operation.primitive.bind(x, transform=transform, implementation=OF_THE_COMPILER)


def _keeping_unit_axes(call: Call, arrays: Sequence[jax.Array]) -> Call:
    """Lets each result keep the axes of size 1 of the array that it overwrites.

    XLA would copy a loop's carry in order to reshape it, and again to reshape it back.
    """
    operands, results = list(call.operands), list(call.results)
    for i, j in call.aliases.items():
        shape = np.shape(arrays[i])
        if len(shape) > results[j].ndim and without_ones(shape) == without_ones(results[j].shape):
            operands[i] = results[j] = jax.ShapeDtypeStruct(shape, results[j].dtype)
    return dataclasses.replace(call, operands=operands, results=results)


def _run_call(call: Call, operands: Sequence[jax.Array], values: dict[Node, Any]) -> None:
    call = _keeping_unit_axes(call, operands)
    arrays = (lax.reshape(x, y.shape) for x, y in zip(operands, call.operands, strict=True))
    results = primitive_named(call.name).bind(*arrays, call=call)
    for y, result in zip(call.chain.results, results, strict=False):
        if (part := call.slices.get(y)) and part.update:
            values[part.update] = result
            # XLA drops this slice, unless one of its own operations reads it.
            index = values[part.index]
            result = lax.dynamic_index_in_dim(result, index, allow_negative_indices=False)
            result = lax.reshape(result, y.shape)
        values[y] = result


def _in_xla(node: Node, operands: Sequence[Any]) -> Any:
    match node:
        case nodes.Constant():
            value = node.value.reshape(()) if node.value.size == 1 else node.value
            # JAX would cast a literal by NumPy's rules, which wrap around where XLA's saturate.
            return copy_p.bind(lax.broadcast_in_dim(value, node.shape, range(value.ndim)))
        case nodes.Iota():
            return lax.broadcasted_iota(node.dtype, node.shape, node.axis)
        case nodes.Reindex() | nodes.Pack():
            return reindex(operands[0], node.index)
        case nodes.Reshape():
            return lax.reshape(operands[0], node.shape)
        case nodes.Concatenate():
            return lax.concatenate(operands, node.axis)
        case nodes.Reduce():
            return lax.reshape(_REDUCTIONS[node.combiner](operands[0], node.axes), node.shape)
        case nodes.Stack():
            return jnp.stack(operands, node.axis)
        case nodes.Elementwise():
            return node.primitive.bind(*operands, **node.params)
        case nodes.Scale():
            factors = node.factors.astype(jnp.finfo(node.dtype).dtype)
            (x,), is_real = operands, node.dtype.kind != "c"
            return x * factors if is_real else lax.complex(x.real * factors, x.imag * factors)
        case nodes.Opaque():
            with node.eqn.ctx.manager:
                results = jax.tree.leaves(node.eqn.primitive.bind(*operands, **node.eqn.params))
            return results[0] if len(results) == 1 else results
        case nodes.Result():
            return operands[0][node.position]
    assert isinstance(node, nodes.OverlapAdd)
    x = jnp.moveaxis(operands[0], (node.frame_axis, node.point_axis), (-2, -1))
    return frames.overlap_add(x, node.shape[-1], node.hop, node.lead)


def reindex(x: jax.Array, index: IndexMap) -> jax.Array:
    """Applies an index map with JAX's own operations."""
    shape, lines = index.shape, index.lines
    if index.movement == Movement.SELECT:
        changed = [axis for axis in range(x.ndim) if lines[axis] != runs.whole(x.shape[axis])]
        for axis in sorted(changed, key=lambda axis: shape[axis] / index.source_shape[axis]):
            x = _selected(x, axis, lines[axis])
        return x
    if index.movement == Movement.TRANSPOSE:
        return lax.transpose(x, index.sources)
    if index.movement == Movement.RESHAPE:
        return lax.reshape(x, shape)
    # Each axis of the source becomes the axes that walk along it, which are then put in order.
    for axis in reversed(range(x.ndim)):
        walks = [lines[j][0] for j in index.walkers(axis)]
        x = _split(x, axis, walks, index.offsets[axis])
    places = [j for axis in range(len(index.offsets)) for j in index.walkers(axis)]
    return lax.broadcast_in_dim(
        lax.transpose(x, np.argsort(places).tolist()), shape, sorted(places)
    )


def _split(x: jax.Array, axis: int, walks: Sequence[runs.Run], offset: int) -> jax.Array:
    """Replaces an axis by one for each run. The index is the offset plus one index from each."""
    sizes = tuple(run.size for run in walks)
    first = offset + sum(run.start or 0 for run in walks)
    steps = [int(np.prod(sizes[i + 1 :])) for i in range(len(sizes))]
    if all(run.step == step or run.size == 1 for run, step in zip(walks, steps, strict=True)):
        x = _selected(x, axis, (runs.Run(int(np.prod(sizes)), first),))
        return lax.reshape(x, changed_at(x.shape, axis, *sizes))
    dtype = np.int32 if x.shape[axis] < 2**31 else np.int64
    terms = (lax.broadcasted_iota(dtype, sizes, i) * run.step for i, run in enumerate(walks))
    return jnp.take(x, functools.reduce(lax.add, terms) + first, axis, mode="clip")


def _selected(x: jax.Array, axis: int, line: runs.Runs) -> jax.Array:
    def part(size: int, start: int | None, step: int) -> jax.Array:
        if start is None:
            return lax.full(changed_at(x.shape, axis, size), 0, x.dtype)
        if step == 0:
            point = lax.slice_in_dim(x, start, start + 1, 1, axis)
            return lax.broadcast_in_dim(point, changed_at(x.shape, axis, size), range(x.ndim))
        low, high = sorted((start, start + (size - 1) * step))
        points = x if size == x.shape[axis] else lax.slice_in_dim(x, low, high + 1, abs(step), axis)
        return points if step > 0 else lax.rev(points, [axis])

    if line == runs.whole(x.shape[axis]):
        return x
    low, high = (run.size * (run.start is None) for run in (line[0], line[-1]))
    if not (inside := line[bool(low) : len(line) - bool(high)]):
        return part(*line[0])
    points = lax.concatenate([part(*run) for run in inside], axis)
    widths = changed_at(((0, 0, 0),) * x.ndim, axis, (low, high, 0))
    return lax.pad(points, np.zeros((), x.dtype), widths) if low or high else points
