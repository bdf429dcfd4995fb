"""Runs a plan on tracers: each kernel as a custom call, and other nodes as JAX's operations."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core import native
from jaxops._fourier.fft import fourier
from jaxops._rewrite.fusion import memory, runs
from jaxops._rewrite.fusion.encoding import program_of
from jaxops._rewrite.fusion.kernel import Kernel
from jaxops._rewrite.fusion.nodes import (
    Broadcast,
    Constant,
    Elementwise,
    Fourier,
    Node,
    Opaque,
    Part,
    Reshaped,
    Selected,
    Stacked,
    changed_at,
)
from jaxops._rewrite.fusion.plan import Plan


def run(plan: Plan, carries: Sequence[bool], *operands: jax.Array) -> list[jax.Array]:
    """`carries` says which operands are a loop's, and have no user after the cluster."""
    layouts = memory.layouts_of(plan)
    aliases = memory.aliases_of(plan, layouts, set(itertools.compress(plan.operands, carries)))
    values: dict[Node, Any] = dict(zip(plan.operands, operands, strict=True))
    for task in plan.tasks:
        arrays = [values[x] for x in task.operands]
        if isinstance(task, Kernel):
            types = [jax.ShapeDtypeStruct(layouts[x].shape, x.dtype) for x in task.results]
            for operand, result in aliases[task].items():
                arrays[operand] = lax.reshape(arrays[operand], types[result].shape)
            call = jax.ffi.ffi_call(native.FUSED, types, input_output_aliases=aliases[task])
            results = call(*arrays, program=program_of(task, layouts))
            values.update(zip(task.results, results, strict=True))
        elif task not in values:
            values[task] = _in_xla(task, arrays)
    return [values[x] for x in plan.results]


def _in_xla(node: Node, operands: Sequence[Any]) -> Any:
    match node:
        case Constant():
            return lax.broadcast_in_dim(node.value, node.shape, range(node.ndim))
        case Broadcast():
            return lax.broadcast_in_dim(operands[0], node.shape, node.axes)
        case Reshaped():
            return lax.reshape(operands[0], node.shape)
        case Stacked():
            return jnp.stack(operands, node.axis)
        case Elementwise():
            return node.primitive.bind(*operands, **node.params)
        case Opaque():
            with node.eqn.ctx.manager:
                return node.eqn.primitive.bind(*operands, **node.eqn.params)
        case Part():
            return operands[0][node.index]
        case Selected():
            x, lines = operands[0], node.selections
            for axis in sorted(range(x.ndim), key=lambda i: node.shape[i] / x.shape[i]):
                x = _select(x, axis, lines[axis])
            return x
    assert isinstance(node, Fourier)
    return fourier(operands[0], transform=node.transform, implementation=None)


def _select(x: jax.Array, axis: int, line: runs.Selection) -> jax.Array:
    def part(size: int, start: int | None, step: int) -> jax.Array:
        if start is None:
            return lax.full(changed_at(x.shape, axis, size), 0, x.dtype)
        low, high = sorted((start, start + (size - 1) * step))
        points = lax.slice_in_dim(x, low, high + 1, abs(step), axis)
        return points if step > 0 else lax.rev(points, [axis])

    if line == runs.whole(x.shape[axis]):
        return x
    low, high = (run.size * (run.start is None) for run in (line[0], line[-1]))
    if not (inside := line[bool(low) : len(line) - bool(high)]):
        return part(*line[0])
    points = lax.concatenate([part(*run) for run in inside], axis)
    widths = changed_at(((0, 0, 0),) * x.ndim, axis, (low, high, 0))
    return lax.pad(points, np.zeros((), x.dtype), widths) if low or high else points
