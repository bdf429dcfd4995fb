"""The cost model, which decides what is worth fusing.

A cost is a time per byte. Its unit is the time of one simple instruction on that byte.

On the CPU a kernel interprets its instructions, so a step of real arithmetic takes longer there
than in XLA's compiled loops. That is repaid by the trips through memory that it saves, and by
complex arithmetic, which XLA hardly vectorises. On a GPU both are compiled, and only trips count.
"""

import math
from collections.abc import Sequence

from jaxops._compiler.codegen.elementwise import LIBRARY_FUNCTIONS
from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import REPEATING
from jaxops._compiler.ir.graph import Graph, connected
from jaxops._compiler.ir.index_map import Movement, long_axes
from jaxops._compiler.ir.nodes import (
    Concatenate,
    Elementwise,
    Fourier,
    Input,
    Node,
    Opaque,
    Reduce,
    Reindex,
    Stack,
    is_primitive,
    is_shift,
    movement_of,
)
from jaxops._compiler.ir.transforms import reads_plainly, writes_plainly
from jaxops._compiler.schedule import factoring
from jaxops._compiler.schedule.legality import is_step, last_steps, reads_a_slice
from jaxops._compiler.target import Target
from jaxops._core import native
from jaxops._fourier.fft import Kind

_TRIP = 6.0  # The cost of writing an array and reading it again.
_CALL_BYTES = 4096  # A call costs as much as a trip of this many bytes.
# What a step costs in a CPU kernel, beyond what it costs in XLA.
_REAL_STEP, _LIBRARY_STEP, _COMPLEX_STEP = 0.7, 6.0, -2.0
# The cost of each real neighbour of a stencil after the second. A kernel loads and transposes every
# one, while XLA finds them in cache.
_STENCIL_LOAD = 8.0
# Splitting a transform by axis costs this much for each line, so short lines suffer most.
_SPLIT = 96.0
# What a kernel gains on a function of a complex number, which XLA does not vectorise at all.
_COMPLEX_FUNCTION, _COMPLEX_FUNCTIONS = 20.0, ("exp", "log", "pow", "sqrt", "rsqrt", "div")
_SLOW_INSTRUCTION = 10.0  # The cost of a function or a division, in a CPU kernel.
_MIN_POINTWISE_LINE = 16  # A shorter last axis does not fill a vector.
_FREE_STEPS = ("real", "imag", "complex")

# XLA adds this many terms in turn before it starts a new partial sum, so no span is less accurate.
_MAX_SPAN = 32
_MIN_SPAN = 4  # Partial results of fewer terms save too little.
_MIN_ADJACENT_LINES = 64
_MIN_GPU_POINTS, _MIN_CPU_LINES = 1 << 22, 16  # The least work that occupies a device.

# A block's scratch arrays must leave room in shared memory for its transforms.
_MAX_SHARE_OF_SCRATCH = 0.65
# Fewer chunks would leave multiprocessors idle, which only pays if saving launches matters more.
_MIN_GPU_CHUNKS, _MAX_LONE_CHUNK_BYTES = 100, 36 << 10
# A chunk of this size stays in L2 while the operands pass through.
_MAX_CPU_CHUNK_BYTES = 640 << 10

# A smaller slice of a stack is copied for less than it costs to compute its index apart.
MIN_SLICE_BYTES = 32 << 10

_MAX_NEAR_NODES = 100  # The search for the transforms beside a transpose ends at this many nodes.
_MIN_LENGTH = 8  # A shorter line does not repay the calls of its instructions.
# XLA computes these primitives within the loop of their user, but a kernel needs them in memory.
_MADE_IN_PLACE = {"gather", "concatenate", "pad", "dynamic_slice"}


