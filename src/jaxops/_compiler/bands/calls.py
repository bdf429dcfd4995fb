"""Loops and calls in one form, so that their bodies can be exchanged."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Var, jaxpr_as_fun

from jaxops._compiler.frontend.bodies import CALLS, bodies_of, opened


@dataclasses.dataclass
class Call:
    """A body that takes constants, carries and slices, and gives carries and then the rest."""

    eqn: JaxprEqn
    body: Any
    operands: Sequence[Any]
    carries: range

    @classmethod
    def of(cls, eqn: JaxprEqn) -> "Call | None":
        if eqn.effects or not (bodies := bodies_of(eqn)):
            return None
        jaxpr, name = bodies[-1].jaxpr, eqn.primitive.name
        operands = eqn.invars[eqn.params["cond_nconsts"] :] if name == "while" else eqn.invars
        carries = range(len(operands), len(operands)) if name in CALLS else bodies[-1].carries
        closed = jaxpr if isinstance(jaxpr, ClosedJaxpr) else ClosedJaxpr(jaxpr, ())
        return cls(eqn, closed, operands, carries)

    @property
    def condition_operands(self) -> Sequence[Any]:
        return self.eqn.invars[: len(self.eqn.invars) - len(self.operands)]

    @property
    def tested(self) -> set[int]:
        """The positions of the carries that a loop's condition reads."""
        if self.eqn.primitive is not lax.while_p:
            return set()
        condition = self.eqn.params["cond_jaxpr"].jaxpr
        atoms = (*condition.outvars, *(x for eqn in condition.eqns for x in eqn.invars))
        read = {x for x in atoms if isinstance(x, Var)}
        pairs = zip(reversed(self.carries), reversed(condition.invars), strict=False)
        return {position for position, x in pairs if x in read}

    def sliced_axes(self, position: int) -> int:
        """Returns how many leading axes an operand has that the body's input has not."""
        return self.operands[position].aval.ndim - self.body.in_avals[position].ndim

    def stacked_axes(self, position: int) -> int:
        return self.eqn.outvars[position].aval.ndim - self.body.out_avals[position].ndim

    def run(
        self, body: Callable[..., Any], values: Sequence[Any], for_condition: Sequence[Any]
    ) -> Any:
        """Runs the equation with another body, on other values."""
        params, (start, stop) = self.eqn.params, (self.carries.start, self.carries.stop)
        step = functools.partial(body, *values[:start])
        carry, slices = list(values[start:stop]), list(values[stop:])
        if self.eqn.primitive is lax.while_p:
            condition = params["cond_jaxpr"]
            tested = {position - start for position in self.tested}
            types = condition.in_avals[len(for_condition) :]

            def holds(carry: list[Any]) -> Any:
                pairs = enumerate(zip(carry, types, strict=True))
                given = (x if i in tested else lax.full(y.shape, 0, y.dtype) for i, (x, y) in pairs)
                return jaxpr_as_fun(condition)(*for_condition, *given)[0]

            return lax.while_loop(holds, lambda carry: list(step(*carry)), carry)
        if is_recomputation(self.eqn):
            return self._recomputed(body, values)
        if self.eqn.primitive is not lax.scan_p:
            return step()

        def scanned(carry: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
            results = list(step(*carry, *slices))
            return results[: len(carry)], results[len(carry) :]

        options = (params[name] for name in ("length", "reverse", "unroll"))
        carry, stacks = lax.scan(scanned, carry, slices, *options)
        return [*carry, *stacks]

    def _recomputed(self, body: Callable[..., Any], values: Sequence[Any]) -> Any:
        """Keeps the call, without which XLA would merge it with the computation that it repeats."""
        jaxpr, consts = opened(traced_in(self, body, values))
        info = jaxpr.debug_info.with_unknown_names()
        whole = jaxpr.replace(
            constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars], debug_info=info
        )
        # The option may have a flag for each operand.
        prevents_cse = bool(np.any(self.eqn.params["prevent_cse"]))
        params = self.eqn.params | {"jaxpr": whole, "prevent_cse": prevents_cse}
        return self.eqn.primitive.bind(*consts, *values, **params)


def is_recomputation(eqn: JaxprEqn) -> bool:
    """Whether the equation is the part of a gradient that `jax.checkpoint` computes again."""
    return eqn.primitive.name == "remat2" and eqn.params["differentiated"]


def traced_in(call: Call, body: Callable[..., Any], types: Sequence[Any]) -> Any:
    # Every dtype is explicit here, and the program may have been traced under other settings.
    with call.eqn.ctx.manager, jax.enable_x64(True), jax.disable_jit(False):
        return jax.make_jaxpr(body)(*types)
