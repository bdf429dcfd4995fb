"""Emits custom calls that XLA's partitioner runs shard by shard, without gathering the operands.

The partitioner can only split calls whose leading axes are batch axes. So every axis up to the last
true batch axis is declared a batch axis, and those among them that the operation acts on are
constrained to be unsharded. Without the constraints, each device would transform its own piece of a
line.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from jaxops._core import versions
from jaxops._core.sharding import Result


def is_split_over_devices(ctx: mlir.LoweringRuleContext) -> bool:
    """Returns whether XLA will partition the program that is being lowered.

    The answer does not take into account a `shard_map` around the current operation.
    """
    context: Any = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        return context.mesh.size > 1 and set(context.manual_axes) != set(context.mesh.axis_names)
    return getattr(context, "num_devices", 1) > 1


def with_local_devices(ctx: mlir.LoweringRuleContext, attributes: dict[str, Any]) -> dict[str, Any]:
    """Adds to a call's attributes how many CPU devices will run it at once, if several will.

    Those devices share one thread pool, so each call takes only its share of the threads. An
    exported function may be spread over any number of processes, and is left as it is.
    """
    module: Any = ctx.module_context
    if tuple(module.platforms) != ("cpu",) or module.lowering_parameters.for_export:
        return attributes
    context = module.axis_context
    is_manual = isinstance(context, mlir.SPMDAxisContext)
    devices = context.mesh.size if is_manual else getattr(context, "num_devices", 1)
    if devices == 1:
        return attributes
    return attributes | {"local_devices": np.int64(min(devices, jax.local_device_count("cpu")))}


def is_partitioned(ctx: mlir.LoweringRuleContext, result: Result) -> bool:
    """Returns whether XLA's partitioner will see this call, and has a batch axis to split."""
    avals: list[Any] = [*ctx.avals_in, *ctx.avals_out]
    return (
        is_split_over_devices(ctx)
        and not avals[-1].sharding.mesh.are_all_axes_manual
        and versions.uses_shardy()
        and all(isinstance(size, int) and size > 0 for aval in avals for size in aval.shape)
        and any(axis is not None for axis in (*result.sources, *result.summed))
    )


def batched_call(
    ctx: mlir.LoweringRuleContext,
    target: str,
    operands: Sequence[Any],
    attributes: dict[str, Any],
    kept: Sequence[int],
    operand_layouts: Sequence[Sequence[int]] | None = None,
    aliases: Mapping[int, int] | None = None,
) -> list[Any]:
    """Emits a custom call that the partitioner can split along the axes `kept`.

    The operation must leave those axes as they are, in all operands and results.
    """
    batch_rank = max(kept) + 1
    inputs: Sequence[Any] = ctx.avals_in
    outputs: Sequence[Any] = ctx.avals_out
    shapes = [aval.shape for aval in outputs]
    operands = [_pin(x, kept) for x in operands]
    # The partitioner needs at least one axis after the batch axes.
    operands = [with_unit_axis(x) if x.type.rank == batch_rank else x for x in operands]
    inputs, outputs = (
        [jax.core.ShapedArray((*x.shape, 1), x.dtype) if x.ndim == batch_rank else x for x in avals]
        for avals in (inputs, outputs)
    )
    extra = {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(batch_rank)}),
        "sdy.sharding_rule": _sharding_rule(inputs, outputs, kept),
    }
    call = jax.ffi.ffi_lowering(
        target,
        operand_layouts=operand_layouts,
        operand_output_aliases=aliases,
        extra_attributes=extra,
    )
    attributes = with_local_devices(ctx, attributes)
    results = call(ctx.replace(avals_in=inputs, avals_out=outputs), *operands, **attributes)
    return [_pin(_reshape(y, shape), kept) for y, shape in zip(results, shapes, strict=True)]


def with_unit_axis(x: Any) -> Any:
    return _reshape(x, [*x.type.shape, 1])


def _reshape(x: Any, shape: Sequence[int]) -> Any:
    if list(x.type.shape) == list(shape):
        return x
    return stablehlo.reshape(ir.RankedTensorType.get(shape, x.type.element_type), x)


def _pin(x: Any, kept: Sequence[int]) -> Any:
    """Constrains every axis of `x` that is not in `kept` to be unsharded."""
    if all(axis in kept or size == 1 for axis, size in enumerate(x.type.shape)):
        return x
    axes = ", ".join("{?}" if axis in kept else "{}" for axis in range(x.type.rank))
    sharding = ir.Attribute.parse(f"#sdy.sharding<mesh<[]>, [{axes}]>")
    return ir.Operation.create(
        "sdy.sharding_constraint", [x.type], [x], {"sharding": sharding}
    ).result


def _sharding_rule(inputs: Sequence[Any], outputs: Sequence[Any], kept: Sequence[int]) -> Any:
    """Returns Shardy's einsum-like rule, in which only the kept axes share their factors."""
    factors: dict[Any, tuple[str, int]] = {}

    def factor(key: Any, size: int) -> str:
        # Shardy names its factors i to z, and then z_1, z_2 and so on.
        number = len(factors)
        name = chr(ord("i") + number) if number < 18 else f"z_{number - 17}"
        return factors.setdefault(key, (name, size))[0]

    def mapping(value: int, shape: Sequence[int]) -> str:
        names = (factor(axis if axis in kept else (value, axis), n) for axis, n in enumerate(shape))
        return f"[{', '.join(names)}]"

    mappings = [mapping(value, aval.shape) for value, aval in enumerate((*inputs, *outputs))]
    operands, results = ", ".join(mappings[: len(inputs)]), ", ".join(mappings[len(inputs) :])
    sizes = ", ".join(f"{name}={size}" for name, size in factors.values())
    return ir.Attribute.parse(
        f"#sdy.op_sharding_rule<({operands})->({results}) {{{sizes}}}, custom>"
    )
