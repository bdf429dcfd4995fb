"""Follows shardings through a program, forwards and backwards, as XLA's partitioner would.

The layout that this gives an array is its nominal one: that which it has without jaxops.
"""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.sharding.meshes import Given, Names, names_in, rank_of, replicated
from jaxops._compiler.sharding.programs import Link, Program
from jaxops._distributed.problem import Layout

Ends = tuple[Given | None, ...]  # What is known of a program's inputs, and then of its results.


class Propagation:
    """The nominal layouts of one program. `known` keeps those of all its bodies."""

    def __init__(self, program: Program, ends: Ends, known: dict[Any, "Propagation"]) -> None:
        self.program, self._known = program, known
        self.layouts: dict[Var, Layout] = {x: replicated(x) for x in program.variables}
        self.closed: set[Var] = set()
        jaxpr = program.jaxpr
        for x, given in (*zip(jaxpr.invars, ends, strict=False), *program.stated.items()):
            if given:
                self._refine(x, given.layout)
                self.closed.update([x] * given.is_closed)
        for eqn in jaxpr.eqns:
            self._visit(eqn)
        for result, given in zip(jaxpr.outvars, ends[len(jaxpr.invars) :], strict=False):
            self._refine(result, given.layout if given else ())
        before = None
        while before != self.layouts:
            before = dict(self.layouts)
            for eqn in (*reversed(jaxpr.eqns), *jaxpr.eqns):
                self._visit(eqn)

    def layout_of(self, x: Any) -> Layout:
        return self.layouts[x] if isinstance(x, Var) else replicated(x)

    def inside(self, link: Link) -> "Propagation":
        jaxpr, sizes = link.program.jaxpr, link.program.grid.sizes
        is_shared = self.program.grid.has(link.program.grid.mesh)

        def entering(outer: Any, inner: Any) -> Given | None:
            if outer is None or not is_shared:
                return None
            layout = self.layout_of(outer)[rank_of(outer) - rank_of(inner) :]
            return Given(tuple(tuple(x for x in names if x in sizes) for names in layout), False)

        found = map(entering, (*link.inputs, *link.results), (*jaxpr.invars, *jaxpr.outvars))
        ends = tuple(link.given[i] or x if link.given else x for i, x in enumerate(found))
        if (key := (link.program, ends)) not in self._known:
            self._known[key] = Propagation(link.program, ends, self._known)
        return self._known[key]

    def _refine(self, x: Any, layout: Sequence[Names]) -> None:
        """Shards the last axes of `x` further, where they divide and their mesh axes are free."""
        if not isinstance(x, Var) or x in self.closed or not any(layout):
            return
        own = list(self.layouts[x])
        for axis, names in enumerate(layout, len(own) - len(layout)):
            size: Any = x.aval.shape[axis]
            for name in names[len(own[axis]) :] if names[: len(own[axis])] == own[axis] else ():
                shards = self.program.grid.shards((*own[axis], name))
                if name in names_in(tuple(own)) or not isinstance(size, int) or size % shards:
                    break
                own[axis] += (name,)
        self.layouts[x] = tuple(own)

    def _visit(self, eqn: JaxprEqn) -> None:
        if eqn in self.program.nested:
            self._visit_bodies(eqn)
        elif labels := self.program.labels[eqn]:
            pairs = list(zip((*eqn.invars, *eqn.outvars), labels.of_arrays, strict=True))
            # The largest array has its way where two disagree.
            for x, own in sorted(pairs, key=lambda pair: -pair[0].aval.size):
                found = {
                    k: names
                    for k, names in zip(own, self.layout_of(x), strict=True)
                    if names and k is not None
                }
                for y, others in pairs if found else ():
                    self._refine(y, [found.get(label, ()) for label in others])

    def _visit_bodies(self, eqn: JaxprEqn) -> None:
        nested, grid = self.program.nested[eqn], self.program.grid
        for result, operand in nested.carries.items():
            self._refine(result, self.layout_of(operand))
            self._refine(operand, self.layouts[result])
        manual: dict[Any, Layout] = {}
        if eqn.primitive.name == "shard_map":
            if not grid.has(eqn.params["mesh"]):
                return
            pairs = zip(
                (*eqn.invars, *eqn.outvars),
                (*eqn.params["in_specs"], *eqn.params["out_specs"]),
                strict=True,
            )
            manual = {id(x): grid.layout_of(spec, rank_of(x)) for x, spec in pairs}
        for link in filter(None, nested.links):
            inside, jaxpr = self.inside(link), link.program.jaxpr
            for outer, inner in zip(
                (*link.inputs, *link.results), (*jaxpr.invars, *jaxpr.outvars), strict=True
            ):
                layout = inside.layout_of(inner)
                major = manual.get(id(outer), replicated(inner))
                self._refine(outer, [a + b for a, b in zip(major, layout, strict=True)])
