"""What the rules share: the state of one round of rewriting, and the record of its decisions."""

from typing import Any

from jax.extend.core import JaxprEqn

from jaxops._compiler.bands.analysis import Analysis
from jaxops._compiler.bands.matrix import Matrix, Term, is_large
from jaxops._compiler.decisions import BANDED, Decision


class Round:
    def __init__(self, analysis: Analysis, partial_products: set[Any]) -> None:
        self.analysis, self.graph = analysis, analysis.graph
        self.decisions: list[Decision] = []
        # All rounds share this set of the products of which a part is now computed.
        self.partial_products = partial_products

    def replace(self, eqn: JaxprEqn, term: Term) -> None:
        self.partial_products |= term.products()
        self.graph.replace_by_call(eqn, term, term.atoms())

    def accept(self, eqn: JaxprEqn, term: Term, operation: str, m: Matrix, reason: str) -> None:
        self.replace(eqn, term)
        self.decisions.append(
            Decision(eqn.source_info.traceback, operation, m.atom.aval, BANDED, reason)
        )

    def decline(self, eqn: JaxprEqn, operation: str, m: Matrix, reason: str) -> None:
        """Records why a matrix that has zero diagonals is left as it is."""
        if not (support := self.analysis.support(m)).all():
            offsets = m.diagonals(support).offsets
            found = f"only the diagonals {offsets[0]} to {offsets[-1]} can be non-zero"
            traceback, is_trivial = (
                eqn.source_info.traceback,
                2 * support.sum() > support.size or not is_large(m),
            )
            reason = f"{found}, but {reason}"
            self.decisions.append(
                Decision(traceback, operation, m.atom.aval, "xla", reason, bool(is_trivial))
            )
