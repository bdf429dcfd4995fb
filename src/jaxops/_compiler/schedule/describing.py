"""Puts into words what the passes and the plan have recorded, for `explain`."""

from collections.abc import Iterator, Sequence

from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.decisions import Decision
from jaxops._compiler.frontend.transforms import TRANSFORMS
from jaxops._compiler.ir import runs
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import (
    Accumulate,
    LineReduce,
    NativeCall,
    Node,
    Opaque,
    OverlapAdd,
    is_selection,
)
from jaxops._compiler.ir.printing import plain_name
from jaxops._compiler.schedule.chaining import Chain
from jaxops._compiler.schedule.legality import is_fusable, is_step
from jaxops._compiler.schedule.plan import Plan
from jaxops._fourier.dct import Dct


def transform_decisions(graph: Graph) -> Iterator[Decision]:
    """Yields a row for each transform of a graph whose neighbours have been folded."""
    for node in graph.transforms:
        if node.eqn.primitive.name not in TRANSFORMS:
            continue
        transform, (x,) = node.transform, node.operands
        name = transform.name + "n" * (len(transform.axes) > 1)
        name += f", type {transform.type}" if isinstance(transform, Dct) else ""
        folded = ", ".join(dict.fromkeys(node.folded))
        reason = f"folds in {folded}" if folded else "nothing around it folds in"
        yield Decision(node.eqn.source_info.traceback, name, x, "native", reason)


def kernel_decisions(plan: Plan, chains: Sequence[Chain]) -> Iterator[Decision]:
    """Yields a row for each call, and for each transform that has neighbours but is in none."""
    node: Node
    called = {chain.kernels[-1]: chain for chain in chains}
    for task in plan.tasks:
        if not isinstance(task, Kernel):
            node, action, reason = task, "unfused", _why_unfused(task, plan)
        elif chain := called.get(task):
            node, action, reason = chain.origin, "fused", _described(chain, plan)
        else:
            continue
        if reason:
            yield Decision(
                node.eqn.source_info.traceback, "kernel", node.operands[0], action, reason
            )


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


def _described(chain: Chain, plan: Plan) -> str:
    steps: dict[str, None] = {}
    stops: dict[str, None] = {}
    before, transforms = 0, []
    for kernel in chain.kernels:
        sums = [x for x in kernel.group.nodes if isinstance(x, LineReduce | Accumulate)]
        steps |= dict.fromkeys(map(_name, (*kernel.absorbed, *kernel.overlaps, *sums)))
        results = (x for x in kernel.results if x in chain.results)
        stops |= dict.fromkeys(stop for x in results for stop in _stops(x, kernel, plan))
        before += len(kernel.transforms) + kernel.loops_in_xla + bool(sums)
        names = ", ".join(x.transform.name for x in kernel.transforms) or "steps"
        transforms.append(f"{names} along axis {kernel.group.domain.axis}")
    parts = [
        ", then ".join(transforms),
        f"absorbs {', '.join(steps)}" if steps else "",
        f"1 pass over memory in place of {before}" if before > 1 else "1 pass over memory",
        f"stops at {', '.join(stops)}",
    ]
    return "; ".join(filter(None, parts))


def _stops(result: Node, kernel: Kernel, plan: Plan) -> Iterator[str]:
    """Yields what reads one of the kernel's results from memory."""
    users = plan.graph.users
    if result in plan.graph.results:
        yield "a result"
    for user in users[result]:
        while user not in plan.owners and is_fusable(user) and len(users[user]) == 1:
            (user,) = users[user]
        if (owner := plan.owners.get(user)) is None:
            yield "steps that XLA runs faster" if is_step(user) and user.unfused else _name(user)
        elif owner is not kernel.group:
            is_across = owner.domain.axis != kernel.group.domain.axis
            yield f"a kernel along axis {owner.domain.axis}" if is_across else "a later kernel"


def _name(node: Node) -> str:
    if is_selection(node):
        if any(map(runs.has_zeros, node.index.lines)):
            return "padding"
        return "cropping" if node.size < node.operands[0].size else "reordering"
    if isinstance(node, Opaque):
        return node.eqn.params.get("name") or node.eqn.primitive.name.removeprefix("jaxops_")
    if isinstance(node, NativeCall | OverlapAdd):
        return "a plain transform" if isinstance(node, NativeCall) else "overlap-add"
    return plain_name(node)
