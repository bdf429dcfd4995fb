"""The custom call of each kernel, and the primitive that lowers it."""

import dataclasses
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxops._compiler.codegen.encoding import program_of
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.decisions import source_line
from jaxops._compiler.ir.nodes import AxisTransform, Elementwise, Node, OverlapAdd
from jaxops._compiler.ir.printing import plain_name
from jaxops._compiler.schedule import buffers
from jaxops._compiler.schedule.plan import Plan
from jaxops._compiler.target import Target
from jaxops._core import custom_call, native

_MAX_WORDS_IN_NAME = 8


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Call:
    name: str  # What profiles show.
    operands: Sequence[jax.ShapeDtypeStruct]
    results: Sequence[jax.ShapeDtypeStruct]
    aliases: dict[int, int]  # From operands to the results that overwrite them.
    attributes: dict[str, Any]
    fits: bool  # Whether it is within the limits of a program, and of a GPU's shared memory.
    gpu_source: str = ""

    def __repr__(self) -> str:
        return self.name


def calls_of(plan: Plan, dead: Collection[Node]) -> dict[Kernel, Call]:
    """`dead` has the graph's inputs that a kernel may overwrite."""
    layouts, target = buffers.layouts_of(plan), plan.graph.target
    calls, module = {}, native.cpu_module()
    for kernel, aliases in buffers.aliases_of(plan, layouts, dead).items():
        operands, results = (
            [jax.ShapeDtypeStruct(layouts[x].shape, x.dtype) for x in nodes]
            for nodes in (kernel.operands, kernel.results)
        )
        for operand, result in aliases.items():
            operands[operand] = results[result]
        program = program_of(kernel, layouts, aliases, len(kernel.overlaps) * target.is_gpu)
        keeps_subnormals = any(x.transform.keeps_subnormals for x in kernel.transforms)
        attributes = {"program": program, "keeps_subnormals": keeps_subnormals}
        fits = kernel.buffers <= module.MAX_BUFFERS and len(program) <= module.MAX_PROGRAM_WORDS
        call = Call(_name_of(kernel), operands, results, aliases, attributes, fits)
        calls[kernel] = _for_a_gpu(call, kernel, target) if target.is_gpu and fits else call
    return calls


def _name_of(kernel: Kernel) -> str:
    """Returns a name such as `jaxops_fft_mul_ifft__solver_py_42`, which ends in a source line."""
    words: list[str] = []
    own = set(kernel.group.nodes)
    for node in (*(x for x in kernel.absorbed if x not in own), *kernel.group.nodes):
        if isinstance(node, AxisTransform | OverlapAdd):
            words.append(node.transform.name if isinstance(node, AxisTransform) else "overlap_add")
        elif isinstance(node, Elementwise) and (word := plain_name(node)) not in words:
            words.append(word)
    if len(words) > _MAX_WORDS_IN_NAME:
        words = [*(x.transform.name for x in kernel.transforms[:_MAX_WORDS_IN_NAME]), "etc"]
    place = Path(source_line(kernel.transforms[0].eqn.source_info.traceback)).name
    return re.sub(r"\W", "_", f"jaxops_{'_'.join(words)}__{place}", flags=re.ASCII).rstrip("_")


def _for_a_gpu(call: Call, kernel: Kernel, target: Target) -> Call:
    """Adds the CUDA source, if the kernel fits, and a result for each overlap-add's carries."""
    domain = kernel.group.domain

    def with_carries(tiles: int) -> list[jax.ShapeDtypeStruct]:
        sizes = [max(tiles * (x.framing.length - x.framing.hop), 1) for x in kernel.overlaps]
        return [*call.results, *(jax.ShapeDtypeStruct((n,), domain.precision) for n in sizes)]

    arrays = ([(0, x.shape, x.dtype) for x in types] for types in (call.operands, with_carries(0)))
    attributes = call.attributes | {"program": call.attributes["program"].tolist()}
    if not (written := native.cpu_module().gpu_source(*arrays, attributes, target.device)):
        return dataclasses.replace(call, fits=False)
    source, tile_lines = written
    tiles = -(-math.prod(domain.batch) // tile_lines)
    return dataclasses.replace(call, results=with_carries(tiles), gpu_source=source)


def _result_types(*operands: Any, call: Call) -> list[jax.core.ShapedArray]:
    return [jax.core.ShapedArray(x.shape, x.dtype) for x in call.results]


def _lower(ctx: mlir.LoweringRuleContext, *operands: Any, call: Call) -> Sequence[Any]:
    target = native.FUSED + native.CAPTURABLE * bool(call.gpu_source)
    # XLA names an instruction after its location, and a profile shows that name.
    with ir.Location.name(call.name, childLoc=ir.Location.current):
        return custom_call.emit_target(ctx, target, operands, call.attributes, call.aliases)


fused_p = Primitive(native.FUSED)
fused_p.multiple_results = True
fused_p.def_abstract_eval(_result_types)
mlir.register_lowering(fused_p, _lower, cacheable=False)
