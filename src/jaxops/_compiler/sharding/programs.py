"""A jaxpr as the partitioner reads it: flattened, labelled, and linked to the bodies inside it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn, Var

from jaxops._compiler import debugging
from jaxops._compiler.frontend.bodies import bodies_of, count_carries, opened
from jaxops._compiler.frontend.context import Context, Scope
from jaxops._compiler.frontend.cosines import replace_cosines
from jaxops._compiler.frontend.simplifying import simplify_equations
from jaxops._compiler.sharding.labels import labels_of
from jaxops._compiler.sharding.meshes import Given, Grid, rank_of
from jaxops._core import versions


class Link(NamedTuple):
    """A body, with the equation's atom that stands for each of its inputs and of its results.

    An atom may have more leading axes, along which a scan slices or stacks it.
    """

    program: "Program"
    inputs: Sequence[Any]
    results: Sequence[Var | None]
    # What the equation itself says about the shardings of the body's inputs and results.
    given: Sequence[Given | None] = ()


class Nested(NamedTuple):
    links: Sequence[Link | None]  # One for each of `bodies_of`.
    # The results that the bodies also take as inputs, each with the operand that it starts as.
    carries: dict[Var, Any]


class Programs:
    """Reads each jaxpr once, however often it is called."""

    def __init__(self, may_inline: Callable[[JaxprEqn], bool]) -> None:
        self.may_inline = may_inline
        self.read = functools.cache(functools.partial(Program, self))


class Program:
    def __init__(
        self, programs: Programs, whole: Any, context: Context, grid: Grid, inlines: bool = True
    ) -> None:
        self.whole, self.grid = whole, grid
        self.scope = Scope(whole, context, lambda eqn: inlines and programs.may_inline(eqn))
        # JAX's idioms, such as its cosine transforms, are recognised before partitioning, since
        # their equations no longer match once they are written for one device's shard.
        if debugging.is_enabled("simplify_equations"):
            simplify_equations(self.scope)
        if debugging.is_enabled("recognise_cosines"):
            replace_cosines(self.scope)
        self.jaxpr = self.scope.graph.to_jaxpr()
        self.labels = {eqn: labels_of(eqn) for eqn in self.jaxpr.eqns}
        self.nested = {
            eqn: self._nested(eqn, programs) for eqn in self.jaxpr.eqns if bodies_of(eqn)
        }
        self.variables = [
            *self.jaxpr.constvars,
            *self.jaxpr.invars,
            *(x for eqn in self.jaxpr.eqns for x in eqn.outvars),
        ]
        # The shardings that the program states, in its types and its constraints.
        self.stated = {x: given for x in self.variables if (given := self._typed(x))}
        for eqn in self.jaxpr.eqns:
            pairs = zip(eqn.outvars, self._asked_of_results(eqn), strict=False)
            self.stated |= {x: self._joined(x, given) for x, given in pairs if given}

    def _typed(self, x: Any) -> Given | None:
        """A type shows the explicit mesh axes, and says all if there are no automatic ones."""
        sharding = getattr(x.aval, "sharding", None)
        if sharding is None or not sharding.mesh.explicit_axes:
            return None
        given = self.grid.given_by(sharding, rank_of(x))
        return given and given._replace(
            is_closed=self.grid.sizes.keys() <= set(sharding.mesh.explicit_axes)
        )

    def _joined(self, x: Var, given: Given) -> Given:
        typed = self.stated.get(x, given).layout
        pairs = zip(typed, given.layout, strict=True)
        return given._replace(layout=tuple(tuple(dict.fromkeys(a + b)) for a, b in pairs))

    def _asked_of_results(self, eqn: JaxprEqn) -> list[Given | None]:
        name, params = eqn.primitive.name, eqn.params
        if name == "shard_map" and self.grid.has(params["mesh"]):
            is_closed = self.grid.sizes.keys() <= versions.manual_axes_of(eqn)
            pairs = zip(eqn.outvars, params["out_specs"], strict=True)
            return [Given(self.grid.layout_of(spec, rank_of(x)), is_closed) for x, spec in pairs]
        parameter = {"jit": "out_shardings", "device_put": "devices"}.get(name, "")
        shardings = (
            [params["sharding"]] if name == "sharding_constraint" else params.get(parameter, ())
        )
        return [
            self.grid.given_by(y, rank_of(x)) for x, y in zip(eqn.outvars, shardings, strict=False)
        ]

    def _nested(self, eqn: JaxprEqn, programs: Programs) -> Nested:
        name, grid, bodies = eqn.primitive.name, self.grid, bodies_of(eqn)
        given: list[Given | None] = []
        if name == "shard_map":
            own = grid if grid.has(eqn.params["mesh"]) else Grid(eqn.params["mesh"].abstract_mesh)
            grid = own.with_manual([*versions.manual_axes_of(eqn)])
        elif name == "jit":
            shardings = *eqn.params["in_shardings"], *eqn.params["out_shardings"]
            pairs = zip((*eqn.invars, *eqn.outvars), shardings, strict=True)
            given = [grid.given_by(sharding, rank_of(x)) for x, sharding in pairs]
        carries = _carries_of(eqn)
        links: list[Link | None] = []
        for body in bodies:
            if body.jaxpr is None:
                links.append(None)
                continue
            # The rules for bands know JAX's own solver by the call that it makes.
            inlines = name != "custom_linear_solve"
            program = programs.read(body.jaxpr, self.scope.context_of(eqn, body), grid, inlines)
            following = iter(carries)
            operands = [
                *body.operands,
                *[None] * (len(opened(body.jaxpr)[0].invars) - len(body.operands)),
            ]
            inputs = [next(following) if x is None else x for x in operands]
            results = (
                [None]
                if body.parameter == "cond_jaxpr"
                else eqn.outvars[: len(program.jaxpr.outvars)]
            )
            links.append(Link(program, inputs, results, given))
        return Nested(links, carries)


def first_carry(eqn: JaxprEqn) -> int:
    """Returns the position of a loop's first carry among its operands."""
    bodies = bodies_of(eqn)
    return (
        bodies[0].carries.start
        if eqn.primitive.name == "scan"
        else sum(len(x.operands) for x in bodies)
    )


def _carries_of(eqn: JaxprEqn) -> dict[Var, Any]:
    """A linear solve counts as a loop, since its bodies take its solution or its sides alike."""
    if eqn.primitive.name not in ("scan", "while", "custom_linear_solve"):
        return {}
    count = count_carries(eqn) if eqn.primitive.name == "scan" else None
    return dict(zip(eqn.outvars[:count], eqn.invars[first_carry(eqn) :], strict=False))
