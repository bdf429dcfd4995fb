"""Places loops, branches and calls. One runs on shards only if everything inside it does."""

import collections
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Var

from jaxops._compiler.frontend.bodies import opened, reclosed
from jaxops._compiler.frontend.jaxpr_graph import is_jit, is_numeric
from jaxops._compiler.sharding.local import LocalProgram
from jaxops._compiler.sharding.meshes import is_coarser, rank_of, replicated
from jaxops._compiler.sharding.origins import Origin, Value
from jaxops._compiler.sharding.programs import Link, first_carry
from jaxops._compiler.sharding.steps import Step
from jaxops._distributed.problem import Layout

if TYPE_CHECKING:
    from jaxops._compiler.sharding.placing import Placement


def is_shardable(x: Any) -> bool:
    """Whether the atom is an ordinary array of numbers, of a known size, in a device's memory."""
    aval = x.aval
    if not is_numeric(aval) or not all(isinstance(size, int) for size in aval.shape):
        return False
    is_partial = aval.sharding.spec.unreduced or aval.mat.unreduced
    return not is_partial and aval.memory_space == jax.memory.Space.Device


def placed(
    outer: "Placement", eqn: JaxprEqn, may_be_local: bool
) -> tuple[Step | None, list[Origin]]:
    """Returns the equation's step, or None if XLA partitions it, and the origins of its results."""
    nested = outer.program.nested[eqn]
    if may_be_local and _has_local_form(outer, eqn):
        step_of = _shard_map_step if eqn.primitive.name == "shard_map" else _step
        if found := step_of(outer, eqn):
            return found
    return None, _origins(outer, eqn, nested.links, bodies_for_xla(outer, eqn))


def bodies_for_xla(outer: "Placement", eqn: JaxprEqn) -> list["Placement | None"]:
    """Places the bodies of an equation that XLA partitions, with nominal layouts at their ends."""
    nested = outer.program.nested[eqn]
    origins = {x: max(outer.value_of(y).origin, Origin.SHARDED) for x, y in nested.carries.items()}
    while True:
        bodies = [link and _entered(outer, link, {}, origins) for link in nested.links]
        found = dict(zip(eqn.outvars, _origins(outer, eqn, nested.links, bodies), strict=True))
        if all(found[x] <= origin for x, origin in origins.items()):
            return bodies
        origins = {x: max(origin, found[x]) for x, origin in origins.items()}


def _has_local_form(outer: "Placement", eqn: JaxprEqn) -> bool:
    if eqn.primitive.name == "while":
        # A batch of conditions would let the devices disagree on the number of iterations.
        return not outer.program.grid.sizes or not eqn.params["cond_jaxpr"].out_avals[0].shape
    return eqn.primitive.name != "jit" or is_jit(eqn)


def _within(x: Any, inner: Any, layout: Layout) -> Layout:
    """Drops the leading axes along which a scan slices or stacks `x`."""
    return layout[rank_of(x) - rank_of(inner) :]


def _around(x: Any, inner: Any, layout: Layout) -> Layout:
    return ((),) * (rank_of(x) - rank_of(inner)) + layout


def _entered(
    outer: "Placement", link: Link, layouts: dict[Any, Layout], origins: dict[Var, Origin]
) -> "Placement":
    """Places a body. `layouts` has those inputs that may differ from their nominal ones, by id."""
    nominal, inputs = outer.nominal.inside(link), []
    is_shared = outer.program.grid.has(link.program.grid.mesh)
    for x, inner in zip(link.inputs, link.program.jaxpr.invars, strict=True):
        origin = origins[x] if isinstance(x, Var) and x in origins else outer.value_of(x).origin
        layout = _within(x, inner, layouts[id(x)]) if id(x) in layouts else nominal.layouts[inner]
        if any(layout) or inner in nominal.closed or not link.program.grid.sizes:
            origin = min(origin, Origin.SHARDED)
        elif not is_shared:
            origin = Origin.UNKNOWN
        inputs.append(Value(layout, origin))
    return outer.inside(nominal, inputs)


def _origins(
    outer: "Placement",
    eqn: JaxprEqn,
    links: Sequence[Link | None],
    bodies: Sequence["Placement | None"],
) -> list[Origin]:
    origins = dict.fromkeys(eqn.outvars, Origin.SHARDED)
    for link, body in zip(links, bodies, strict=True):
        for x, inner in (
            zip(link.results, link.program.jaxpr.outvars, strict=True) if link and body else ()
        ):
            if x is not None and not any(outer.layout_of(x)) and x not in outer.nominal.closed:
                is_shared = link and outer.program.grid.has(link.program.grid.mesh)
                origins[x] = max(
                    origins[x],
                    body.value_of(inner).origin if body and is_shared else Origin.UNKNOWN,
                )
    return list(origins.values())


