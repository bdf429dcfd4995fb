"""The rule for the rows and columns that constant indices pick, such as a mesh's free nodes.

Its transpose scatters a matrix into zeros, which is to pick by the inverse indices.
"""

import dataclasses
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import costs
from jaxops._compiler.bands.entries import Indexing
from jaxops._compiler.bands.layouts import Diagonals, looked_up, where
from jaxops._compiler.bands.matrix import Matrix, Support, Term
from jaxops._compiler.bands.sources import Source

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis

_MAX_ENTRIES = 1 << 24  # Following more entries through the tables would slow compilation down.


@dataclasses.dataclass
class Picked(Source):
    """Entry (i, j) is entry (rows[i], columns[j]) of `inner`, or zero if either index is -1.

    No other index occurs twice in a table.
    """

    inner: Matrix
    rows: np.ndarray
    columns: np.ndarray
    takes_blocks = False

    def nonzeros(self) -> Support:
        if not costs.is_narrow(self.inner, support := self.analysis.support(self.inner)):
            return self.m.everywhere()
        positions = _inverse(self.rows, self.inner.rows), _inverse(self.columns, self.inner.columns)
        found = _offsets_through(*positions, self.inner.offsets[support])
        return self.m.everywhere() if found is None else self.m.support_of(found)

    def packed(self, layout: Diagonals) -> Term | None:
        found = _offsets_through(self.rows, self.columns, np.array(layout.offsets))
        if found is None:
            return None
        needed = self.inner.support_of(found) & self.analysis.support(self.inner)
        if not costs.is_narrow(self.inner, needed):
            return None
        inner = self.inner.diagonals(needed)

        def picked(packed: jax.Array) -> jax.Array:
            row, column = (
                jnp.asarray(table, np.int32).at[index].get(mode="clip")
                for table, index in zip((self.rows, self.columns), layout.indices(), strict=True)
            )
            return where((row >= 0) & (column >= 0), looked_up(packed, inner, row, column))

        return Term(picked, [self.analysis.packed(self.inner, inner)])


def _inverse(table: np.ndarray, size: int) -> np.ndarray:
    positions = np.full(size + 1, -1)
    positions[table] = np.arange(table.size)
    return positions[:size]


def _composed(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    return np.where(outer < 0, -1, inner[outer])


def _offsets_through(
    rows: np.ndarray, columns: np.ndarray, offsets: np.ndarray
) -> np.ndarray | None:
    """Returns the diagonals to which two tables map some diagonals, unless those are too many."""
    if offsets.size * rows.size > _MAX_ENTRIES:
        return None
    own = np.arange(rows.size) + offsets[:, None]
    mapped = columns.take(own, mode="clip")
    return (mapped - rows)[(own >= 0) & (own < columns.size) & (rows >= 0) & (mapped >= 0)]


def picked_by(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    """Returns the rule of a gather of whole rows and columns, or of a scatter that adds them."""
    is_gather = eqn.primitive is lax.gather_p
    adds_to_zeros = (
        eqn.primitive is lax.scatter_add_p and analysis.masks.uniform(eqn.invars[0]) == 0
    )
    if not (is_gather or adds_to_zeros) or not (indexing := Indexing.of(eqn)):
        return None
    whole, tables = eqn.invars[0], _tables(analysis, eqn, indexing)
    if not tables or not indexing.takes_whole(whole, indexing.indexed):
        return None
    # Each axis of the values is one of the whole array's, in the same place.
    if any(axis != i for axis, i in indexing.windows.items()) or set(tables) - set(m.axes):
        return None
    inner = Matrix.of(whole if is_gather else indexing.values, *m.axes)
    if not is_gather:
        tables = {axis: _inverse(table, whole.aval.shape[axis]) for axis, table in tables.items()}
    rows, columns = (tables.get(axis, np.arange(m.atom.aval.shape[axis])) for axis in m.axes)
    # Picking only the rows of a band widens it, and picking the columns too narrows it again.
    if isinstance(first := analysis.source(inner), Picked):
        inner = first.inner
        rows, columns = _composed(rows, first.rows), _composed(columns, first.columns)
    return Picked(analysis, eqn, m, inner, rows, columns)


def reversed_by(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    """Returns the rule of a reversal of both the rows and the columns."""
    tables = (np.arange(size)[::-1] for size in (m.rows, m.columns))
    is_both = set(eqn.params["dimensions"]) == set(m.axes)
    return Picked(analysis, eqn, m, m.at(eqn.invars[0]), *tables) if is_both else None


def _tables(analysis: "Analysis", eqn: JaxprEqn, indexing: Indexing) -> dict[int, np.ndarray]:
    """Returns the distinct indices along each indexed axis, if they vary along that axis alone."""
    (whole, indices), axes = eqn.invars[:2], sorted(indexing.indexed)
    if indexing.index_axes != axes or not set(axes).isdisjoint(indexing.windows):
        return {}
    # `ix_` joins two broadcast tables, which are much smaller than their concatenation.
    joined = analysis.graph.producer(indices)
    is_joined = joined and joined.primitive is lax.concatenate_p and len(axes) > 1
    parts = joined.invars if joined and is_joined else [indices]
    if [x.aval.shape for x in parts] != [(*indices.aval.shape[:-1], 1)] * len(axes):
        return {}
    tables = {}
    for axis, part in zip(indexing.indexed, parts, strict=True):
        table, size = analysis.constants.exact(part), indexing.values.aval.shape[axis]
        if table is None or not table.size == table.shape[axes.index(axis)] == size:
            return {}
        table = table.ravel().astype(np.int64)
        if table.min() < 0 or table.max() >= whole.aval.shape[axis] or np.unique(table).size < size:
            return {}
        tables[axis] = table
    return tables
