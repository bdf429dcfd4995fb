"""Plans a cluster until all its kernels fit the device, and describes the custom call of each."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax

from jaxops._core import native
from jaxops._rewrite.fusion import memory
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.encoding import program_of
from jaxops._rewrite.fusion.grouping import Lines
from jaxops._rewrite.fusion.kernel import Kernel
from jaxops._rewrite.fusion.nodes import AxisTransform
from jaxops._rewrite.fusion.plan import Plan


class Call(NamedTuple):
    operands: Sequence[Any]  # Their shapes and dtypes.
    results: Sequence[Any]
    aliases: dict[int, int]  # From operands to the results that overwrite them.
    attributes: dict[str, Any]
    gpu_source: str | None


def fitted(
    make_plan: Callable[[Mapping[Lines, int]], Plan], carries: Sequence[bool]
) -> tuple[Plan, dict[Kernel, Call]] | None:
    """None if even a kernel of one transform does not fit.

    Args:
        make_plan: takes the most transforms that a kernel may have, for some kinds of lines.
        carries: which operands are a loop's, and have no user after the cluster.
    """
    limits: dict[Lines, int] = {}
    while 0 not in limits.values():
        plan = make_plan(limits)
        calls = _calls(plan, carries)
        too_large = [
            k.group for k, call in calls.items() if plan.device.is_gpu and not call.gpu_source
        ]
        if not too_large:
            return plan, calls
        for group in too_large:
            limits[group.lines] = min(
                group.transforms * 2 // 3, limits.get(group.lines, group.transforms)
            )
    return None


def _calls(plan: Plan, carries: Sequence[bool]) -> dict[Kernel, Call]:
    layouts = memory.layouts_of(plan)
    aliases = memory.aliases_of(plan, layouts, set(compress(plan.operands, carries)))
    calls = {}
    for kernel, pairs in aliases.items():
        operands, results = (
            [jax.ShapeDtypeStruct(layouts[x].shape, x.dtype) for x in nodes]
            for nodes in (kernel.operands, kernel.results)
        )
        for operand, result in pairs.items():
            operands[operand] = results[result]
        transforms = (x.transform for x in kernel.group.nodes if isinstance(x, AxisTransform))
        attributes = {
            "program": program_of(
                kernel, layouts, pairs, len(kernel.overlaps) * plan.device.is_gpu
            ),
            "keeps_subnormals": any(transform.keeps_subnormals for transform in transforms),
        }
        call = Call(operands, results, pairs, attributes, None)
        calls[kernel] = _for_a_gpu(call, kernel, plan.device) if plan.device.is_gpu else call
    return calls


def _for_a_gpu(call: Call, kernel: Kernel, device: Device) -> Call:
    """With its source, if it fits, and a result for the carries of each overlap."""

    def with_carries(tiles: int) -> list[Any]:
        sizes = [max(tiles * (x.framing.length - x.framing.hop), 1) for x in kernel.overlaps]
        return [
            *call.results,
            *(jax.ShapeDtypeStruct((n,), kernel.group.lines.precision) for n in sizes),
        ]

    arrays = ([(0, x.shape, x.dtype) for x in types] for types in (call.operands, with_carries(0)))
    attributes = call.attributes | {"program": call.attributes["program"].tolist()}
    if not (written := native.cpu_module().gpu_source(*arrays, attributes, device.shared_bytes)):
        return call
    source, tile_lines = written
    tiles = -(-math.prod(kernel.group.lines.batch) // tile_lines)
    return call._replace(results=with_carries(tiles), gpu_source=source)
