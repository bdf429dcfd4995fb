"""Applies the rules for bands to a jaxpr, round after round, until none fires.

A rule replaces an operation that reads a matrix by one that reads its packed band, and computes
that band from whatever the matrix was made of. The equations of the dense matrix then go unused.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn, jaxpr_as_fun
from jax.interpreters import partial_eval

from jaxops._compiler import debugging
from jaxops._compiler.bands import (
    boundaries,
    elementwise,
    packing,
    products,
    reads,
    reassociation,
    solves,
)
from jaxops._compiler.bands.analysis import Analysis
from jaxops._compiler.bands.calls import is_recomputation
from jaxops._compiler.bands.matrix import matrices_in
from jaxops._compiler.bands.rules import Round
from jaxops._compiler.bands.screening import may_have_bands
from jaxops._compiler.decisions import BANDED, Decision
from jaxops._compiler.frontend.bodies import CALLS, opened, reclosed
from jaxops._compiler.frontend.constants import Constant, Constants
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_plain
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.marks import Mark, mark_of

Rule = Callable[[Round, JaxprEqn], None]

_RULES: dict[str, Sequence[Rule]] = {
    **dict.fromkeys(
        (*elementwise.NAMES, "jaxops_band_part", "jaxops_triangle"), (reads.compute_band_alone,)
    ),
    "dot_general": (
        reads.compute_band_alone,
        products.multiply_by_band,
        reassociation.multiply_by_parts,
    ),
    "gather": (reads.read_entries, reads.read_back, reads.read_lines),
    "slice": (reads.read_lines,),
    "jaxops_matrix_diag_part": (reads.read_diagonals,),
    "jaxops_tensor_diag_part": (reads.read_diagonals,),
    "reduce_sum": (reads.reduce_band,),
    "reduce_max": (reads.reduce_band,),
    packing.pack_p.name: (reads.repack,),
    "cholesky": (solves.cholesky,),
    "custom_linear_solve": (solves.solve_general,),
    "lu": (solves.determinant,),
    "triangular_solve": (solves.solve_with_factors, solves.solve_triangular),
    "tridiagonal_solve": (solves.solve_tridiagonal,),
}
_MAX_ROUNDS = 10


def skip_zeros(
    whole: Any,
    inputs: Sequence[Constant | None],
    target: Target,
    may_inline: Callable[[JaxprEqn], bool],
) -> tuple[Any, Sequence[Decision]]:
    """Returns the open or closed jaxpr with its bands packed, or itself if nothing gains."""
    # The body of a call that stands alone has its own turn.
    is_wrapper = [eqn.primitive.name for eqn in opened(whole)[0].eqns] == ["jit"]
    is_possible = not (target.no_kernels or target.is_partitioned or is_wrapper)
    if not (is_possible and debugging.is_enabled("skip_zeros") and may_have_bands(whole)):
        return whole, []
    rewritten, decisions = _Rewriter(target, may_inline).rewrite(whole, inputs)
    return rewritten if any(x.action == BANDED for x in decisions) else whole, decisions


class _Rewriter:
    def __init__(self, target: Target, may_inline: Callable[[JaxprEqn], bool]) -> None:
        self._target = target
        # A call that has an option of its own must keep it.
        self._may_inline = lambda eqn: may_inline(eqn) and mark_of(eqn) != Mark.LARGE_CONVOLUTIONS

    def rewrite(
        self, whole: Any, inputs: Sequence[Constant | None] = ()
    ) -> tuple[Any, list[Decision]]:
        # The second time inlines the calls within the branches that the first has opened.
        whole = self._flattened(self._flattened(whole))
        products = _products_in(whole)
        dense: set[Any] = set()
        while True:
            rewritten, decisions, partial = self._rounds(whole, inputs, dense)
            # A product that something else needs whole must not be computed in part as well.
            if not (needed := (partial & products & _products_in(rewritten)) - dense):
                return rewritten, decisions
            dense |= needed

    def _flattened(self, whole: Any) -> Any:
        """Inlines calls and the branch that `jnp.diagonal` takes here, and slices what is split."""
        graph = JaxprGraph(opened(whole)[0], self._may_inline, copies_libraries=True)
        for eqn in graph.equations():
            if branch := versions.branch_outside_kernels(eqn):
                graph.replace_by_call(eqn, jaxpr_as_fun(branch), eqn.invars[1:])
            elif eqn.primitive.name == "split" and any(matrices_in(eqn.invars[0])):
                graph.replace_by_call(eqn, functools.partial(_slices, **eqn.params), eqn.invars)
        return reclosed(graph.to_jaxpr(), whole)

    def _rounds(
        self, whole: Any, inputs: Sequence[Constant | None], dense: set[Any]
    ) -> tuple[Any, list[Decision], set[Any]]:
        accepted: list[Decision] = []
        partial: set[Any] = set()
        for _ in range(_MAX_ROUNDS):
            graph = JaxprGraph(opened(whole)[0], self._may_inline, copies_libraries=True)
            constants = Constants(whole, inputs, graph.producer)
            round_ = Round(Analysis(graph, constants, self._target, dense), partial)
            # Readers go first, so that what only they read is unused when its turn comes.
            for eqn in reversed(graph.equations()):
                for rule in self._rules_for(eqn):
                    if eqn in graph:
                        rule(round_, eqn)
            accepted += (x for x in reversed(round_.decisions) if x.action == BANDED)
            whole = reclosed(
                _without_unused(graph.to_jaxpr()) if graph.is_edited else graph.to_jaxpr(), whole
            )
            if not graph.is_edited:
                break
        declined = [x for x in reversed(round_.decisions) if x.action != BANDED]
        return whole, accepted + declined, partial

    def _rules_for(self, eqn: JaxprEqn) -> Sequence[Rule]:
        name = eqn.primitive.name
        if versions.is_placed_elsewhere(eqn.ctx) or not all(is_plain(x.aval) for x in eqn.invars):
            return ()
        is_call = is_recomputation(eqn) or (name in CALLS and self._may_inline(eqn))
        if is_call or name in ("scan", "while"):
            return [functools.partial(boundaries.pack_at_boundary, rewrite=self.rewrite)]
        return _RULES.get(name, ())


def _slices(x: jax.Array, sizes: Sequence[int], axis: int) -> list[jax.Array]:
    bounds = itertools.pairwise(itertools.accumulate(map(int, sizes), initial=0))
    return [jax.lax.slice_in_dim(x, start, stop, axis=axis) for start, stop in bounds]


def _products_in(whole: Any) -> set[Any]:
    return {eqn.outvars[0] for eqn in opened(whole)[0].eqns if eqn.primitive.name == "dot_general"}


def _without_unused(jaxpr: Any) -> Any:
    """Also drops the operands and results of loops that are no longer used."""
    return partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)[0]
