"""Puts a plan into words, for `explain`."""

from collections.abc import Iterator
from typing import NamedTuple

from jax.extend.core import JaxprEqn

from jaxops._rewrite.fusion import costs, runs, stfts
from jaxops._rewrite.fusion.kernel import Kernel
from jaxops._rewrite.fusion.nodes import (
    AxisTransform,
    Broadcast,
    Elementwise,
    Fourier,
    Node,
    Opaque,
    OverlapAdded,
    Reshaped,
    Selected,
    Stacked,
)
from jaxops._rewrite.fusion.plan import Plan

_NEEDLESS_SPLIT = "its lines would not stay on the chip, and a split would save no pass"


class Outcome(NamedTuple):
    eqn: JaxprEqn
    operand: Node
    is_fused: bool
    reason: str


def outcomes(plan: Plan) -> Iterator[Outcome]:
    """One for each kernel, and one for each transform that has neighbours but is in none."""
    for task in plan.tasks:
        if isinstance(task, Kernel):
            first = next(x for x in task.group.nodes if isinstance(x, AxisTransform))
            yield Outcome(first.eqn, first.operands[0], True, _described(task, plan))
            continue
        neighbours = (*task.operands, *plan.users[task])
        if isinstance(task, Fourier) and plan.grouping.left_to_xla.intersection(neighbours):
            reason = "XLA runs the steps beside it faster"
            yield Outcome(task.eqn, task.operands[0], False, reason)
        if (
            isinstance(task, Opaque)
            and stfts.is_stft(task)
            and stfts.has_a_neighbour(task, plan.users[task])
        ):
            yield Outcome(task.eqn, task.operands[0], False, stfts.why_whole(task, plan.device))
        is_call = isinstance(task, Opaque) and task.eqn.primitive.name == "jaxops_fft"
        if is_call and any(map(costs.is_step, neighbours)):
            reason = costs.why_unfused(task.eqn, plan.device) or _NEEDLESS_SPLIT
            yield Outcome(task.eqn, task.operands[0], False, reason)


def _described(kernel: Kernel, plan: Plan) -> str:
    transforms = [_name(x) for x in kernel.group.nodes if isinstance(x, AxisTransform)]
    steps = dict.fromkeys(_name(x) for x in (*kernel.absorbed, *kernel.overlaps))
    stops = dict.fromkeys(stop for x in kernel.results for stop in _stops(x, kernel, plan))
    before = len(transforms) + kernel.levels_with_steps
    parts = [
        f"{', '.join(transforms)} along axis {kernel.group.lines.axis}",
        f"absorbs {', '.join(steps)}" if steps else "",
        f"1 pass over memory in place of {before}" if before > 1 else "1 pass over memory",
        f"stops at {', '.join(stops)}",
    ]
    return "; ".join(filter(None, parts))


def _stops(result: Node, kernel: Kernel, plan: Plan) -> Iterator[str]:
    if result in plan.results:
        yield "a result"
    for user in plan.users[result]:
        owner = plan.grouping.owners.get(user)
        while owner is None and plan.grouping.is_fusable(user) and len(plan.users[user]) == 1:
            (user,) = plan.users[user]
            owner = plan.grouping.owners.get(user)
        if owner is kernel.group:
            continue
        if owner is not None:
            is_across = owner.lines.axis != kernel.group.lines.axis
            yield f"a kernel along axis {owner.lines.axis}" if is_across else "a later kernel"
        elif user in plan.grouping.left_to_xla:
            yield "steps that XLA runs faster"
        else:
            yield _name(user)


def _name(node: Node) -> str:
    match node:
        case AxisTransform():
            return node.transform.name
        case Elementwise():
            return {"convert_element_type": "cast", "select_n": "where", "add_any": "add"}.get(
                node.primitive.name, node.primitive.name
            )
        case Selected():
            if any(map(runs.has_zeros, node.selections)):
                return "padding"
            return "cropping" if node.size < node.operands[0].size else "reordering"
        case OverlapAdded():
            return "overlap-add"
        case Opaque():
            return node.eqn.params.get("name") or node.eqn.primitive.name.removeprefix("jaxops_")
    return {Broadcast: "a broadcast", Reshaped: "a reshape", Stacked: "stack"}.get(
        type(node), "a plain transform"
    )
