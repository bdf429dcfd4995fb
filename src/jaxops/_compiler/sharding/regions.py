"""Gathers the equations that run on shards into regions, between those that XLA partitions."""

import functools
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Var, new_jaxpr_eqn, no_effects

from jaxops._compiler.frontend.bodies import bodies_of, reclosed, with_bodies
from jaxops._compiler.frontend.screening import may_gain
from jaxops._compiler.sharding import control
from jaxops._compiler.sharding.local import LocalProgram, Placed
from jaxops._compiler.sharding.origins import Origin
from jaxops._compiler.sharding.placing import Placement
from jaxops._compiler.sharding.region import region_p


class Regions:
    """Rewrites programs. It also notes the transforms along sharded axes that it leaves to XLA."""

    def __init__(self, with_convolutions: bool) -> None:
        self.with_convolutions = with_convolutions
        self.undistributed: set[Var] = set()
        self.rewritten = functools.cache(self._rewritten)

    def _rewritten(self, placement: Placement) -> Any:
        self.undistributed |= placement.undistributed
        # A region in which the compiler would find nothing goes to XLA, so that others may join.
        idle: set[JaxprEqn] = set()
        while (writer := _Writer(self, placement, idle)).idle:
            idle |= writer.idle
        jaxpr = placement.program.jaxpr
        jaxpr = jaxpr.replace(eqns=writer.written[::-1], debug_info=jaxpr.debug_info)
        return reclosed(jaxpr, placement.program.whole)


class _Writer:
    """Writes a program from its end, since a region gives only what later equations read."""

    def __init__(self, regions: Regions, placement: Placement, left: Container[JaxprEqn]) -> None:
        self._regions, self._placement = regions, placement
        self._needed = {x for x in placement.program.jaxpr.outvars if isinstance(x, Var)}
        # The arrays that pass from one region to another where they have landed, with any padding.
        self._landed: dict[Var, Var] = {}
        self.written: list[JaxprEqn] = []
        self.idle: set[JaxprEqn] = set()
        outside, inside = _stages(placement, left)
        for stage in sorted({*outside, *inside}, reverse=True):
            self._write_region(inside[stage])
            self._write_for_xla(outside[stage])

    def _write(self, eqn: JaxprEqn) -> None:
        self.written.append(eqn)
        self._needed.update(x for x in eqn.invars if isinstance(x, Var))

    def _write_for_xla(self, equations: Sequence[JaxprEqn]) -> None:
        for eqn in reversed(equations):
            if not eqn.effects and self._needed.isdisjoint(eqn.outvars):
                continue
            if eqn in self._placement.program.nested:
                pairs = zip(
                    bodies_of(eqn), control.bodies_for_xla(self._placement, eqn), strict=True
                )
                bodies = [x._replace(jaxpr=y and self._regions.rewritten(y)) for x, y in pairs]
                eqn = eqn.replace(params=with_bodies(eqn, bodies))
            self._write(eqn)

    def _write_region(self, members: Sequence[JaxprEqn]) -> None:
        placement = self._placement
        made = [x for eqn in members for x in eqn.outvars]
        wanted = [(x, placement.layout_of(x)) for x in made if x in self._needed]
        results = [x for x, _ in wanted] + [self._landed[x] for x in made if x in self._landed]
        wanted += [(x, placement.value_of(x).layout) for x in made if x in self._landed]
        if not wanted:
            return
        local = LocalProgram(placement, set(members), wanted)
        inputs = [self._entering(x, list(layouts)) for x, layouts in local.demands.items()]
        jaxpr = ClosedJaxpr(local.jaxpr(inputs), ())
        is_nominal = not any(map(placement.has_landed, (*made, *local.demands)))
        if is_nominal and not may_gain(jaxpr, self._regions.with_convolutions):
            self.idle.update(members)
        operands = [self._operand(*x) for x in inputs]
        layouts = {
            name: tuple(layout for _, layout in values)
            for name, values in (("inputs", inputs), ("results", wanted))
        }
        params = {"jaxpr": jaxpr, "grid": placement.program.grid, **layouts}
        origin = members[0]
        self._write(
            new_jaxpr_eqn(
                operands, results, region_p, params, no_effects, origin.source_info, origin.ctx
            )
        )

    def _entering(self, x: Any, demands: Sequence[Any]) -> Placed:
        placement = self._placement
        if placement.has_landed(x):
            return x, placement.value_of(x).layout
        # XLA makes what comes from no sharded array, such as noise, in any layout it is asked for.
        is_even = placement.program.grid.padded_shape(x.aval.shape, demands[0]) == x.aval.shape
        is_free = placement.value_of(x).origin == Origin.UNSHARDED
        return x, min(demands) if is_free and is_even and len(
            demands
        ) == 1 else placement.layout_of(x)

    def _operand(self, x: Any, layout: Any) -> Var:
        if not self._placement.has_landed(x):
            return x
        shape = self._placement.program.grid.padded_shape(x.aval.shape, layout)
        return self._landed.setdefault(x, Var(jax.core.ShapedArray(shape, x.aval.dtype)))


def _stages(
    placement: Placement, left: Container[JaxprEqn]
) -> tuple[dict[int, list[JaxprEqn]], dict[int, list[JaxprEqn]]]:
    """Returns XLA's equations and each region's, by stage. XLA's come first within a stage.

    Each equation runs as early as it can. XLA has a copy of each deferred one, should it need that.
    """
    outside: dict[int, list[JaxprEqn]] = defaultdict(list)
    inside: dict[int, list[JaxprEqn]] = defaultdict(list)
    for_regions: dict[Any, int] = defaultdict(int)  # The first stage that can read each variable.
    for_xla: dict[Any, int] = defaultdict(int)
    last_effect = 0
    for eqn in placement.equations:
        operands = [x for x in eqn.invars if isinstance(x, Var)]
        early, late = (
            max((stages[x] for x in operands), default=0) for stages in (for_regions, for_xla)
        )
        if eqn in placement.deferred:
            outside[late].append(eqn)
        elif eqn in placement.steps and eqn not in left:
            inside[early].append(eqn)
            late = early + 1
        else:
            if eqn.effects:
                late = last_effect = max(late, last_effect)
            outside[early := late].append(eqn)
        for_regions.update(dict.fromkeys(eqn.outvars, early))
        for_xla.update(dict.fromkeys(eqn.outvars, late))
    return outside, inside
