"""The cost model, which decides what is worth fusing.

A cost is a time per byte. Its unit is the time of one simple instruction on that byte.

On the CPU a kernel interprets its instructions, so a step of real arithmetic takes longer there
than in XLA's compiled loops. That is repaid by the trips through memory that it saves, and by
complex arithmetic, which XLA hardly vectorises. On a GPU both are compiled, and only trips count.
"""

from jaxops._compiler.codegen.elementwise import LIBRARY_FUNCTIONS
from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import REPEATING
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, long_axes
from jaxops._compiler.ir.nodes import (
    Elementwise,
    Fourier,
    Input,
    Node,
    Opaque,
    Stack,
    is_selection,
    movement_of,
)
from jaxops._compiler.ir.transforms import reads_plainly, writes_plainly
from jaxops._compiler.schedule import factoring
from jaxops._compiler.schedule.legality import is_step
from jaxops._core import native
from jaxops._fourier.fft import Kind

_TRIP = 6.0  # The cost of writing an array and reading it again.
_CALL_BYTES = 4096  # A call costs as much as a trip of this many bytes.
# What a step costs in a CPU kernel, beyond what it costs in XLA.
_REAL_STEP, _LIBRARY_STEP, _COMPLEX_STEP = 0.7, 6.0, -2.0
# Splitting a transform by axis costs this much for each line, so short lines suffer most.
_SPLIT = 96.0
_FREE_STEPS = ("real", "imag", "complex")

_MIN_LENGTH = 8  # A shorter line does not repay the calls of its instructions.
# XLA computes these primitives within the loop of their user, but a kernel needs them in memory.
_MADE_IN_PLACE = {"gather", "concatenate", "pad", "dynamic_slice"}


def why_too_short(lengths: tuple[int, ...]) -> str:
    return f"length {min(lengths)} is too short to gain" * (min(lengths) < _MIN_LENGTH)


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
    has_after = any(map(is_step, followers)) or not all(writes_plainly(node, i) for i in node.after)
    # A half spectrum takes a pass to be put in order, which only a step after it shares.
    if transform.kind == Kind.REAL_TO_HALF and transform.axes[-1] in long and not has_after:
        return False
    # cuFFT takes a contiguous line up to this length in one pass, and pads or scales it in another.
    most = native.cpu_module().GPU_SINGLE_BLOCK_LENGTH
    lengths = dict(zip(transform.axes, transform.lengths, strict=True))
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


def _split_cost(node: Fourier) -> float:
    lengths = node.transform.lengths
    calls = _TRIP * _CALL_BYTES * (len(lengths) - 1)
    return calls and calls + _SPLIT / min(lengths) * node.bytes


def _needs_an_array(x: Node, line_axes: set[int]) -> bool:
    """Whether XLA must write `x` to memory only for the sake of a kernel along those axes."""
    if is_selection(x):
        free = min(line_axes) if len(line_axes) == 1 else x.ndim - 1
        lines = enumerate(x.index.lines)
        return not all(runs.is_strided_slice(line) for axis, line in lines if axis != free)
    if isinstance(x, Input):
        return x.is_residual
    if isinstance(x, Elementwise):
        return not is_step(x)
    is_made_in_place = type(x) is Opaque and x.eqn.primitive.name in _MADE_IN_PLACE
    return is_made_in_place or isinstance(x, Stack) or (bool(x.unfused) and is_slow_to_load(x))


def slow_steps(graph: Graph) -> set[Node]:
    """Returns the steps that XLA runs faster than a kernel would.

    Connected steps are judged together, since leaving any of them to XLA brings their trips back.
    """
    users, slow, seen = graph.users, set[Node](), set[Node]()
    for first in filter(is_step, graph.nodes):
        if first in seen:
            continue
        seen.add(first)
        region = [first]
        for node in region:
            neighbours = [x for x in (*node.operands, *users[node]) if x not in seen and is_step(x)]
            seen.update(neighbours)
            region += dict.fromkeys(neighbours)
        operands = {x for node in region if isinstance(node, Elementwise) for x in node.operands}
        saved: set[Node] = {x for node in region for x in node.operands if isinstance(x, Fourier)}
        saved |= {node for node in region if any(isinstance(y, Fourier) for y in users[node])}
        beside = {x for node in region for x in (*node.operands, *users[node])}
        transforms = [x for x in beside if isinstance(x, Fourier)]
        gain = _TRIP * sum(x.bytes + _CALL_BYTES for x in saved)
        line_axes = {axis for x in transforms for axis in x.transform.axes}
        loss = _TRIP * sum(x.bytes for x in operands if _needs_an_array(x, line_axes))
        if not graph.target.is_gpu:
            loss += sum(map(_step_cost, region)) + sum(map(_split_cost, transforms))
        if loss >= gain:
            slow.update(region)
    return slow
