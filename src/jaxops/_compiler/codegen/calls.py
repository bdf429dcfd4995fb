"""The custom call of each kernel, and the primitive that lowers it."""

import dataclasses
import functools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxops._compiler.codegen.encoding import Arguments, buffer_size, program_of
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.decisions import source_line
from jaxops._compiler.ir.nodes import (
    Accumulate,
    AxisTransform,
    Elementwise,
    LineReduce,
    Node,
    OverlapAdd,
)
from jaxops._compiler.ir.printing import plain_name
from jaxops._compiler.schedule import buffers
from jaxops._compiler.schedule.buffers import Layout
from jaxops._compiler.schedule.chaining import Chain
from jaxops._compiler.schedule.overwriting import aliases_of
from jaxops._compiler.schedule.plan import Plan
from jaxops._compiler.schedule.stacks import Slice, slices_of
from jaxops._compiler.target import Target
from jaxops._core import custom_call, native

_MAX_WORDS_IN_NAME = 8


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Call:
    chain: Chain
    name: str  # What profiles show.
    slices: Mapping[Node, Slice]  # The chain's operands and results that lie in stacks.
    # The chain's operands or their stacks, then the stacks that it writes, and then the indices.
    inputs: Sequence[Node]
    operands: Sequence[jax.ShapeDtypeStruct]  # The types in which it takes those inputs.
    results: Sequence[jax.ShapeDtypeStruct]
    aliases: dict[int, int]  # From operands to the results that overwrite them.
    attributes: dict[str, Any]
    fits: bool  # Whether it is within the limits of a program, and of a GPU's shared memory.
    gpu_source: str = ""

    def __repr__(self) -> str:
        return self.name


def call_of(
    chain: Chain, plan: Plan, layouts: Mapping[Node, Layout], dead: Collection[Node]
) -> Call:
    """`dead` has the graph's inputs that a kernel may overwrite."""
    target, module = plan.graph.target, native.cpu_module()
    slices = slices_of(chain, plan, dead)
    readers = (y for x in dead for y in plan.readers[x] if isinstance(y, Kernel))
    arrays = (*chain.operands, *chain.results, *dead, *(x for y in readers for x in y.results))
    placements = {
        x: buffers.placement_of(x, layouts[x]) for x in arrays if x in layouts and x not in slices
    }
    aliases = aliases_of(chain, plan, placements, dead)
    inputs, aliases, stacks = _with_stacks(chain, slices, aliases)
    operands, results = (
        [jax.ShapeDtypeStruct(layouts.get(x, x).shape, x.dtype) for x in nodes]
        for nodes in (inputs, [slices[y].stack if y in slices else y for y in chain.results])
    )
    for operand, result in aliases.items():
        operands[operand] = results[result]
    scratch, first = buffers.scratch_of(chain, target.is_gpu), chain.kernels[0]
    arguments = Arguments(len(inputs), len(first.overlaps) * target.is_gpu, aliases, stacks)
    program = program_of(chain, layouts, scratch, arguments)
    transforms = (x.transform for kernel in chain.kernels for x in kernel.transforms)
    attributes = {
        "program": program,
        "keeps_subnormals": any(x.keeps_subnormals for x in transforms),
    }
    most_buffers = max(len(scratch.sizes), *(kernel.buffers for kernel in chain.kernels))
    fits = most_buffers <= module.MAX_BUFFERS and len(program) <= module.MAX_PROGRAM_WORDS
    fits &= len(first.group.domain.batch) + (scratch.depth > 1) <= module.MAX_BATCH_RANK + 1
    fits &= not first.overlaps or buffer_size(first) <= module.MAX_FRAME_BUFFER_SIZE
    call = Call(
        chain, _name_of(chain), slices, inputs, operands, results, aliases, attributes, fits
    )
    return _for_a_gpu(call, first, target) if target.is_gpu and fits else call


def _with_stacks(
    chain: Chain, slices: Mapping[Node, Slice], aliases: Mapping[int, int]
) -> tuple[list[Node], dict[int, int], list[tuple[int, int, int]]]:
    """Returns a call's inputs, its aliases, and its stacks as `Arguments` lists them."""
    inputs = [slices[x].stack if x in slices else x for x in chain.operands]
    aliases = dict(aliases)
    parts = {i: slices[x] for i, x in enumerate(chain.operands) if x in slices}
    for j, y in enumerate(chain.results):
        if y in slices:
            parts[len(inputs)], aliases[len(inputs)] = slices[y], j
            inputs.append(slices[y].stack)
    indices = list(dict.fromkeys(part.index for part in parts.values()))
    stacks = [(i, len(inputs) + indices.index(x.index), x.stack.shape[0]) for i, x in parts.items()]
    return inputs + indices, aliases, stacks


def _name_of(chain: Chain) -> str:
    """Returns a name such as `jaxops_fft_mul_ifft__solver_py_42`, which ends in a source line."""
    words: list[str] = []
    for kernel in chain.kernels:
        own = set(kernel.group.nodes)
        for node in (*(x for x in kernel.absorbed if x not in own), *kernel.group.nodes):
            is_step = isinstance(node, Elementwise) and plain_name(node) not in words
            is_phase = isinstance(node, AxisTransform | OverlapAdd | LineReduce | Accumulate)
            words += [plain_name(node)] * (is_step or is_phase)
    transforms = [x for kernel in chain.kernels for x in kernel.transforms]
    if len(words) > _MAX_WORDS_IN_NAME:
        words = [*(list(map(plain_name, transforms)) or words)[:_MAX_WORDS_IN_NAME], "etc"]
    place = Path(source_line(chain.origin.eqn.source_info.traceback)).name
    return re.sub(r"\W", "_", f"jaxops_{'_'.join(words)}__{place}", flags=re.ASCII).rstrip("_")


def _for_a_gpu(call: Call, kernel: Kernel, target: Target) -> Call:
    """Adds the CUDA source, if the kernel fits, and a result for each overlap-add's carries."""
    domain = kernel.group.domain

    def with_carries(tiles: int) -> list[jax.ShapeDtypeStruct]:
        sizes = [max(tiles * (x.length - x.hop), 1) for x in kernel.overlaps]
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
    return custom_call.emit_target(ctx, target, operands, call.attributes, call.aliases)


@functools.cache
def primitive_named(name: str) -> Primitive:
    """Returns a primitive that runs a call. XLA's instruction, and so a profile, takes its name."""
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(_result_types)
    mlir.register_lowering(primitive, _lower, cacheable=False)
    return primitive
