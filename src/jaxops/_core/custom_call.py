"""Emits a custom call whose shapes are final, and on a GPU gives it its workspace.

Left to itself, a call asks XLA's allocator for workspace each time it runs, which a CUDA graph
cannot replay. So the call is planned during lowering, and gets its workspace as an extra result,
the spare result, which XLA places among its temporaries. ffi/handler.h describes the C++ side.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from jaxops._core import native
from jaxops._core.partitioning import with_local_devices

# A call may go into a CUDA graph if its operands and results together are at most this large.
# Larger calls run for long enough to hide their launches, so they gain more from working on slices
# in place than from being in a graph.
_MAX_CAPTURED_BYTES = 16 << 20


def emit(
    ctx: mlir.LoweringRuleContext,
    platform: str | None,
    target: str,
    operands: Sequence[Any],
    attributes: dict[str, Any],
    aliases: Mapping[int, int],
) -> Sequence[Any]:
    """Emits a call of `target`, and returns its results without the spare one.

    `aliases` maps the index of an operand to that of the result which may reuse its memory.
    """
    spare_bytes, count = 0, len(ctx.avals_out)
    # An exported function must run with any GPU and cuFFT, so it sizes its workspace at run time.
    if platform == "cuda" and not ctx.module_context.lowering_parameters.for_export:
        target, spare_bytes = _planned(ctx, target, attributes)
    if spare_bytes:
        spare = jax.core.ShapedArray((spare_bytes,), np.uint8)
        ctx = ctx.replace(avals_out=[*ctx.avals_out, spare])
    return emit_target(ctx, target, operands, attributes, aliases, count)


def emit_target(
    ctx: mlir.LoweringRuleContext,
    target: str,
    operands: Sequence[Any],
    attributes: dict[str, Any],
    aliases: Mapping[int, int],
    count: int | None = None,
) -> Sequence[Any]:
    """Emits a call of exactly that target, and returns its first `count` results, or all."""
    call = jax.ffi.ffi_lowering(target, operand_output_aliases=dict(aliases) or None)
    if not target.endswith(native.CAPTURABLE):
        return call(ctx, *operands, **with_local_devices(ctx, attributes))[:count]
    return _whole(call(ctx, *_whole(operands), **attributes)[:count])


def _whole(arrays: Sequence[Any]) -> Sequence[Any]:
    """Stops XLA from fusing a slice or an update of these arrays into the call.

    A slice may need staging in one iteration of a loop and not in the next (see ffi/staging.h),
    and XLA cannot update a graph whose launches have changed in number.
    """
    return [stablehlo.OptimizationBarrierOp([x]).result[0] for x in arrays]


def _planned(ctx: Any, target: str, attributes: dict[str, Any]) -> tuple[str, int]:
    """Plans the call for the local GPU. Returns the target's name and the spare result's size."""
    if (gpu := native.local_gpu()) is None:
        return target, 0
    module, ordinal = gpu
    arrays = ([(0, x.shape, x.dtype) for x in avals] for avals in (ctx.avals_in, ctx.avals_out))
    try:
        spare_bytes, is_capturable = module.workspace(ordinal, target, *arrays, attributes)
    except RuntimeError:
        # Planning can fail, for example at a size that cuFFT refuses. The call itself reports the
        # error if it ever runs.
        return target, 0
    size = sum(x.size * x.dtype.itemsize for x in (*ctx.avals_in, *ctx.avals_out))
    is_captured = is_capturable and size <= _MAX_CAPTURED_BYTES
    return target + native.CAPTURABLE * is_captured, spare_bytes
