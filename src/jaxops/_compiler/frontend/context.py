"""What the program around a jaxpr tells about it, and the analyses that pass that on inwards."""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.decisions import Decision
from jaxops._compiler.frontend.bodies import REGION, Body, opened
from jaxops._compiler.frontend.constants import Constant, Constants
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph
from jaxops._compiler.frontend.masks import Masks
from jaxops._core.marks import Mark, mark_of


class Context(NamedTuple):
    """What is known about a jaxpr's inputs and results. Inputs are named by their positions."""

    large_convolutions: bool = False
    constants: tuple[Constant | None, ...] = ()  # The constants among the first inputs.
    masks: frozenset[int] = frozenset()
    carries: range = range(0)  # The inputs that a loop writes anew.
    in_memory: frozenset[int] = frozenset()  # The inputs that XLA cannot fuse with their producers.
    residuals: frozenset[int] = frozenset()  # The inputs from the other half of a derivative.
    stores_results: bool = False  # Whether XLA cannot fuse the results with their consumers.
    is_local: bool = False  # Whether it lies in a region, and so runs on one device's shards.


class Scope:
    """An open or closed jaxpr in normal form, with its constants and masks."""

    def __init__(
        self,
        whole: Any,
        context: Context,
        may_inline: Callable[[JaxprEqn], bool],
        is_kept: Callable[[JaxprEqn], bool] = lambda eqn: False,
        is_final: bool = True,
    ) -> None:
        jaxpr = opened(whole)[0]
        self.context = context
        self.decisions: list[Decision] = []
        # A call that is the jaxpr's only equation stays a call, which saves copying its equations.
        self._is_wrapper = [eqn.primitive.name for eqn in jaxpr.eqns] in (
            ["jit"],
            ["shard_map"],
            [REGION],
        )
        self._is_wrapper &= not context.carries

        def is_inlined(eqn: JaxprEqn) -> bool:
            has_own_option = _asks_for_convolutions(eqn) and not context.large_convolutions
            return may_inline(eqn) and not has_own_option and not self._is_wrapper

        self.graph = JaxprGraph(jaxpr, is_inlined, is_kept)
        self.constants = Constants(whole, context.constants, self.graph.producer, is_final)
        inputs = {jaxpr.invars[i] for i in context.masks}
        self.masks = Masks(inputs, self.graph.producer, self.constants)
        self.in_memory = {jaxpr.invars[i] for i in context.in_memory}
        self.residuals = {jaxpr.invars[i] for i in context.residuals}

    def context_of(self, eqn: JaxprEqn, body: Body) -> Context:
        def passed_on(inputs: Container[Var]) -> frozenset[int]:
            operands = enumerate(body.operands if self._is_wrapper else ())
            return frozenset(i for i, x in operands if isinstance(x, Var) and x in inputs)

        return Context(
            self.context.large_convolutions or _asks_for_convolutions(eqn),
            self.constants.entering(body),
            self.masks.entering(eqn, body),
            body.carries,
            passed_on(self.in_memory),
            passed_on(self.residuals),
            self._is_wrapper and self.context.stores_results,
            self.context.is_local or eqn.primitive.name == REGION,
        )


def _asks_for_convolutions(eqn: JaxprEqn) -> bool:
    return mark_of(eqn) == Mark.LARGE_CONVOLUTIONS
