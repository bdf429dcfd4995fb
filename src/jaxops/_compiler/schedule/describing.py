"""Puts into words what the passes and the plan have recorded, for `explain`."""

import itertools
from collections.abc import Iterator, Sequence

from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.decisions import Advised, Decision, Stop
from jaxops._compiler.frontend.transforms import TRANSFORMS
from jaxops._compiler.ir import runs
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement
from jaxops._compiler.ir.nodes import (
    Accumulate,
    LineReduce,
    NativeCall,
    Node,
    Opaque,
    OverlapAdd,
    Reshape,
    Result,
    is_selection,
    movement_of,
)
from jaxops._compiler.ir.printing import plain_name
from jaxops._compiler.schedule import factoring
from jaxops._compiler.schedule.chaining import Chain
from jaxops._compiler.schedule.legality import is_fusable, is_step
from jaxops._compiler.schedule.plan import Plan
from jaxops._fourier.dct import Dct

_MUCH_SLOWER = 1.5


def transform_decisions(graph: Graph) -> Iterator[Decision]:
    """Yields a row for each transform of a graph whose neighbours have been folded."""
    for node in graph.transforms:
        if node.eqn.primitive.name not in TRANSFORMS:
            continue
        transform, (x,) = node.transform, node.operands
        name = transform.name + "n" * (len(transform.axes) > 1)
        name += f", type {transform.type}" if isinstance(transform, Dct) else ""
        folded = ", ".join(dict.fromkeys(node.folded))
        reason = f"includes {folded}" if folded else "runs in jaxops' kernels"
        reason = _with_advice_on_lengths(reason, transform.lengths)
        yield Decision(node.eqn.source_info.traceback, name, x, "native", reason)


def _with_advice_on_lengths(reason: str, lengths: Sequence[int]) -> str:
    for length in (length for length in lengths if not factoring.has_stages(length)):
        fast = next(filter(factoring.has_stages, itertools.count(length)))
        if factoring.time_of(length) >= _MUCH_SLOWER * factoring.time_of(fast):
            advice = f"If you are free to choose, {fast} is faster; see jaxops.fft.next_fast_len."
            return Advised(reason, advice, f"its length {length} has a large prime factor")
    return reason


def kernel_decisions(plan: Plan, chains: Sequence[Chain]) -> Iterator[Decision]:
    """Yields a row for each call, and for each transform that has neighbours but is in none."""
    called = {chain.kernels[-1]: chain for chain in chains}
    for task in plan.tasks:
        if not isinstance(task, Kernel):
            if reason := _why_unfused(task, plan):
                yield _decision(task, "unfused", reason)
        elif chain := called.get(task):
            stops = tuple(dict.fromkeys(stop for x in chain.results for stop in _stops(x, plan)))
            decision = _decision(chain.origin, "fused", _described(chain, stops))
            yield decision._replace(stops=stops)


def _decision(node: Node, action: str, reason: str) -> Decision:
    return Decision(node.eqn.source_info.traceback, "kernel", node.operands[0], action, reason)


def _is_composite(node: Node) -> bool:
    """Whether the node is a primitive with kernels of its own, such as a whole STFT."""
    return isinstance(node, Opaque) and bool(node.unfused)


def _why_unfused(node: Node, plan: Plan) -> str:
    if _is_composite(node):
        return node.unfused
    if not isinstance(node, NativeCall):
        return ""
    steps = [x for x in (*node.operands, *plan.graph.users[node]) if is_step(x)]
    if node.unfused and (steps or node.operands[0] in plan.owners):
        return node.unfused
    return "XLA runs the steps beside it faster" * any(x.unfused for x in steps)


def _described(chain: Chain, stops: Sequence[Stop]) -> str:
    steps: dict[str, None] = {}
    before, transforms = 0, []
    for kernel in chain.kernels:
        sums = [x for x in kernel.group.nodes if isinstance(x, LineReduce | Accumulate)]
        steps |= dict.fromkeys(map(_name, (*kernel.absorbed, *kernel.overlaps, *sums)))
        before += len(kernel.transforms) + kernel.loops_in_xla + bool(sums)
        names = ", ".join(x.transform.name for x in kernel.transforms) or "steps"
        transforms.append(f"{names} along axis {kernel.group.domain.axis}")
    following = ", ".join(dict.fromkeys(stop.operation for stop in stops))
    parts = [
        ", then ".join(transforms),
        f"absorbs {', '.join(steps)}" * bool(steps),
        f"1 pass over memory in place of {before}" * (before > 1),
        f"XLA runs the {following} after it" * bool(stops),
    ]
    return "; ".join(filter(None, parts))


def _stops(result: Node, plan: Plan) -> Iterator[Stop]:
    """Yields the operations that keep a kernel from going on with one of its results."""
    users = plan.graph.users
    for user in users[result]:
        while user not in plan.owners and is_fusable(user) and len(users[user]) == 1:
            (user,) = users[user]
        is_ours = (
            user in plan.owners or isinstance(user, NativeCall | Result) or _is_composite(user)
        )
        if not (is_ours or is_step(user) or _is_a_view(user)):
            traceback = user.eqn and user.eqn.source_info.traceback
            yield Stop(_name(user), traceback, 2 * result.bytes)


def _is_a_view(node: Node) -> bool:
    return isinstance(node, Reshape) or movement_of(node) in (Movement.RESHAPE, Movement.BROADCAST)


def _name(node: Node) -> str:
    if is_selection(node):
        if any(map(runs.has_zeros, node.index.lines)):
            return "padding"
        return "cropping" if node.size < node.operands[0].size else "reordering"
    if isinstance(node, Opaque):
        return node.eqn.params.get("name") or node.eqn.primitive.name.removeprefix("jaxops_")
    return "overlap-add" if isinstance(node, OverlapAdd) else plain_name(node)
