"""Gathers each stretch of plain array operations that has a transform into a cluster."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Var

from jaxops._core import versions
from jaxops._rewrite.constants import Constants
from jaxops._rewrite.context import Context
from jaxops._rewrite.fusion import running
from jaxops._rewrite.fusion.calls import Call, fitted
from jaxops._rewrite.fusion.describing import outcomes
from jaxops._rewrite.fusion.device import device_of, why_no_gpu_kernels
from jaxops._rewrite.fusion.kernel import Kernel
from jaxops._rewrite.fusion.plan import Plan
from jaxops._rewrite.fusion.stfts import STFTS
from jaxops._rewrite.graph import equations_of, is_plain, is_pure_array_operation, jaxpr_of
from jaxops._rewrite.notes import Note
from jaxops._rewrite.setting import Setting

_TRANSFORMS = ("jaxops_fft", *STFTS)


def why_no_fusion(setting: Setting) -> str:
    if setting.no_kernels:
        return setting.no_kernels
    if setting.is_exported:
        return "the program of a kernel is not a stored format"
    if setting.is_partitioned:
        return "XLA partitions this program"
    return why_no_gpu_kernels() if setting.platform == "cuda" else ""


class Cluster:
    """Some equations around transforms, and the plan that turns them into kernels."""

    def __init__(
        self,
        jaxpr: Jaxpr,
        spent: set[Var],
        residuals: set[Var],
        constants: Constants,
        setting: Setting,
    ) -> None:
        """`spent` has the loop's carries that nothing after the cluster needs."""
        self._jaxpr, self._setting = jaxpr, setting
        self._first = next(filter(_is_transform, jaxpr.eqns))
        self._plan: Plan | None = None
        self.calls: dict[Kernel, Call] = {}
        self._refusal = why_no_fusion(setting)
        if not self._refusal:
            make_plan = functools.partial(
                Plan, jaxpr, constants, residuals, device_of(setting.platform)
            )
            if found := fitted(make_plan, [x in spent for x in jaxpr.invars]):
                self._plan, self.calls = found
            else:
                self._refusal = "a kernel would not fit the GPU's shared memory"

    def equations(self) -> Sequence[JaxprEqn]:
        if not (plan := self._plan) or not self.calls:
            return self._jaxpr.eqns

        @jax.jit
        def fused(*operands: jax.Array) -> list[jax.Array]:
            return running.run(plan, self.calls, *operands)

        return equations_of(fused, self._jaxpr.invars, self._jaxpr.outvars, self._first)

    def notes(self) -> Iterator[Note]:
        if self._plan:
            for eqn, x, is_fused, reason in outcomes(self._plan):
                action = "fused" if is_fused else "unfused"
                yield Note(eqn.source_info.traceback, "kernel", x, action, reason)
        elif len(self._jaxpr.eqns) > 1 and not self._setting.no_kernels:
            traceback, operand = self._first.source_info.traceback, self._first.invars[0].aval
            yield Note(traceback, "kernel", operand, "unfused", self._refusal)


def clustered(
    jaxpr: Jaxpr, context: Context, constants: Constants, setting: Setting
) -> list[Cluster | JaxprEqn]:
    """Returns its clusters and other equations, in order."""
    if not any(map(_is_transform, jaxpr.eqns)):
        return list(jaxpr.eqns)
    # Many variables share an abstract value, and hashing one takes as long as looking at it.
    answers: dict[int, bool] = {}

    def is_plain_once(aval: Any) -> bool:
        if id(aval) not in answers:
            answers[id(aval)] = is_plain(aval)
        return answers[id(aval)]

    parts: list[Cluster | JaxprEqn] = []
    carried = {jaxpr.invars[i] for i in context.carries}
    residuals = {jaxpr.invars[i] for i in context.residuals}
    needed = {x for x in jaxpr.outvars if isinstance(x, Var)}
    for stretch in reversed(_stretches(jaxpr, functools.partial(_is_member, is_plain_once))):
        equations = stretch if isinstance(stretch, list) else [stretch]
        if isinstance(stretch, list) and any(map(_is_transform, stretch)):
            results = [x for eqn in stretch for x in eqn.outvars if x in needed]
            body = jaxpr_of(stretch, results, jaxpr)
            parts.append(Cluster(body, carried - needed, residuals, constants, setting))
        else:
            parts += reversed(equations)
        needed.update(x for eqn in equations for x in eqn.invars if isinstance(x, Var))
    return parts[::-1]


def _stretches(
    jaxpr: Jaxpr, is_member: Callable[[JaxprEqn], bool]
) -> list[list[JaxprEqn] | JaxprEqn]:
    """Its equations in an order that they can run in, with the members in lists."""
    stretches: list[list[JaxprEqn] | JaxprEqn] = []
    members: dict[JaxprEqn, int] = {}  # With their positions.
    made: dict[Var, JaxprEqn] = {}
    transformed: set[JaxprEqn] = set()
    for position, eqn in enumerate(jaxpr.eqns):
        needed = [made[x] for x in eqn.invars if isinstance(x, Var) and x in made]
        follows = not transformed.isdisjoint(needed)
        if is_member(eqn):
            members[eqn] = position
            made.update(dict.fromkeys(eqn.outvars, eqn))
            transformed.update([eqn] * (follows or _is_transform(eqn)))
        elif follows:
            stretches += [list(members), eqn]
            members, made = {}, {}
        else:
            # It needs no transform of this stretch, so it goes before it, with what it does need.
            moved = {}
            for member in needed:
                if member in members:
                    moved[member] = members.pop(member)
                    needed += (made[x] for x in member.invars if isinstance(x, Var) and x in made)
            stretches += [sorted(moved, key=moved.__getitem__), eqn]
    return [*stretches, list(members)]


def _is_transform(eqn: JaxprEqn) -> bool:
    return eqn.primitive.name in _TRANSFORMS


def _is_member(is_plain: Callable[[Any], bool], eqn: JaxprEqn) -> bool:
    if eqn.effects or eqn.ctx.xla_metadata or versions.is_placed_elsewhere(eqn):
        return False
    if not all(is_plain(x.aval) for x in (*eqn.invars, *eqn.outvars)):
        return False
    return eqn.primitive.name.startswith(
        ("scatter", "optimization_barrier")
    ) or is_pure_array_operation(eqn)
