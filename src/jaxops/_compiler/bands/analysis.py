"""Answers two questions about any matrix of a jaxpr, by the rule of the equation that makes it.

Which of its diagonals can be non-zero? And how can some of them be computed without the others?
"""

import functools
from collections.abc import Callable, Container
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jaxops._compiler.bands import lines, packing
from jaxops._compiler.bands.layouts import Diagonals, Layout, repacked
from jaxops._compiler.bands.masks import Masks
from jaxops._compiler.bands.matrix import Matrix, Support, Term, key_of
from jaxops._compiler.bands.recognising import source_of
from jaxops._compiler.bands.sources import Source
from jaxops._compiler.frontend.constants import Constants
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_plain
from jaxops._compiler.target import Target
from jaxops._core import versions

_MAX_DEPTH = 60  # What lies deeper counts as a dense matrix, which bounds the recursion.


class Analysis:
    """`dense` has the products that are needed whole. `given` tells the inputs' supports."""

    def __init__(
        self,
        graph: JaxprGraph,
        constants: Constants,
        target: Target,
        dense: Container[Any] = (),
        given: Callable[[Matrix], Support] = Matrix.everywhere,
    ) -> None:
        self.graph, self.constants, self.dense, self._given = graph, constants, dense, given
        self.target, self.masks = target, Masks(graph.producer, constants)
        self._known: dict[Any, Any] = {}
        self._depth = 0

    def _remembered(self, key: Any, find: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._depth += 1
            self._known[key] = find()
            self._depth -= 1
        return self._known[key]

    def source(self, m: Matrix) -> Source | None:
        """Returns the rule of the equation that makes the matrix, if it has one."""
        if self._depth > _MAX_DEPTH or not all(m.varies):
            return None
        if (eqn := self.graph.producer(m.atom)) is not None and (
            versions.is_placed_elsewhere(eqn.ctx) or not all(is_plain(x.aval) for x in eqn.invars)
        ):
            return None
        return self._remembered(("source", key_of(m), eqn), lambda: source_of(self, eqn, m))

    def support(self, m: Matrix, fill: float = 0) -> Support:
        """Flags the diagonals that may hold anything but `fill`: zero or minus infinity."""
        if m.row is not None and m.column is not None and m.row > m.column:
            return self.support(m.transposed(), fill)[::-1]
        return self._remembered((key_of(m), fill), lambda: self._support(m, fill))

    def _support(self, m: Matrix, fill: float) -> Support:
        if (value := self.masks.uniform(m.atom)) is not None:
            return m.everywhere(bool(value != fill))
        if (values := self.masks.profile(m)) is not None:
            return values != fill
        if source := self.source(m):
            return source.support(fill)
        if m.rows == 1 and m.varies[1] and fill == 0:
            return self.line_support(m.atom, m.column)
        if m.columns == 1 and m.varies[0] and fill == 0:
            return self.line_support(m.atom, m.row)[::-1]
        is_input = all(m.varies) and self.graph.producer(m.atom) is None
        return self._given(m) if is_input and fill == 0 else m.everywhere()

    def line_support(self, x: Any, axis: int) -> np.ndarray:
        """Flags the positions along an axis at which some element may be non-zero."""

        def find() -> np.ndarray:
            is_followed = is_plain(x.aval) and self._depth <= _MAX_DEPTH
            found = lines.nonzeros_along(self, x, axis) if is_followed else True
            return np.broadcast_to(found, x.aval.shape[axis])

        return find() if isinstance(x, Literal) else self._remembered(("line", x, axis), find)

    def packed(self, m: Matrix, layout: Layout) -> Term:
        """Returns a term for that part of the matrix. Its batch axes have the value's own sizes."""
        return self._remembered((key_of(m), layout), lambda: self._packed(m, layout))

    def _packed(self, m: Matrix, layout: Layout) -> Term:
        if not all(m.varies):
            return Term(functools.partial(_spread, m, layout), [m.atom])
        if (source := self.source(m)) is None:
            return gathered(m, layout)
        if isinstance(layout, Diagonals) or source.takes_blocks:
            return source.packed(layout) or gathered(m, layout)
        return self.nonzeros(m, layout)

    def nonzeros(self, m: Matrix, layout: Layout) -> Term:
        """Returns the same as `packed`, but computes only the diagonals that can be non-zero."""
        found = m.diagonals(self.support(m) & m.support_of(layout.offsets))
        return Term(lambda x: repacked(x, found, layout), [self.packed(m, found)])


def gathered(m: Matrix, layout: Layout) -> Term:
    return Term(lambda x: packing.pack(x, m.axes, layout), [m.atom])


def _spread(m: Matrix, layout: Layout, x: jax.Array) -> jax.Array:
    """Packs a value that is the same in every row, or in every column."""
    axes = [axis for axis in m.axes if axis is not None]
    line = jnp.moveaxis(x, axes, np.arange(-len(axes), 0).tolist()).reshape(*m.batch, -1)
    if any(m.varies):
        line = layout.along_rows(line) if m.varies[0] else layout.along_columns(line)
    else:
        line = line.reshape(*m.batch, *[1] * len(layout.shape))
    return jnp.broadcast_to(line, (*m.batch, *layout.shape))