def span_of(x: Node, axis: int, line_axis: int, target: Target) -> int:
    """Returns how many slices of `x` a kernel should accumulate in turn; 1 leaves all to XLA.

    The longer the span, the fewer partial results are written, but the fewer lines run at once.
    """
    lines = x.size // x.shape[line_axis]
    most = x.size // _MIN_GPU_POINTS if target.is_gpu else lines // _MIN_CPU_LINES
    # Lines that lie side by side must stay enough to fill a vector or a warp.
    if axis > line_axis:
        most = min(most, math.prod(x.shape[axis:]) // _MIN_ADJACENT_LINES)
    span = max(n for n in range(1, max(min(most, _MAX_SPAN), 1) + 1) if x.shape[axis] % n == 0)
    return span if span >= min(_MIN_SPAN, x.shape[axis]) else 1


def chunks_gain(count: int, chunk_bytes: int, target: Target) -> bool:
    """Whether that many chunks of that size gain from going through several kernels at once."""
    if target.is_gpu:
        fits = chunk_bytes <= target.device.shared_bytes * _MAX_SHARE_OF_SCRATCH
        return fits and (count >= _MIN_GPU_CHUNKS or chunk_bytes <= _MAX_LONE_CHUNK_BYTES)
    return count > 1 and chunk_bytes <= _MAX_CPU_CHUNK_BYTES < count * chunk_bytes


def parts_gain(node: Fourier, count: int, target: Target) -> bool:
    """Whether the transform gains from running as that many transforms of its components.

    The outer passes of a split are a launch for each, which must be enough to occupy a GPU.
    """
    is_split = factoring.axes_to_split(node.transform, node.operands[0], target)
    return not (target.is_gpu and is_split and node.size < count * _MIN_GPU_POINTS // 2)


def why_too_short(lengths: tuple[int, ...]) -> str:
    return f"length {max(lengths)} is too short to gain" * (max(lengths) < _MIN_LENGTH)


def why_no_gain(node: Fourier, graph: Graph) -> str:
    """Returns why a transform that could fuse is faster as a plain call; nothing if it is not."""
    long = factoring.axes_to_split(node.transform, node.operands[0], graph.target)
    if long and not _split_gains(node, long, graph):
        return "its lines would not stay on the chip, and a split would save no pass"
    return why_too_short(node.transform.lengths)


def _split_gains(node: Fourier, long: list[int], graph: Graph) -> bool:
    """Whether splitting the long axes absorbs more passes over memory than it adds."""
    transform, (x,) = node.transform, node.operands
    followers = list(graph.users[node])
    for y in followers:
        followers += graph.users[y] if movement_of(y) in REPEATING else ()
    has_before = is_step(x) or not all(reads_plainly(node, axis) for axis in node.before)
    has_after = any(is_step(y) or isinstance(y, Reduce) for y in followers)
    has_after |= not all(writes_plainly(node, axis) for axis in node.after)
    lengths = dict(zip(transform.axes, transform.lengths, strict=True))
    # cuFFT takes several more passes for a length with a large prime factor. Its chirp is half as
    # long as a kernel's, though, for a real line of even length that has no split.
    if graph.target.is_gpu and not all(factoring.has_stages(lengths[axis]) for axis in long):
        last = transform.axes[-1]
        is_paired = transform.kind != Kind.COMPLEX and last in long and lengths[last] % 2 == 0
        return not is_paired or bool(factoring.row_lengths(lengths[last], x.dtype, graph.target))
    # A half spectrum takes a pass to be put in order, which only a step after it shares.
    if transform.kind == Kind.REAL_TO_HALF and transform.axes[-1] in long and not has_after:
        return False
    # cuFFT takes a contiguous line up to this length in one pass, and pads or scales it in another.
    most = native.cpu_module().GPU_SINGLE_BLOCK_LENGTH
    if any(factoring.is_strided(x, axis) or lengths[axis] > most for axis in long):
        return has_before or has_after
    is_bare = transform.scale == 1 and not any(map(runs.has_zeros, node.before.values()))
    return has_before + has_after > is_bare


def is_slow_to_load(node: Node) -> bool:
    """Whether the node is a transpose that moves the last axis, so that no load is contiguous."""
    if movement_of(node) != Movement.TRANSPOSE:
        return False
    moved = [node.index.sources[axis] for axis in long_axes(node.shape)]
    return bool(moved) and moved[-1] != max(moved)


def transposes_in_registers(node: Node, graph: Graph) -> bool:
    """Whether the node swaps the last two axes, and each transform beside it runs along one.

    A CPU kernel transposes its lines into lanes anyway, and can as well load or store columns. So
    can a GPU kernel whose lines are frames. A store may move the last axis further forward.
    """
    sources = node.index.sources if isinstance(node, Reindex) else ()
    if sources[-1:] != (node.ndim - 2,) or (
        sources[-2] != node.ndim - 1 and node in graph.upstream
    ):
        return False
    near = [node]
    for x in near:
        if not isinstance(x, Fourier):
            beside = dict.fromkeys((*x.operands, *graph.users[x]))
            near += (y for y in beside if y not in near and (is_step(y) or isinstance(y, Fourier)))
        if len(near) > _MAX_NEAR_NODES:
            return False
    transforms = [x for x in near if isinstance(x, Fourier)]
    if graph.target.is_gpu and not any(_takes_frames(x) for x in transforms):
        return False
    return bool(transforms) and all(
        x.transform.axes in ((x.ndim - 2,), (x.ndim - 1,))
        and not factoring.axes_to_split(x.transform, x.operands[0], graph.target)
        for x in transforms
    )


def _takes_frames(node: Fourier) -> bool:
    """Whether the transform's lines are cut from signals."""
    arrays = (
        x.operands[0] if movement_of(x) == Movement.TRANSPOSE else x
        for x in last_steps(node.operands[0])
    )
    return any(movement_of(x) == Movement.STRIDED for x in arrays)


def _step_cost(node: Node) -> float:
    if not isinstance(node, Elementwise) or (name := node.primitive.name) in _FREE_STEPS:
        return 0
    widest = max((node, *node.operands), key=lambda x: x.bytes)
    if widest.dtype.itemsize == 2:
        return 0  # XLA converts every operand and result.
    if widest.dtype.kind == "c":
        return _COMPLEX_STEP * widest.bytes
    is_slow = name in (*LIBRARY_FUNCTIONS, "logistic") or (
        name in ("div", "rem") and node.dtype.kind in "iu"
    )
    cost = _LIBRARY_STEP if is_slow else _REAL_STEP
    return cost * max(widest.bytes, 4 * node.size)


def bytes_worth(node: Node, target: Target) -> float:
    """Returns how many bytes a kernel could store and load in the time of computing a step."""
    if target.is_gpu or not isinstance(node, Elementwise) or node.primitive.name in _FREE_STEPS:
        return 0
    return (_SLOW_INSTRUCTION if is_costly(node) else 1) * node.bytes / _TRIP


def is_costly(node: Node) -> bool:
    return is_primitive(node, *LIBRARY_FUNCTIONS, *_COMPLEX_FUNCTIONS, "logistic")


def beats_xla(steps: Sequence[Node]) -> bool:
    """Whether a CPU kernel of nothing but these steps repays its call and an array for its result.

    XLA computes complex functions one element at a time.
    """
    root = steps[0]
    functions = (x for x in steps if is_primitive(x, *_COMPLEX_FUNCTIONS) and x.dtype.kind == "c")
    gain = sum(_COMPLEX_FUNCTION * x.bytes for x in functions) - sum(map(_step_cost, steps))
    is_vectorised = root.shape[-1] >= _MIN_POINTWISE_LINE
    return is_vectorised and gain > _TRIP * (root.bytes + _CALL_BYTES)


def _split_cost(node: Fourier) -> float:
    lengths = node.transform.lengths
    calls = _TRIP * _CALL_BYTES * (len(lengths) - 1)
    return calls and calls + _SPLIT / min(lengths) * node.bytes


def _needs_an_array(x: Node) -> bool:
    """Whether XLA must write `x` to memory only for the sake of a kernel."""
    if isinstance(x, Input):
        return x.is_residual
    if isinstance(x, Elementwise | Concatenate):
        return not is_step(x)
    is_made_in_place = type(x) is Opaque and x.eqn.primitive.name in _MADE_IN_PLACE
    is_made_in_place &= not reads_a_slice(x)
    return is_made_in_place or isinstance(x, Stack) or (bool(x.unfused) and is_slow_to_load(x))


def slow_steps(graph: Graph) -> set[Node]:
    """Returns the steps that XLA runs faster than a kernel would.

    Connected steps are judged together, since leaving any of them to XLA brings their trips back.
    """
    users, slow = graph.users, set[Node]()
    steps = filter(is_step, graph.nodes)
    for region in connected(steps, lambda x: filter(is_step, (*x.operands, *users[x]))):
        operands = {x for node in region if isinstance(node, Elementwise) for x in node.operands}
        saved: set[Node] = {x for node in region for x in node.operands if isinstance(x, Fourier)}
        saved |= {node for node in region if any(isinstance(y, Fourier) for y in users[node])}
        beside = {x for node in region for x in (*node.operands, *users[node])}
        transforms = [x for x in beside if isinstance(x, Fourier)]
        gain = _TRIP * sum(x.bytes + _CALL_BYTES for x in saved)
        # XLA's reductions on the CPU are hardly vectorised.
        gain += _TRIP * sum(x.operands[0].bytes for x in beside if isinstance(x, Reduce) and saved)
        loss = _TRIP * sum(x.bytes for x in operands if _needs_an_array(x))
        if not graph.target.is_gpu:
            loss += sum(map(_step_cost, region)) + sum(map(_split_cost, transforms))
            shifts = (x for x in region if is_shift(x) and len(users[x.operands[0]]) > 1)
            further = sorted(x.bytes for x in shifts if x.dtype.kind == "f")[:-2]
            loss += _STENCIL_LOAD * sum(further)
        if loss >= gain and transforms:
            slow.update(region)
    return slow