def _step(outer: "Placement", eqn: JaxprEqn) -> tuple[Step, list[Origin]] | None:
    nested = outer.program.nested[eqn]
    links = [link for link in nested.links if link]
    for link in links:
        jaxpr = link.program.jaxpr
        for x, inner in zip(
            (*link.inputs, *link.results), (*jaxpr.invars, *jaxpr.outvars), strict=True
        ):
            if x is not None and any(outer.layout_of(x)[: rank_of(x) - rank_of(inner)]):
                return None
    origins = {x: max(outer.value_of(y).origin, Origin.SHARDED) for x, y in nested.carries.items()}

    def entered(carries: dict[Var, Layout]) -> tuple[list["Placement"], dict[Var, Layout]]:
        """Returns the bodies for those layouts of the carries, and the layouts of the results."""
        layouts = {id(x): layout for x, layout in carries.items()}
        for link in links:
            for x, inner in zip(link.inputs, link.program.jaxpr.invars, strict=True):
                if id(x) not in layouts and outer.has_landed(x):
                    own = outer.value_of(x).layout
                    is_whole = not any(own[: rank_of(x) - rank_of(inner)])
                    layouts[id(x)] = own if is_whole else outer.layout_of(x)
        bodies = [_entered(outer, link, layouts, origins) for link in links]
        return bodies, _layouts_of_results(outer, eqn, links, bodies)

    # A carry takes the layout in which an iteration leaves it, if the next one leaves it so again.
    carries = {
        x: outer.value_of(y).layout if outer.has_landed(y) else outer.layout_of(x)
        for x, y in nested.carries.items()
    }
    bodies, results = entered(carries)
    if (others := {x: results[x] for x in carries}) != carries:
        other_bodies, other_results = entered(others)
        if others.items() <= other_results.items():
            bodies, results, carries = other_bodies, other_results, others
    results |= carries
    if not all(body.is_local for body in bodies):
        return None
    operands, jaxprs = _local_bodies(eqn, links, bodies, results, nested.carries)
    beside = max((*eqn.invars, *eqn.outvars), key=lambda x: x.aval.size)
    if not all(
        outer.can_convert(x, layout, beside) for x, layout in zip(eqn.invars, operands, strict=True)
    ):
        return None
    step = Step(
        operands,
        [results[x] for x in eqn.outvars],
        bodies=[link and jaxprs.pop(0) for link in nested.links],
    )
    return step, _origins(outer, eqn, links, bodies)


def _layouts_of_results(
    outer: "Placement", eqn: JaxprEqn, links: Sequence[Link], bodies: Sequence["Placement"]
) -> dict[Var, Layout]:
    """A result stays where it has landed, if it does so alike in all bodies."""
    found: dict[Var, set[Layout]] = {x: set() for x in eqn.outvars}
    for link, body in zip(links, bodies, strict=True):
        for x, inner in zip(link.results, link.program.jaxpr.outvars, strict=True):
            if x is not None:
                layout = _around(x, inner, body.value_of(inner).layout)
                found[x].add(
                    outer.layout_of(x) if is_coarser(layout, outer.layout_of(x)) else layout
                )
    return {x: min(own) if len(own) == 1 else outer.layout_of(x) for x, own in found.items()}


def _local_bodies(
    eqn: JaxprEqn,
    links: Sequence[Link],
    bodies: Sequence["Placement"],
    results: dict[Var, Layout],
    carries: dict[Var, Any],
) -> tuple[list[Layout], list[Any]]:
    """Returns the layouts in which the equation takes its operands, and its bodies for one device.

    An operand that is read in a single layout is converted outside, and so only once for a loop.
    """
    programs, layouts = [], {id(x): results[x] for x in carries}
    demands: dict[int, set[Layout]] = collections.defaultdict(set)
    for link, body in zip(links, bodies, strict=True):
        jaxpr = link.program.jaxpr
        pairs = zip(link.results, jaxpr.outvars, strict=True)
        wanted = [(y, replicated(y) if x is None else _within(x, y, results[x])) for x, y in pairs]
        programs.append(LocalProgram(body, body.steps, wanted))
        for x, y in zip(link.inputs, jaxpr.invars, strict=True):
            layouts.setdefault(id(x), _around(x, y, body.value_of(y).layout))
            demands[id(x)].update(
                _around(x, y, layout) for layout in programs[-1].demands.get(y, ())
            )
    for x in eqn.invars:
        if len(demands[id(x)]) == 1 or replicated(x) in demands[id(x)]:
            layouts[id(x)] = min(demands[id(x)])
    jaxprs = []
    for link, local in zip(links, programs, strict=True):
        jaxpr = link.program.jaxpr
        pairs = zip(link.inputs, jaxpr.invars, strict=True)
        inputs = [(y, _within(x, y, layouts[id(x)])) for x, y in pairs]
        jaxprs.append(reclosed(local.jaxpr(inputs, jaxpr.constvars), link.program.whole))
    operands = [layouts.get(id(x), replicated(x)) for x in eqn.invars]
    first = first_carry(eqn)
    operands[first : first + len(carries)] = [results[x] for x in carries]
    return operands, jaxprs


def _shard_map_step(outer: "Placement", eqn: JaxprEqn) -> tuple[Step, list[Origin]] | None:
    """Inlines a `shard_map` over the whole mesh, such as that of `jaxops.distributed`."""
    grid, (link,) = outer.program.grid, outer.program.nested[eqn].links
    assert link is not None
    if not grid.has(eqn.params["mesh"]) or link.program.grid.sizes:
        return None
    body, jaxpr = _entered(outer, link, {}, {}), link.program.jaxpr
    operands, results = (
        [grid.layout_of(spec, rank_of(x)) for x, spec in zip(atoms, eqn.params[name], strict=True)]
        for atoms, name in ((eqn.invars, "in_specs"), (eqn.outvars, "out_specs"))
    )
    if not body.is_local or not all(map(outer.can_convert, eqn.invars, operands)):
        return None
    local = LocalProgram(body, body.steps, [(x, replicated(x)) for x in jaxpr.outvars])
    inner = local.jaxpr([(x, replicated(x)) for x in jaxpr.invars], jaxpr.constvars)
    closed = ClosedJaxpr(inner, opened(link.program.whole)[1])
    return Step(operands, results, bodies=[closed]), [Origin.SHARDED] * len(results)
