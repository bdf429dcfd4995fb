"""Finds the step just before or after a value: one equation, or a few that JAX writes for one."""

from typing import Any, NamedTuple

import jax
from jax.extend.core import JaxprEqn, Var

from jaxops._rewrite.constants import Constant, Constants
from jaxops._rewrite.graph import Graph, is_plain


class Step(NamedTuple):
    name: str  # Of the primitive that it amounts to.
    equations: tuple[JaxprEqn, ...]  # In order.
    operand: Var  # The one that the data passes through.
    constant: Constant | None  # The other one, if it has two and that is a constant.

    @property
    def params(self) -> dict[str, Any]:
        return self.equations[-1].params

    @property
    def is_scaling(self) -> bool:
        return self.name in ("mul", "div")

    @property
    def is_plain_transpose(self) -> bool:
        is_own = self.name == "jaxops_transpose"
        is_free = is_own and not (self.params["conjugate"] or self.params["implementation"])
        return is_free or self.name == "transpose"

    @property
    def result(self) -> Var:
        return self.equations[-1].outvars[0]


def _factors(step: Step) -> list[Var]:
    """The variables that it reads, other than its operand."""
    inside = {step.operand, *(eqn.outvars[0] for eqn in step.equations)}
    read = (x for eqn in step.equations for x in eqn.invars if isinstance(x, Var))
    return [x for x in read if x not in inside]


def _applied(step: Step, x: jax.Array, factors: dict[Any, jax.Array]) -> jax.Array:
    values = factors | {step.operand: x}
    for eqn in step.equations:
        inputs = (values[y] if isinstance(y, Var) else y.val for y in eqn.invars)
        values[eqn.outvars[0]] = eqn.primitive.bind(*inputs, **eqn.params)
    return values[step.result]


def _scalings(name: str) -> list[tuple[str, Any]]:
    """Newer versions of JAX scale each part of a complex array. The second is its transpose."""
    real = (name, ("real", "x"), "factor")
    minus_imag = (name, ("imag", ("neg", "x")), "factor")
    return [
        (name, ("complex", real, (name, ("imag", "x"), "factor"))),
        (name, ("add_any", ("complex", 0, ("neg", minus_imag)), ("complex", real, 0))),
    ]


_IDIOMS = [*_scalings("mul"), *_scalings("div"), ("convert_element_type", ("complex", "x", 0))]
_IDIOM_ENDS = {pattern[0] for _, pattern in _IDIOMS}
_LONGEST_PATH = 6  # From an idiom's operand to its result.


class Steps:
    def __init__(self, graph: Graph, constants: Constants) -> None:
        self._graph, self._constants = graph, constants

    def before(self, x: Var) -> Step | None:
        if (eqn := self._graph.producer(x)) is None or not 0 < len(eqn.invars) <= 2:
            return None
        for name, pattern in _IDIOMS if eqn.primitive.name in _IDIOM_ENDS else ():
            names: dict[str, Any] = {}
            equations: dict[JaxprEqn, None] = {}
            if self._matches(pattern, x, names, equations):
                return Step(name, tuple(equations), names["x"], names.get("factor"))
        operand, *others = self._operands(eqn)
        if not isinstance(operand, Var) or eqn.primitive.multiple_results:
            return None
        return Step(
            eqn.primitive.name, (eqn,), operand, self._constants(*others) if others else None
        )

    def after(self, x: Var) -> Step | None:
        """Only if nothing else uses `x`, or anything within the step."""
        eqn = next(iter(self._graph.users(x)), None)
        for _ in range(_LONGEST_PATH):
            if eqn is None or len(eqn.outvars) != 1:
                break
            if (
                (step := self.before(eqn.outvars[0]))
                and step.operand is x
                and self.is_private(step)
            ):
                return step
            eqn = self._graph.only_user(eqn.outvars[0])
        return None

    def is_private(self, step: Step) -> bool:
        inside = (eqn.outvars[0] for eqn in step.equations[:-1])
        return all(self._graph.is_used_only_by(x, step.equations) for x in (step.operand, *inside))

    def swap(self, first: Step, second: Step) -> bool:
        """Exchanges a scaling and a transpose that follow each other. Returns whether it could.

        A factor that cannot fold into a transform then no longer keeps a transpose from doing so.
        """
        equations = (*first.equations, *second.equations)
        operands = list(dict.fromkeys([first.operand, *_factors(first), *_factors(second)]))
        is_scalar = not any(x.aval.shape for x in operands[1:])
        is_alone = self.is_private(second) and len({eqn.ctx for eqn in equations}) == 1
        if not (is_scalar and is_alone and is_plain(first.operand.aval)):
            return False

        def swapped(x: jax.Array, *factors: jax.Array) -> jax.Array:
            values = dict(zip(operands[1:], factors, strict=True))
            return _applied(first, _applied(second, x, values), values)

        self._graph.replace_by_call(equations[-1], swapped, operands)
        return True

    def _operands(self, eqn: JaxprEqn) -> list[Any]:
        """A product's constant comes last."""
        is_swapped = eqn.primitive.name == "mul" and self._constants(eqn.invars[0]) is not None
        return eqn.invars[::-1] if is_swapped else eqn.invars

    def _matches(
        self, pattern: Any, x: Any, names: dict[str, Any], equations: dict[JaxprEqn, None]
    ) -> bool:
        if pattern == "x":
            return isinstance(x, Var) and names.setdefault("x", x) is x
        if pattern == "factor":
            constant = self._constants(x)
            return constant is not None and names.setdefault("factor", constant) is constant
        if not isinstance(pattern, tuple):
            value = self._constants.exact(x, limit=1)
            return value is not None and bool((value == pattern).all())
        if (eqn := self._graph.producer(x)) is None or eqn.primitive.name != pattern[0]:
            return False
        pairs = zip(pattern[1:], self._operands(eqn), strict=True)
        is_match = all(self._matches(*pair, names, equations) for pair in pairs)
        equations[eqn] = None
        return is_match
