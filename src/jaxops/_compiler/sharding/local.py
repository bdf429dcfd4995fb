"""Writes the jaxpr that one device runs for some equations. Its arrays lie on no mesh."""

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var, jaxpr_as_fun, new_jaxpr_eqn, no_effects
from jax.extend.core.primitives import copy_p

from jaxops._compiler.frontend.bodies import bodies_of, with_bodies
from jaxops._compiler.frontend.jaxpr_graph import equations_of
from jaxops._compiler.frontend.transforms import transform_of
from jaxops._compiler.sharding import shards
from jaxops._compiler.sharding.labels import ANNOTATIONS
from jaxops._compiler.sharding.meshes import NO_MESH, replicated
from jaxops._compiler.sharding.steps import Step
from jaxops._distributed.collectives import all_reduce_p
from jaxops._distributed.problem import Layout
from jaxops._distributed.running import run_plan

if TYPE_CHECKING:
    from jaxops._compiler.sharding.placing import Placement

Placed = tuple[Any, Layout]  # An atom in one layout.


class LocalProgram:
    """Computes the `wanted` values by the equations among `members`, and by deferred ones.

    `demands` then has the layouts in which it reads each variable that it does not compute.
    """

    def __init__(
        self, placement: "Placement", members: Container[JaxprEqn], wanted: Sequence[Placed]
    ) -> None:
        self._placement, self._grid, self._wanted = placement, placement.program.grid, wanted
        self.demands: dict[Var, dict[Layout, None]] = defaultdict(dict)
        self._steps: list[tuple[JaxprEqn, Step]] = []
        self._demand(wanted)
        for eqn in reversed(placement.equations):
            is_deferred = eqn in placement.deferred
            if (is_deferred or eqn in members) and any(x in self.demands for x in eqn.outvars):
                layouts, *_ = (self.demands.pop(x, {}) for x in eqn.outvars)
                found = (
                    (placement.step_giving(eqn, x) for x in layouts)
                    if is_deferred
                    else [placement.steps[eqn]]
                )
                for step in {step.results[0]: step for step in found}.values():
                    self._steps.append((eqn, step))
                    self._demand(list(zip(eqn.invars, step.operands, strict=True)))
        self._values: dict[Var, dict[Layout, Any]] = defaultdict(dict)
        self._equations: list[JaxprEqn] = []

    def _demand(self, values: Sequence[Placed]) -> None:
        for x, layout in values:
            if isinstance(x, Var):
                self.demands[x][layout] = None

    def jaxpr(self, inputs: Sequence[Placed], constants: Sequence[Var] = ()) -> Jaxpr:
        constvars = [self._new(x, replicated(x)) for x in constants]
        invars = [self._new(*x) for x in inputs]
        origin = self._placement.origin
        for eqn, step in reversed(self._steps):
            origin = eqn.replace(ctx=_without_mesh(eqn.ctx))
            self._write(eqn, step, origin)
        origin = origin.replace(ctx=_without_mesh(origin.ctx))
        outvars = [self._value(x, layout, origin) for x, layout in self._wanted]
        debug_info = self._placement.program.jaxpr.debug_info.with_unknown_names()
        return Jaxpr(constvars, invars, outvars, self._equations, debug_info=debug_info)

    def _type(self, x: Any, layout: Layout) -> Any:
        shape = self._grid.local_shape(x.aval.shape, layout)
        return jax.core.ShapedArray(shape, x.aval.dtype, x.aval.weak_type)

    def _new(self, x: Var, layout: Layout) -> Var:
        self._values[x][layout] = local = Var(self._type(x, layout))
        return local

    def _call(
        self,
        function: Callable[..., Any],
        operands: Sequence[Any],
        results: Sequence[Var],
        origin: JaxprEqn,
    ) -> None:
        self._equations += equations_of(function, operands, results, origin)

    def _value(self, x: Any, layout: Layout, origin: JaxprEqn) -> Any:
        forms: dict[Layout, Any] = (
            self._values[x]
            if isinstance(x, Var)
            else {replicated(x): Literal(x.val, self._type(x, replicated(x)))}
        )
        if layout not in forms:
            shape = x.aval.shape
            old = max(forms, key=lambda old: shards.can_slice(self._grid, shape, old, layout))
            convert = functools.partial(shards.converted, self._grid, shape, old, layout)
            forms[layout] = Var(self._type(x, layout))
            self._call(convert, [forms[old]], [forms[layout]], origin)
        return forms[layout]

    def _write(self, eqn: Any, step: Step, origin: JaxprEqn) -> None:
        name = eqn.primitive.name
        operands = [
            self._value(*pair, origin) for pair in zip(eqn.invars, step.operands, strict=True)
        ]
        if name in ANNOTATIONS:
            self._values[eqn.outvars[0]][step.results[0]] = operands[0]
            return
        results = list(map(self._new, eqn.outvars, step.results))
        if name == "shard_map":
            self._equations += equations_of(
                jaxpr_as_fun(*step.bodies), operands, results, origin, is_final=True
            )
        elif step.plan:
            shape, transform = eqn.invars[0].aval.shape, transform_of(eqn)
            self._call(
                lambda x: run_plan(x, step.plan.problem, step.plan.states, shape, transform),
                operands,
                results,
                origin,
            )
        elif name == "iota" and (names := step.results[0][eqn.params["dimension"]]):
            y, axis = results[0].aval, eqn.params["dimension"]
            self._call(
                lambda: shards.indices(y.shape, axis, names).astype(y.dtype), [], results, origin
            )
        else:
            params = _local_parameters(eqn, step, operands, results)
            local = origin.replace(invars=operands, outvars=results, params=params)
            self._write_with_reduction(eqn, step, local)

    def _write_with_reduction(self, eqn: Any, step: Step, local: Any) -> None:
        labels: Any = self._placement.program.labels.get(eqn)
        operands = list(local.invars)
        for i, (x, layout) in enumerate(zip(eqn.invars, step.operands, strict=True)):
            if step.reduced and self._grid.padded_shape(x.aval.shape, layout) != x.aval.shape:
                clean = functools.partial(shards.without_padding, eqn, labels, step, i)
                operands[i] = Var(operands[i].aval)
                self._call(clean, [local.invars[i]], [operands[i]], local)
        if eqn.primitive.name.startswith("scatter") and _reaches_other_devices(eqn, step):
            self._call(
                functools.partial(shards.scattered, local, step), operands, local.outvars, local
            )
        elif step.reduced:
            parts = [Var(x.aval) for x in local.outvars]
            self._equations.append(local.replace(invars=operands, outvars=parts))
            combine = functools.partial(
                all_reduce_p.bind, names=step.reduced, combiner=labels.combiner
            )
            self._call(lambda *xs: list(map(combine, xs)), parts, local.outvars, local)
        else:
            self._equations.append(local)


