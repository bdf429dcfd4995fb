"""Runs a plan on tracers: each kernel as a custom call, and other nodes as JAX's operations."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core.primitives import copy_p

from jaxops._core import native
from jaxops._fourier.fft import fourier
from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.calls import Call
from jaxops._rewrite.fusion.kernel import Kernel
from jaxops._rewrite.fusion.nodes import (
    Broadcast,
    Constant,
    Elementwise,
    Fourier,
    Node,
    Opaque,
    OverlapAdded,
    Part,
    Reshaped,
    Selected,
    Stacked,
    changed_at,
)
from jaxops._rewrite.fusion.plan import Plan
from jaxops._signal import frames


def run(plan: Plan, calls: Mapping[Kernel, Call], *operands: jax.Array) -> list[jax.Array]:
    values: dict[Node, Any] = dict(zip(plan.operands, operands, strict=True))
    for task in plan.tasks:
        arrays = [values[x] for x in task.operands]
        if isinstance(task, Kernel):
            values.update(zip(task.results, _call(calls[task], arrays), strict=False))
        elif task not in values:
            values[task] = _in_xla(task, arrays)
    return [values[x] for x in plan.results]


def _call(call: Call, arrays: Sequence[jax.Array]) -> Sequence[jax.Array]:
    arrays = [lax.reshape(x, wanted.shape) for x, wanted in zip(arrays, call.operands, strict=True)]
    target = native.FUSED + (native.CAPTURABLE if call.gpu_source else "")
    kernel = jax.ffi.ffi_call(target, call.results, input_output_aliases=call.aliases)
    if not call.gpu_source:
        return kernel(*arrays, **call.attributes)
    # Barriers keep XLA from handing it slices, as for any capturable call in _core/custom_call.py.
    results = kernel(*map(lax.optimization_barrier, arrays), **call.attributes)
    return list(map(lax.optimization_barrier, results))


def _in_xla(node: Node, operands: Sequence[Any]) -> Any:
    match node:
        case Constant():
            # JAX would cast a literal by NumPy's rules, which wrap around where XLA's saturate.
            return copy_p.bind(lax.broadcast_in_dim(node.value, node.shape, range(node.ndim)))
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
                results = jax.tree.leaves(node.eqn.primitive.bind(*operands, **node.eqn.params))
            return results[0] if len(results) == 1 else results
        case OverlapAdded(framing=framing):
            return frames.overlap_add(operands[0].mT, framing.samples, framing.hop, framing.lead)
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