def _reaches_other_devices(scatter: JaxprEqn, step: Step) -> bool:
    named = scatter.params["dimension_numbers"].scatter_dims_to_operand_dims
    return bool(step.reduced) or any(step.results[0][axis] for axis in named)


def _local_parameters(
    eqn: Any, step: Step, operands: Sequence[Any], results: Sequence[Any]
) -> dict[str, Any]:
    name, params = eqn.primitive.name, dict(eqn.params)
    if step.bodies:
        pairs = zip(bodies_of(eqn), step.bodies, strict=True)
        params = with_bodies(eqn, [body._replace(jaxpr=jaxpr) for body, jaxpr in pairs])
    params |= {key: None for key in ("sharding", "out_sharding") if key in params}
    if name == "jit":
        params["ctx_mesh"] = _no_concrete_mesh()
    elif name in ("broadcast_in_dim", "iota", "empty", "reshape"):
        params["new_sizes" if name == "reshape" else "shape"] = results[0].aval.shape
    elif name in ("slice", "dynamic_slice", "gather"):
        key = "limit_indices" if name == "slice" else "slice_sizes"
        sizes = zip(params[key], operands[0].aval.shape, strict=True)
        params[key] = tuple(min(pair) for pair in sizes)
    return params


@functools.lru_cache(maxsize=64)
def _without_mesh(context: Any) -> Any:
    """Returns an equation's context with no current mesh, so that what it traces has none."""
    with context.manager, jax.sharding.use_abstract_mesh(NO_MESH):
        return new_jaxpr_eqn([], [], copy_p, {}, no_effects).ctx


@functools.cache
def _no_concrete_mesh() -> Any:
    return jax.sharding.Mesh(np.empty((), object), ())
